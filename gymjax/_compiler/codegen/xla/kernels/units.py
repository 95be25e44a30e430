"""From a float of [0, 1) to the standard distributions that samplers build on."""

import math
from typing import Any

import jax
import jax.numpy as jnp


def above_zero(unit: Any) -> Any:
    """A float of [0, 1), moved into (0, 1) so that its logarithm is finite."""
    return jnp.maximum(unit, jnp.finfo(unit.dtype).epsneg / 2)


def centred(unit: Any) -> Any:
    """A float of [0, 1) as one of (-1, 1). Half a step makes the grid symmetric."""
    return 2 * unit - (1 - jnp.finfo(unit.dtype).epsneg)


def standard_normal(unit: Any) -> Any:
    return math.sqrt(2) * jax.lax.erf_inv(centred(unit))


def standard_exponential(unit: Any) -> Any:
    return -jnp.log(above_zero(unit))
