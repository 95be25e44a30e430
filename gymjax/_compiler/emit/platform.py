"""Tricks that only suit XLA's CPU backend. They change speed, never results."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

# Before this release, the CPU backend drops optimisation barriers ahead of fusion.
_BARRIERS_HOLD = jax.__version_info__ >= (0, 11, 2)


def is_cpu() -> bool:
    return jax.default_backend() == "cpu"


def materialised(value: Any) -> Any:
    """`value`, computed once into memory rather than fused into each of its users."""
    if not is_cpu() or isinstance(value, np.ndarray):
        return value
    return lax.optimization_barrier(value) if _BARRIERS_HOLD else _through_a_branch(value)


@jax.custom_jvp
def _through_a_branch(value: Any) -> Any:
    return lax.cond(lax.optimization_barrier(np.True_), lambda x: x, jnp.zeros_like, value)


_through_a_branch.defjvp(lambda primals, tangents: (primals[0], tangents[0]))
