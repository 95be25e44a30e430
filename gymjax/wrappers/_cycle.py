"""`reset` and `step` with automatic resets, built on an env that has none."""

from typing import Any

import attrs
import jax
import jax.numpy as jnp

from gymjax._core.env import Env
from gymjax._core.info import restrict_masks
from gymjax._core.state import EnvState
from gymjax._core.stream import Stream
from gymjax._core.timestep import TimeStep, mark_failed, with_info
from gymjax._pytree.select import select

SAME_STEP = "same_step"
NEXT_STEP = "next_step"


def reset(
    env: Env, mode: str, stream: Stream, params: Any, state: EnvState | None, options: Any
) -> tuple[EnvState, TimeStep]:
    """Reset `env`, with the structure that `step` returns in `mode`."""
    old = None if state is None else episodic_state(mode, state)
    state, first = env._reset(stream, params, old, options)
    if mode == SAME_STEP:
        first = with_info(first, _final_entries(first, jnp.asarray(False)))
    return cycling_state(mode, state), first


def step(
    env: Env, mode: str, state: EnvState, action: Any, params: Any
) -> tuple[EnvState, TimeStep]:
    """Step `env`, and reset it as `mode` says."""
    if mode == NEXT_STEP:
        state, finished = state.pop()
        state, timestep = env._step_or_reset(finished, state, action, params)
        timestep = mark_failed(timestep, state.failure)
        return state.push(timestep.done), timestep
    state, last, first = env._step_then_reset(state, action, params)
    following = first if env._repeats_last else select(last.done, first, last)
    lasting = {key: last.info[key] for key in env._lasting_info if key in last.info}
    timestep = attrs.evolve(last, obs=following.obs, info=following.info)
    return state, with_info(timestep, lasting | _final_entries(last, last.done))


def cycling_state(mode: str | None, state: EnvState) -> EnvState:
    """The state in `mode` of an episode that is under way."""
    if mode != NEXT_STEP:
        return state
    return state.push(jnp.zeros(jnp.shape(state.failure), bool))


def episodic_state(mode: str | None, state: EnvState) -> EnvState:
    """The inverse of `cycling_state`."""
    return state.pop()[0] if mode == NEXT_STEP else state


def _final_entries(last: TimeStep, done: jax.Array) -> dict[str, Any]:
    if taken := sorted({"final_obs", "final_info"} & set(last.info)):
        raise ValueError(f"AutoReset needs the info keys {taken}, which the env already uses.")
    return {
        "final_obs": last.obs,
        "_final_obs": done,
        "final_info": restrict_masks(last.info, done),
        "_final_info": done,
    }
