"""Gymnasium's distributions over a Box, and over the ranges of the discrete spaces."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jax import lax

from gymjax._pytree.leaves import is_traced, jax_dtype
from gymjax.spaces._box_pytree import SIDES, bound_as_leaf, unpack
from gymjax.spaces._precision import limits, overflow
from gymjax.spaces._random import Draws


def sample_box(box: spaces.Box, draws: Draws, path: str) -> jax.Array:
    """Uniform between two bounds, exponential away from one, and normal with none."""
    dtype = jax_dtype(box.dtype)
    (low, no_low), (high, no_high) = (_bound(box, side, path) for side in (0, 1))
    if dtype.kind == "f":
        return _floats(draws, *_round_inwards(low, high, dtype), no_low, no_high)
    low, high = low.astype(dtype), high.astype(dtype)
    if _never(no_low) and _never(no_high):
        return uniform_integers(draws, low, high)
    return _unbounded_integers(draws, low, high, no_low, no_high)


def uniform_integers(draws: Draws, low: Any, high: Any) -> jax.Array:
    """Uniform from `low` to `high` inclusive, in their dtype."""
    start, span = _start_and_span(low, high)
    # Where 32 bits will do, 64-bit mode draws the same values at the same cost.
    if not is_traced(span) and np.all(span <= np.iinfo(np.uint32).max):
        span = span.astype(np.uint32)
    return (start + draws.up_to(span, low.shape)).astype(low.dtype)


def _bound(box: Any, side: int, path: str) -> tuple[Any, Any]:
    """One bound, with the mask of its infinite elements."""
    bound, marks = bound_as_leaf(box, side, path)
    if not is_traced(bound):
        bound = np.asarray(bound)
    dtype = jax_dtype(box.dtype)
    infinite = unpack(marks.infinite, box.shape)
    if (unpack(marks.narrowed, box.shape) & ~infinite).any():
        raise overflow(f"{path}.{SIDES[side][0]}", limits(box.dtype)[side], dtype)
    if dtype.kind == "f":
        return bound, bound == (-np.inf, np.inf)[side]
    if marks.infinite:
        infinite = (bound == dtype.type(limits(dtype)[side])) & infinite
    return bound, infinite


def _never(mask: Any) -> bool:
    return not is_traced(mask) and not mask.any()


def _round_inwards(low: Any, high: Any, dtype: np.dtype) -> tuple[Any, Any]:
    """The bounds in `dtype`, so that the original Box contains whatever lies between them."""
    near_low, near_high = low.astype(dtype), high.astype(dtype)
    if is_traced(low) or is_traced(high):
        return near_low, near_high
    # Stepping towards the other bound keeps them in order if no float lies between.
    inner_low = np.where(near_low < low, _step(near_low, near_high), near_low)
    return inner_low, np.where(near_high > high, _step(near_high, inner_low), near_high)


def _step(value: np.ndarray, towards: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", under="ignore"):
        return np.nextafter(value, towards)


def _floats(draws: Draws, low: Any, high: Any, no_low: Any, no_high: Any) -> jax.Array:
    dtype = low.dtype
    working = np.promote_types(dtype, np.float32)
    unit = draws.unit(low.shape, working)
    bounded = _never(no_low) and _never(no_high)
    start, end = low.astype(working), high.astype(working)
    if not bounded:
        start, end = jnp.where(no_low, 0, start), jnp.where(no_high, 0, end)
        low, high = jnp.maximum(low, limits(dtype)[0]), jnp.minimum(high, limits(dtype)[1])
    # `end - start` could overflow.
    value = (1 - unit) * start + unit * end
    if not bounded:
        value = jnp.where(no_high, start - jnp.log(unit), value)
        value = jnp.where(no_low, end + jnp.log(unit), value)
        value = jnp.where(no_low & no_high, _normal(unit), value)
    return jnp.clip(value.astype(dtype), low, high)


def _unbounded_integers(draws: Draws, low: Any, high: Any, no_low: Any, no_high: Any) -> jax.Array:
    start, span = _start_and_span(low, high)
    unit = draws.unit(low.shape, np.dtype(np.float32))
    distance = jnp.minimum((-jnp.log(unit)).astype(span.dtype), span)
    offset = jnp.where(no_high, distance, draws.up_to(span, low.shape))
    offset = jnp.where(no_low, span - distance, offset)
    normal = jnp.floor(_normal(unit)).astype(low.dtype)
    return jnp.where(no_low & no_high, normal, (start + offset).astype(low.dtype))


def _start_and_span(low: Any, high: Any) -> tuple[Any, Any]:
    """`low` and `high - low` as unsigned words, in which the difference always fits."""
    unsigned = np.uint64 if low.dtype.itemsize == 8 else np.uint32
    start = low.astype(unsigned)
    with np.errstate(over="ignore"):
        return start, high.astype(unsigned) - start


def _normal(unit: jax.Array) -> jax.Array:
    return math.sqrt(2) * lax.erf_inv(2 * unit - 1)
