"""Membership as a JAX boolean."""

import functools
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from gymjax._core.leaves import is_traced, is_typed_key, jax_dtype
from gymjax.spaces._box_pytree import bound_as_leaf, unpack
from gymjax.spaces._one_of import candidates
from gymjax.spaces._precision import as_jax, discrete_range, has_jax_array, limits, saturate
from gymjax.spaces._support import require_supported


def contains(space: spaces.Space, x: Any) -> jax.Array:
    """Whether `x` is in `space`, as a boolean scalar array.

    As in Gymnasium, the answer is False for another structure or shape, and for a dtype that
    does not cast safely to the space's.
    """
    require_supported(space, "contains")
    return jnp.asarray(_contains(space, x), bool)


def _contains(space: Any, x: Any) -> Any:
    if isinstance(space, spaces.Dict):
        fits = isinstance(x, dict) and x.keys() == space.spaces.keys()
        return fits and _all(_contains(child, x[key]) for key, child in space.spaces.items())
    if isinstance(space, spaces.Tuple):
        is_sequence = isinstance(x, tuple | list) or getattr(x, "ndim", 0) > 0
        return is_sequence and len(x) == len(space) and _all(map(_contains, space.spaces, x))
    if isinstance(space, spaces.OneOf):
        return isinstance(x, tuple) and len(x) == 2 and _one_of_contains(space, *x)
    if has_jax_array(x):
        try:
            array = jnp.asarray(x)
        except (TypeError, ValueError):
            return False
        return _array_contains(space, array)
    return _host_contains(space, x)


def _all(results: Iterable[Any]) -> Any:
    return functools.reduce(lambda left, right: left & right, results, True)


def _one_of_contains(space: spaces.OneOf, index: Any, value: Any) -> Any:
    options = candidates(space, value)
    is_index = isinstance(index, int) or (
        isinstance(index, np.generic | np.ndarray | jax.Array)
        and index.shape == ()
        and jnp.issubdtype(index.dtype, np.integer)
    )
    if not is_index or len(options) != len(space.spaces):
        return False
    found: Any = False
    for i, (child, option) in enumerate(zip(space.spaces, options, strict=True)):
        found = found | ((index == i) & _contains(child, option))
    return found


def _host_contains(space: Any, x: Any) -> Any:
    """Gymnasium judges values that never entered JAX, so that none is narrowed first."""
    if isinstance(space, spaces.Box):
        if not isinstance(x, np.ndarray):
            try:
                x = np.asarray(x, space.dtype)
            except (TypeError, ValueError, OverflowError):
                return False
        if is_traced(space.low) or is_traced(space.high):
            return np.can_cast(x.dtype, space.dtype) and _array_contains(space, as_jax(x, "x"))
    try:
        return space.contains(x)
    except ValueError:  # A ragged list.
        return False


def _array_contains(space: Any, x: jax.Array) -> Any:
    if x.shape != space.shape or is_typed_key(x):
        return False
    if isinstance(space, spaces.MultiBinary):
        return jnp.all((x == 0) | (x == 1))
    if not _dtype_fits(x, space):
        return False
    low, high = (space.low, space.high) if isinstance(space, spaces.Box) else discrete_range(space)
    if space.dtype.kind == "f":
        dtype = jax_dtype(space.dtype)
        x = x.astype(dtype)
        return jnp.all((x >= _float_bound(low, dtype)) & (x <= _float_bound(high, dtype)))
    return jnp.all(_integer_inside(x, space, low, 0) & _integer_inside(x, space, high, 1))


def _dtype_fits(x: Any, space: Any) -> bool:
    dtype = space.dtype
    if isinstance(space, spaces.Discrete) and x.dtype.kind not in "iu":
        return False
    # A Python number that has passed through jit has no dtype of its own.
    if x.weak_type and x.dtype.kind in ("if" if dtype.kind == "f" else "i"):
        return True
    return np.can_cast(x.dtype, dtype)


def _float_bound(bound: Any, dtype: np.dtype) -> Any:
    # Rounding to nearest admits a value that was clipped to this bound in 32-bit arithmetic.
    return bound if is_traced(bound) else saturate(np.asarray(bound), dtype)


def _integer_inside(x: Any, space: Any, bound: Any, side: int) -> Any:
    """Whether `x` is on the inner side of a low (0) or high (1) bound, exactly, in any dtypes."""
    inside = (jnp.greater_equal, jnp.less_equal)[side]
    if not is_traced(bound):
        bound = np.asarray(bound)
        reachable = bound >= limits(x.dtype)[0] if side else bound <= limits(x.dtype)[1]
        return inside(x, saturate(bound, x.dtype)) & np.asarray(reachable, bool)
    least, greatest = saturate(np.array(limits(bound.dtype), object), x.dtype)
    clipped = jnp.clip(x, least, greatest)
    exact = jnp.where(x == clipped, inside(clipped.astype(bound.dtype), bound), inside(x, clipped))
    # A 32-bit extreme that stands for the 64-bit one admits every uint32 too.
    narrowed = unpack(bound_as_leaf(space, side, "space")[1].narrowed, space.shape)
    return exact | ((bound == bound.dtype.type(limits(bound.dtype)[side])) & narrowed)
