"""What all wrappers share: forwarding, a slot in the state, and their part in automatic resets."""

import copy
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import attrs
import jax

from gymjax._core.env import Env, either, require_env
from gymjax._core.failure import NO_FAILURE
from gymjax._core.named_arrays import Arrays, Shape, from_arrays, to_arrays
from gymjax._core.select import select
from gymjax._core.state import EnvState
from gymjax._core.stream import Stream
from gymjax._core.timestep import TimeStep
from gymjax._core.value_key import value_key
from gymjax.wrappers import _cycle


@attrs.frozen
class Event:
    """A reset or step of the wrapped env, as a wrapper sees it.

    Under automatic resets every lane runs every handler, but the event only took place where
    `mask` holds (None is everywhere). `state` is the wrapped env's.
    """

    timestep: TimeStep
    state: EnvState
    mask: Any = None

    @property
    def counts(self) -> jax.Array:
        """Whether it took place, in a lane that has not failed."""
        healthy = self.state.failure == NO_FAILURE
        return healthy if self.mask is None else healthy & self.mask


class Wrapper(Env):
    """An env that changes another's actions or timesteps. Subclasses override the handlers.

    A wrapper outside AutoReset behaves as one inside it: the outermost wrapper runs the reset
    cycle, over the whole stack with AutoReset left out.
    """

    # Whether the handlers keep data, in a slot of `EnvState.wrappers`.
    _stateful = False

    def __init__(self, env: Env) -> None:
        require_env(env, type(self).__name__)
        self.env = env
        self.observation_space = env.observation_space
        self.action_space = env.action_space
        self.backend = env.backend
        self._is_compiled = env._is_compiled
        self._autoreset_mode = env._autoreset_mode
        self._wrapper_slots = env._wrapper_slots + self._stateful

    def _initial_data(self, timestep: TimeStep) -> Any:
        """The data before the first reset. Only the shapes and dtypes of `timestep` are known."""
        return None

    def _on_reset(self, data: Any, event: Event) -> tuple[Any, TimeStep]:
        """The data and timestep after a reset."""
        return data, event.timestep

    def _on_step(self, data: Any, event: Event) -> tuple[Any, TimeStep]:
        """The data and timestep after a step."""
        return data, event.timestep

    def _inner_action(self, action: Any) -> Any:
        """The action for the wrapped env."""
        return action

    def _ends_next(self, data: Any) -> Any:
        """Where `_on_step` is going to end the episode; None if it never does."""
        return None

    def _keep_where(self, mask: Any, changed: Any, unchanged: Any) -> Any:
        """The data after an event that only took place where `mask` holds."""
        return select(mask, changed, unchanged)

    def _export_slot(self, prefix: str, data: Any, batch: Shape) -> Arrays:
        """The data for an export. Stored exports rely on these names."""
        return to_arrays(data, prefix)

    def _import_slot(self, prefix: str, arrays: Arrays, like: Any, batch: Shape) -> Any:
        """The inverse of `_export_slot`, given only its arrays. `like` has one lane's types."""
        return from_arrays(arrays, prefix, like, batch)

    def _on_step_or_reset(self, data: Any, reset: Event) -> tuple[Any, TimeStep]:
        """The data and timestep after a reset where `reset.mask` holds, and a step elsewhere."""
        data, stepped = self._handle(self._on_step, data, attrs.evolve(reset, mask=~reset.mask))
        data, first = self._handle(self._on_reset, data, reset)
        return data, select(reset.mask, first, stepped)

    @property
    def params(self) -> Any:  # pyright: ignore[reportIncompatibleVariableOverride]
        """The wrapped env's params."""
        return self.env.params

    def params_for(self, **arguments: Any) -> Any:
        return self.env.params_for(**arguments)

    def state_from(self, gym_env: Any, key: jax.Array) -> Any:
        """Return the state of the live `gym_env`, with the JAX-side wrappers starting afresh."""
        if self._autoreset_mode:
            state = self._episodic.state_from(gym_env, key)
            return _cycle.cycling_state(self._autoreset_mode, state)
        state = self.env.state_from(gym_env, key)
        if not self._stateful:
            return state
        _, timestep = jax.eval_shape(self.env.reset, key)
        return state.push(self._initial_data(timestep))

    def reseed(self, state: Any, key: jax.Array) -> Any:
        return attrs.evolve(self.env.reseed(state, key), wrappers=state.wrappers)

    def raise_if_failed(self, state: Any) -> None:
        self.env.raise_if_failed(state)

    def render(self, state: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(state, EnvState) and not self.env._wrapper_slots:
            # A native env's `render` reads its state with its own `export_state`.
            state = attrs.evolve(state, wrappers=())
        return self.env.render(state, *args, **kwargs)

    def close(self) -> None:
        self.env.close()

    def explain(self) -> str:
        return f"{self.env.explain()}\nwrapped in gymjax.wrappers.{self._label()}"

    def __getattr__(self, name: str) -> Any:
        # Reached only for what the wrapper lacks, such as a native env's own attributes.
        if name.startswith("_") or name == "env":
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.env, name)

    def _label(self) -> str:
        return type(self).__name__

    def _describe_value(self) -> Hashable:
        # The wrapped env may have its own notion of equality.
        settings = {name: value for name, value in self.__getstate__().items() if name != "env"}
        return self.env, value_key(settings)

    def _stream_for(self, key: jax.Array) -> Stream:
        return self.env._stream_for(key)

    def _exception(self, code: int, lane: tuple[int, ...]) -> BaseException:
        return self.env._exception(code, lane)

    @property
    def _innermost(self) -> Env:
        return self.env._innermost

    def _slot_owners(self) -> list[Any]:
        # AutoReset's slot comes last, wherever it stands among the wrappers.
        owners = self.env._slot_owners() + [self] * (self._wrapper_slots - self.env._wrapper_slots)
        return sorted(owners, key=lambda owner: not owner._stateful)

    @cached_property
    def _episodic(self) -> Env:  # pyright: ignore[reportIncompatibleMethodOverride]
        if not self._autoreset_mode:
            return self
        twin, inner = copy.copy(self), self.env._episodic
        slots = inner._wrapper_slots + self._stateful
        vars(twin).update(env=inner, _autoreset_mode=None, _wrapper_slots=slots)
        return twin

    def _reset(
        self, stream: Stream, params: Any, state: EnvState | None, options: Any
    ) -> tuple[EnvState, TimeStep]:
        if mode := self._autoreset_mode:
            return _cycle.reset(self._episodic, mode, stream, params, state, options)
        old, data = (None, None) if state is None else self._pop(state)
        inner, first = self.env._reset(stream, params, old, options)
        data = self._initial_data(first) if state is None else data
        data, first = self._on_reset(data, Event(first, inner))
        return self._push(inner, data), first

    def _step(self, state: EnvState, action: Any, params: Any) -> tuple[EnvState, TimeStep]:
        if mode := self._autoreset_mode:
            return _cycle.step(self._episodic, mode, state, action, params)
        inner, data = self._pop(state)
        inner, timestep = self.env._step(inner, self._inner_action(action), params)
        data, timestep = self._on_step(data, Event(timestep, inner))
        return self._push(inner, data), timestep

    def _reset_where(self, mask: Any, state: EnvState, params: Any) -> tuple[EnvState, TimeStep]:
        inner, data = self._pop(state)
        inner, first = self.env._reset_where(mask, inner, params)
        data, first = self._handle(self._on_reset, data, Event(first, inner, mask))
        return self._push(inner, data), first

    def _step_then_reset(
        self, state: EnvState, action: Any, params: Any, ending: Any = None
    ) -> tuple[EnvState, TimeStep, TimeStep]:
        inner, data = self._pop(state)
        ending = either(ending, self._ends_next(data))
        action = self._inner_action(action)
        inner, last, first = self.env._step_then_reset(inner, action, params, ending)
        reset = Event(first, inner, either(last.done, ending))
        data, last = self._on_step(data, Event(last, inner))
        data, first = self._handle(self._on_reset, data, reset)
        return self._push(inner, data), last, first

    def _step_or_reset(
        self, mask: Any, state: EnvState, action: Any, params: Any
    ) -> tuple[EnvState, TimeStep]:
        inner, data = self._pop(state)
        inner, timestep = self.env._step_or_reset(mask, inner, self._inner_action(action), params)
        data, timestep = self._on_step_or_reset(data, Event(timestep, inner, mask))
        return self._push(inner, data), timestep

    def _handle(self, handler: Any, data: Any, event: Event) -> tuple[Any, TimeStep]:
        changed, timestep = handler(data, event)
        return self._keep_where(event.mask, changed, data), timestep

    def _pop(self, state: EnvState) -> tuple[EnvState, Any]:
        return state.pop() if self._stateful else (state, None)

    def _push(self, state: EnvState, data: Any) -> EnvState:
        return state.push(data) if self._stateful else state
