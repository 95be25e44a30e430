"""A gymnax env as a native gymjax one. gymnax is loaded already wherever there is such an env."""

import sys
from functools import cached_property
from typing import Any

import attrs
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from gymjax._core.actions import action_spec
from gymjax._core.env import Env
from gymjax._core.export import StateCodec
from gymjax._core.state import EnvState
from gymjax._core.stream import Stream
from gymjax._core.timestep import TimeStep
from gymjax._objects.clone import clone
from gymjax._pytree.select import select
from gymjax._pytree.struct import struct

_BASE_MODULE = "gymnax.environments.environment"


def is_gymnax(source: Any) -> bool:
    """Whether `source` is a gymnax env, a wrapper of one, or the pair from `gymnax.make`."""
    env = source[0] if isinstance(source, tuple) and len(source) == 2 else source
    members = ("default_params", "reset_env", "step_env")
    if _BASE_MODULE not in sys.modules or isinstance(env, type):
        return False
    return all(hasattr(env, name) for name in members)


def from_gymnax(source: Any) -> Env:
    """The env for a `source` that `is_gymnax`."""
    env, params = source if isinstance(source, tuple) else (source, source.default_params)
    if isinstance(getattr(env, "env", None), Env):
        raise TypeError("This env was made by to_gymnax. Use the gymjax env in it, its `.env`.")
    base = sys.modules[_BASE_MODULE].Environment
    usual = all(getattr(type(env), name, None) is getattr(base, name) for name in ("reset", "step"))
    return (GymnaxEnv if usual else SelfResettingEnv)(env, params)


class GymnaxEnv(Env):
    """Calls `reset_env` and `step_env`, which gymnax's own `step` combines."""

    def __init__(self, env: Any, params: Any) -> None:
        self._env, self.params = clone(env), params
        self.observation_space = _gymnasium_space(env.observation_space(params))
        self.action_space = _gymnasium_space(env.action_space(params))

    @cached_property
    def _codec(self) -> StateCodec:
        return StateCodec([type(self._env).__name__], self.observation_space, self.action_space)

    def initial(self, key: jax.Array, params: Any) -> tuple[Any, TimeStep]:
        obs, state = self._env.reset_env(key, params)
        return state, TimeStep(obs)

    def transition(
        self, key: jax.Array, state: Any, action: Any, params: Any
    ) -> tuple[Any, TimeStep]:
        obs, after, reward, done, info = self._env.step_env(key, state, action, params)
        terminated = done = _flag(done)
        if hasattr(self._env, "is_truncated"):
            truncated = _flag(self._env.is_truncated(after, params))
            return after, TimeStep(obs, reward, terminated, truncated, info)
        # Before gymnax 1, `done` includes time-outs: the endings that one more step would avoid.
        timed_out = False
        if hasattr(params, "max_steps_in_episode"):
            longer = params.replace(max_steps_in_episode=params.max_steps_in_episode + 1)
            terminated = done & _flag(self._env.step_env(key, state, action, longer)[3])
            timed_out = getattr(after, "time", -1) >= params.max_steps_in_episode
        return after, TimeStep(obs, reward, terminated, done & (~terminated | timed_out), info)


@struct
class _Stepped:
    """What the env's `step` returned. If the episode `ended`, these are the next one's."""

    state: Any
    obs: Any
    ended: jax.Array


class SelfResettingEnv(GymnaxEnv):
    """For a wrapper, or an env with a `step` of its own, which `step_env` would go around.

    That `step` starts the next episode at once, and decides what is kept from the last one. The
    start is held back until `reset` is given the state.
    """

    def __init__(self, env: Any, params: Any) -> None:
        super().__init__(env, params)

        def step(action: Any) -> tuple:
            key = jax.random.key(0)
            return self._env.step(key, self._env.reset(key, params)[1], action, params)

        result = jax.eval_shape(step, action_spec(self.action_space))
        if len(result) != 6 or "final_observation" not in result[5]:
            raise TypeError(
                f"{type(env).__name__}.step resets by itself and does not return six values with "
                "info['final_observation'], so the end of an episode is lost. Wrap the gymnax env "
                "inside it, and use gymjax.wrappers."
            )

    def initial(self, key: jax.Array, params: Any) -> tuple[Any, TimeStep]:
        obs, state = self._env.reset(key, params)
        return _Stepped(state, obs, jnp.asarray(False)), TimeStep(obs)

    def transition(
        self, key: jax.Array, state: Any, action: Any, params: Any
    ) -> tuple[Any, TimeStep]:
        obs, after, reward, *flags, info = self._env.step(key, state.state, action, params)
        terminated, truncated = map(_flag, flags)
        ended, info = terminated | truncated, dict(info)
        last_obs = select(ended, info.pop("final_observation"), obs)
        info = {name: v for name, v in info.items() if name not in ("terminated", "truncated")}
        return _Stepped(after, obs, ended), TimeStep(last_obs, reward, terminated, truncated, info)

    def _reset(
        self, stream: Stream, params: Any, state: EnvState | None, options: Any
    ) -> tuple[EnvState, TimeStep]:
        fresh, first = super()._reset(stream, params, state, options)
        if state is None:
            return fresh, first
        held = attrs.evolve(state.data, ended=fresh.data.ended)
        data = select(state.data.ended, held, fresh.data)
        obs = jax.tree.map(lambda new, like: new.astype(like.dtype), data.obs, first.obs)
        return attrs.evolve(fresh, data=data), attrs.evolve(first, obs=obs)


def without_held_start(state: EnvState, mask: Any) -> EnvState:
    """The state of a `SelfResettingEnv`, whose next reset follows its key where `mask` holds."""
    return attrs.evolve(state, data=attrs.evolve(state.data, ended=state.data.ended & ~mask))


def _flag(value: Any) -> jax.Array:
    return jnp.asarray(value, bool).reshape(())


def _gymnasium_space(space: Any) -> spaces.Space:
    kinds = sys.modules["gymnax.environments.spaces"]
    if isinstance(space, kinds.Discrete):
        return spaces.Discrete(int(space.n))
    if isinstance(space, kinds.Dict):
        return spaces.Dict([(key, _gymnasium_space(part)) for key, part in space.spaces.items()])
    if isinstance(space, kinds.Tuple):
        return spaces.Tuple(map(_gymnasium_space, space.spaces))
    if isinstance(space, kinds.Box):
        shape, dtype = tuple(map(int, np.atleast_1d(space.shape))), np.dtype(space.dtype)
        low, high = (np.broadcast_to(bound, shape) for bound in (space.low, space.high))
        if dtype.kind == "f":
            low, high = low.astype(dtype), high.astype(dtype)
        return spaces.Box(low, high, shape, dtype.type)
    raise TypeError(f"Expected gymnax's Discrete, Box, Dict or Tuple, got {type(space).__name__}.")
