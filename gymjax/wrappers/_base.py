"""The base class of every wrapper, and the hooks that a subclass overrides."""

from collections.abc import Mapping
from typing import Any

import jax

from gymjax._core.env import Env, require_env
from gymjax._core.state import EnvState
from gymjax._core.stream import Stream
from gymjax._core.timestep import TimeStep
from gymjax.wrappers import _hooks, _overrides
from gymjax.wrappers._layer import Layer


class Wrapper(Layer):
    """An env around `env`, on any backend. What a subclass does not change passes through.

    Override `observation`, `action` or `reward` to map those values, and set the matching space
    in `__init__` if it changes. For anything else there are `on_reset`, `on_action` and `on_step`,
    which can draw from a key and keep a `memory` in the state. Hooks are pure functions of one
    lane. They have the same effect on either side of `AutoReset`, and under `rollout`.

    To call the wrapped env in your own way, override `step` or `reset`, and return the wrapped
    env's state. Automatic resets then go through these too.
    """

    # Which of `reset` and `step` a subclass has written for itself.
    _written: tuple[str, ...] = ()

    def __init__(self, env: Env) -> None:
        require_env(env, type(self).__name__)
        self.env = env
        self.observation_space = env.observation_space
        self.action_space = env.action_space

    def observation(self, obs: Any) -> Any:
        """Return the observation to show in place of the wrapped env's `obs`."""
        return obs

    def action(self, action: Any) -> Any:
        """Return the action to give to the wrapped env."""
        return action

    def reward(self, reward: Any) -> Any:
        """Return the reward to show in place of that of the wrapped env's step."""
        return reward

    def initial_memory(self) -> Any:
        """Return the memory that the first `on_reset` gets: any pytree of numbers and arrays."""
        return None

    def on_reset(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        """Return `(memory, timestep)` at the start of an episode, after `observation`.

        `memory` is what the last episode left, so clear here what belongs to one episode.
        """
        return memory, timestep

    def on_action(self, key: jax.Array, memory: Any, action: Any) -> tuple[Any, Any]:
        """Return `(memory, action)` before a step, and before the method `action`."""
        return memory, action

    def on_step(
        self, key: jax.Array, memory: Any, action: Any, timestep: TimeStep
    ) -> tuple[Any, TimeStep]:
        """Return `(memory, timestep)` after a step, and after `observation` and `reward`.

        `action` is the one that this wrapper was given. Setting a flag ends the episode.
        """
        return memory, timestep

    def reset(
        self,
        key: jax.Array,
        params: Any = None,
        *,
        state: Any = None,
        options: Mapping[str, Any] | None = None,
    ) -> tuple[Any, TimeStep]:
        """Start an episode of the wrapped env, and apply the hooks. See `Env.reset`."""
        return Env.reset(self._unwritten, key, params, state=state, options=options)

    def step(self, state: Any, action: Any, params: Any = None) -> tuple[Any, TimeStep]:
        """Step the wrapped env, and apply the hooks. See `Env.step`."""
        return Env.step(self._unwritten, state, action, params)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        _hooks.require_none(cls, Wrapper, ("initial", "transition", "params"), "a wrapper")
        handlers = cls._on_reset, cls._on_step
        if handlers == (Wrapper._on_reset, Wrapper._on_step):
            cls._stateful |= bool(_hooks.overridden(cls, Wrapper, _hooks.WITH_MEMORY))
        else:
            skipped = [name for name in _hooks.NAMES if name != "action"]
            _hooks.require_none(cls, Wrapper, skipped, cls.__mro__[1].__name__)
        cls._written = _hooks.overridden(cls, Wrapper, ("reset", "step"))
        for name in cls._written:
            setattr(cls, name, _overrides.public(name, getattr(cls, name)))

    @property
    def _unwritten(self) -> "Wrapper":
        """What `super().reset` and `super().step` stand for."""
        return self._with(_written=()) if self._written else self

    def _admit(self, state: EnvState, action: Any, path: str = "action") -> tuple[EnvState, Any]:
        reads_actions = _hooks.overridden(type(self), Wrapper, ("action", "on_action", "on_step"))
        if self.action_space is self.env.action_space and not (reads_actions or self._written):
            return self.env._admit(state, action, path)
        return super()._admit(state, action, path)

    def _stream_for(self, key: jax.Array) -> Stream:
        return _overrides.carrying(key) if "reset" in self._written else super()._stream_for(key)

    def _reset(
        self, stream: Stream, params: Any, state: EnvState | None, options: Any
    ) -> tuple[EnvState, TimeStep]:
        if self._autoreset_mode:
            return super()._reset(stream, params, state, options)
        if "reset" in self._written:
            result = _overrides.reset(self, _overrides.carried(stream), params, state, options)
        else:
            result = super()._reset(stream, params, state, options)
        return _overrides.fitted(self, params, result)

    def _step(self, state: EnvState, action: Any, params: Any) -> tuple[EnvState, TimeStep]:
        if self._autoreset_mode:
            return super()._step(state, action, params)
        if "step" in self._written:
            result = _overrides.step(self, state, action, params)
        else:
            result = super()._step(state, action, params)
        return _overrides.fitted(self, params, result)

    def _reset_where(self, mask: Any, state: EnvState, params: Any) -> tuple[EnvState, TimeStep]:
        if "reset" in self._written:
            result = _overrides.reset_where(self, mask, state, params)
        else:
            result = super()._reset_where(mask, state, params)
        return _overrides.fitted(self, params, result)

    def _step_then_reset(
        self, state: EnvState, action: Any, params: Any, ending: Any = None
    ) -> tuple[EnvState, TimeStep, TimeStep]:
        if self._written or type(self).on_step is not Wrapper.on_step:
            # The user's code decides where the episode ends, so the reset must wait for it.
            return Env._step_then_reset(self, state, action, params, ending)
        return super()._step_then_reset(state, action, params, ending)

    def _step_or_reset(
        self, mask: Any, state: EnvState, action: Any, params: Any
    ) -> tuple[EnvState, TimeStep]:
        if self._written:
            return _overrides.step_or_reset(self, mask, state, action, params)
        return super()._step_or_reset(mask, state, action, params)
