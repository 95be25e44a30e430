"""A gymjax env as a gymnax `Environment`."""

# gymnax's `reset` and `step` are jitted objects, and ours are methods.
# pyright: reportIncompatibleVariableOverride=false

import math
from collections.abc import Hashable
from typing import Any

import attrs
import jax
import jax.numpy as jnp
from gymnax.environments.environment import Environment  # pyright: ignore[reportMissingImports]

from gymjax._core.env import Env
from gymjax._core.guards import require_own
from gymjax._core.state import EnvState
from gymjax._core.timestep import mark_failed
from gymjax._pytree.dict_keys import pytree_dict
from gymjax._pytree.immutable import Immutable
from gymjax._pytree.leaves import is_traced
from gymjax._pytree.select import select
from gymjax._pytree.struct import struct
from gymjax._rollout.cache import jitted
from gymjax.adapters._gymnax_params import LIMIT_TOO_LONG, Defaults, EnvParams
from gymjax.adapters._gymnax_spaces import gymnax_space


@struct
class State:
    """The gymjax env's state, and the number of steps in this episode."""

    env_state: EnvState
    time: jax.Array


class GymnaxAdapter(Immutable, Environment):
    """What `to_gymnax` returns."""

    def __init__(self, env: Env, params: Any, five_values: bool) -> None:
        self.env, self.five_values = env, five_values
        self._defaults = Defaults(env, params)
        self._observation_space = gymnax_space(env.observation_space)
        self._action_space = gymnax_space(env.action_space)

    @property
    def default_params(self) -> Any:
        return EnvParams(self._defaults, {})

    def observation_space(self, params: Any = None) -> Any:
        return self._observation_space

    def action_space(self, params: Any = None) -> Any:
        return self._action_space

    @property
    def num_actions(self) -> int:
        """The number of discrete actions, or the size of an action that is an array."""
        space = self._action_space
        return space.n if hasattr(space, "n") else math.prod(space.shape)

    def reset(self, key: jax.Array, params: Any = None) -> tuple[Any, State]:
        """Return `(obs, state)`."""
        obs, state = jitted(self.env, _reset)(key, self._checked(params))
        self._raise_if_concrete(state)
        return obs, state

    def step(self, key: jax.Array, state: Any, action: Any, params: Any = None) -> Any:
        """Step, and reset if that ended the episode.

        `info` is the step's own, with `terminated`, `truncated` and `final_observation`.
        """
        require_own(self.env, _own(state).env_state)
        inner, action = self.env._admit(state.env_state, action)
        result = jitted(self.env, _step, 1)(
            self.five_values, key, State(inner, state.time), action, self._checked(params)
        )
        self._raise_if_concrete(result[1])
        return result

    def raise_if_failed(self, state: Any) -> None:
        """Raise the failure of the first lane of `state` that has one. Call it outside jit."""
        self.env.raise_if_failed(_own(state).env_state)

    def _checked(self, params: Any) -> EnvParams:
        if params is not None and not isinstance(params, EnvParams):
            raise TypeError(
                f"Expected params from default_params.replace(...), got {type(params).__name__}. "
                "To use the gymjax env's params, pass them as to_gymnax(env, params=...)."
            )
        return self.default_params if params is None else params._exact(self.env)

    def _raise_if_concrete(self, state: State) -> None:
        if not is_traced(state.env_state.failure):
            self.raise_if_failed(state)

    def _describe_value(self) -> Hashable:
        return self.env, self._defaults, self.five_values


def _reset(env: Env, key: jax.Array, params: EnvParams) -> tuple[Any, State]:
    state, first = env.reset(key, params._for_env())
    return first.obs, State(state, jnp.int32(0))


def _step(
    env: Env, five_values: bool, key: jax.Array, state: State, action: Any, params: EnvParams
) -> tuple:
    # In gymnax the key of a step decides its outcome.
    inner = attrs.evolve(state.env_state, stream=env._stream_for(key))
    time, limit, own_limit = state.time + 1, params.max_steps_in_episode, params._own_limit()
    inner = inner.failing_where(limit > own_limit, LIMIT_TOO_LONG)
    # Applying its own limit is left to the env.
    ending = (time >= limit) & (limit < own_limit)
    inner, last, first = env._step_then_reset(inner, action, params._for_env(), ending)
    last = mark_failed(attrs.evolve(last, truncated=last.truncated | ending), inner.failure)
    ends = {"terminated": last.terminated, "truncated": last.truncated}
    info = pytree_dict({**last.info, **ends, "final_observation": last.obs})
    obs = select(last.done, first.obs, last.obs)
    flags = (last.done,) if five_values else (last.terminated, last.truncated)
    return obs, State(inner, jnp.where(last.done, 0, time)), last.reward, *flags, info


def _own(state: Any) -> State:
    if not isinstance(state, State):
        raise TypeError(
            f"Expected the state that reset or step returned, got {type(state).__name__}. "
            "The order is gymnax's: obs, state = env.reset(key), and env.step(key, state, action)."
        )
    return state
