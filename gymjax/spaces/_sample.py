"""Sampling a space from an explicit key, with Gymnasium's distributions."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jax import lax

from gymjax._pytree.dict_keys import pytree_dict
from gymjax._pytree.leaves import is_traced, jax_dtype
from gymjax._pytree.tree_map import matching_parts
from gymjax.spaces._box_pytree import SIDES, bound_as_leaf, unpack
from gymjax.spaces._one_of import one_of_value
from gymjax.spaces._precision import as_jax, discrete_range, limits, narrow, overflow
from gymjax.spaces._random import Draws
from gymjax.spaces._support import require_supported


def sample(space: spaces.Space, key: jax.Array, mask: Any = None) -> Any:
    """Draw one value of `space`, from the distribution of `space.sample(mask)`.

    `mask` has Gymnasium's form and may be traced or boolean. The space's own generator is
    neither read nor advanced.
    """
    require_supported(space, "sample")
    return _sample(space, Draws(key), mask, "")


def _sample(space: Any, draws: Draws, mask: Any, path: str) -> Any:
    if isinstance(space, spaces.Dict | spaces.Tuple | spaces.OneOf):
        return _sample_container(space, draws, mask, path)
    if isinstance(space, spaces.Box):
        if mask is not None:
            raise ValueError(f"Expected mask{path} to be None, as a Box takes no mask.")
        return _sample_box(space, draws, f"space{path}")
    if isinstance(space, spaces.MultiBinary):
        bits = draws.up_to(np.uint32(1), space.shape).astype(np.int8)
        if mask is None:
            return bits
        mask = _checked_mask(mask, space.shape, (0, 1, 2), path)
        return jnp.where(mask == 2, bits, (mask == 1).astype(np.int8))
    dtype = jax_dtype(space.dtype)
    first, last = (narrow(end, dtype, f"space{path}") for end in discrete_range(space))
    if mask is None:
        return _uniform_integers(draws, first, last)
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return first + _masked_offsets(counts, draws, mask, path).astype(dtype)


def _sample_container(space: Any, draws: Draws, mask: Any, path: str) -> Any:
    if mask is None:
        is_dict = isinstance(space, spaces.Dict)
        mask = dict.fromkeys(space.spaces) if is_dict else [None] * len(space.spaces)
    values = [
        _sample(child, draws, child_mask, child_path.removeprefix("mask"))
        for child, child_mask, child_path in matching_parts(space.spaces, mask, f"mask{path}")
    ]
    if isinstance(space, spaces.Dict):
        return pytree_dict(dict(zip(space.spaces, values, strict=True)))
    if isinstance(space, spaces.Tuple):
        return tuple(values)
    return one_of_value(space, draws.up_to(np.uint32(len(values) - 1), ()), values)


def _masked_offsets(counts: Any, draws: Draws, mask: Any, path: str) -> jax.Array:
    """For each element, one of the positions that its mask allows, or 0 if it allows none."""
    if np.ndim(counts) > 0:
        rows = list(mask) if getattr(mask, "ndim", 0) > 0 else mask
        return jnp.stack(
            [
                _masked_offsets(count, draws, row, row_path.removeprefix("mask"))
                for count, row, row_path in matching_parts(list(counts), rows, f"mask{path}")
            ]
        )
    allowed = _checked_mask(mask, (int(counts),), (0, 1), path) == 1
    allowed_so_far = jnp.cumsum(allowed, dtype=np.uint32)
    rank = draws.up_to(jnp.maximum(allowed_so_far[-1], 1) - 1, ())
    return jnp.argmax(allowed_so_far > rank)


def _checked_mask(mask: Any, shape: tuple[int, ...], values: tuple, path: str) -> jax.Array:
    with jax.ensure_compile_time_eval():  # A constant mask stays checkable under jit.
        mask = as_jax(mask, f"mask{path}")
    if mask.dtype.kind not in "biu":
        raise TypeError(f"Expected mask{path} to be boolean or integer, got {mask.dtype}.")
    if mask.shape != shape:
        raise ValueError(f"Expected mask{path} of shape {shape}, got shape {mask.shape}.")
    if not is_traced(mask) and not np.isin(mask, values).all():
        raise ValueError(f"Expected mask{path} to hold only {values}, got {mask}.")
    return mask


def _sample_box(box: spaces.Box, draws: Draws, path: str) -> jax.Array:
    """Uniform between two bounds, exponential away from one, and normal with none."""
    dtype = jax_dtype(box.dtype)
    (low, no_low), (high, no_high) = (_bound(box, side, path) for side in (0, 1))
    if dtype.kind == "f":
        return _floats(draws, *_round_inwards(low, high, dtype), no_low, no_high)
    low, high = low.astype(dtype), high.astype(dtype)
    if _never(no_low) and _never(no_high):
        return _uniform_integers(draws, low, high)
    return _unbounded_integers(draws, low, high, no_low, no_high)


def _uniform_integers(draws: Draws, low: Any, high: Any) -> jax.Array:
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
    with np.errstate(over="ignore", under="ignore"):
        inner_low = np.where(near_low < low, np.nextafter(near_low, near_high), near_low)
        return inner_low, np.where(near_high > high, np.nextafter(near_high, inner_low), near_high)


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
