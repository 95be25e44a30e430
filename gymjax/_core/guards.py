"""Errors for a state that an env cannot take, and for what an env cannot do."""

from typing import Any

import numpy as np

from gymjax._core.state import EnvState
from gymjax._pytree.leaves import contains_tracer


def require_state(state: Any) -> None:
    if not isinstance(state, EnvState):
        raise TypeError(
            f"Expected the state that reset or step returned, got {type(state).__name__}. "
            "Both return a pair: state, timestep = env.reset(key)."
        )


def require_single(state: Any) -> None:
    require_state(state)
    if np.ndim(state.failure) != 0:
        raise ValueError(
            f"Expected one state but got a batch of shape {np.shape(state.failure)}. "
            "For a batch of envs use jax.vmap."
        )


def require_own(env: Any, state: Any, may_be_batch: bool = False) -> None:
    (require_state if may_be_batch else require_single)(state)
    if len(state.wrappers) != env._wrapper_slots:
        raise ValueError(
            f"This state is from an env with other wrappers than this {type(env).__name__}. "
            "Reset and step with the same, outermost env."
        )


def require_drawable(env: Any, state: Any) -> None:
    require_single(state)
    if contains_tracer(state):
        raise TypeError("render needs a concrete state: call it outside jit and vmap.")
    env.raise_if_failed(state)


def require_arrays(env: Any, method: str) -> None:
    if env.backend == "host":
        raise not_offered(method, "Store the key and the actions, and replay them.")


def require_no_host_inside(env: Any, consequence: str) -> None:
    if any(inner.backend == "host" for inner in env._inner_envs()):
        raise TypeError(
            f"{type(env).__name__} calls a host env from initial and transition, so it "
            f"{consequence}. Derive it from gymjax.wrappers.Wrapper."
        )


def not_offered(method: str, advice: str) -> NotImplementedError:
    """The error for a method that a host env cannot have."""
    return NotImplementedError(
        f"{method} needs a state that is made of arrays, and this env runs on the host, where the "
        f"state is a handle to a live Python env. {advice}"
    )


def not_compiled(env: Any) -> str:
    """Why `env` lacks what only a compiled env has."""
    return "this env runs on the host" if env.backend == "host" else "this is a native env"
