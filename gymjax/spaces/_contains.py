"""Membership as a JAX boolean."""

import copy
import functools
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from gymjax._pytree.leaves import is_traced, is_typed_key, jax_dtype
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
    if not has_jax_array(x):
        return _host_contains(space, x)
    try:
        array = jnp.asarray(x)
    except (TypeError, ValueError, OverflowError):
        return False
    if array.shape != space.shape or is_typed_key(array):
        return False
    if isinstance(space, spaces.MultiBinary):
        return jnp.all((array == 0) | (array == 1))
    if isinstance(space, spaces.Box):
        return _box_contains(space, x, array)
    return _takes_dtype(space, x) and _discrete_contains(space, array)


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
                with np.errstate(over="ignore"):
                    x = np.asarray(x, space.dtype)
            except (TypeError, ValueError, OverflowError):
                return False
        if is_traced(space.low) or is_traced(space.high):
            fits = np.can_cast(x.dtype, space.dtype) and x.shape == space.shape
            return fits and _within(space, as_jax(x, "x"), space.low, space.high)
    try:
        return space.contains(x)
    except (ValueError, OverflowError):  # A ragged list, or an integer beyond 64 bits.
        return False


def _box_contains(box: Any, x: Any, array: jax.Array) -> Any:
    """Gymnasium judges an array by its dtype first, and casts a list or a Python number."""
    kind = array.dtype.kind
    if _is_weak(x):  # A Python number that has passed through jit has no dtype of its own.
        is_cast = array.ndim == 0 or kind == "i" or box.dtype.kind == "f"
    else:
        is_cast = isinstance(x, list | tuple)
    if kind == "c" or not (is_cast or np.can_cast(array.dtype, box.dtype)):
        return False
    if box.dtype.kind == "b":
        return _within(box, array.astype(bool), box.low, box.high)
    if box.dtype.kind == "f" or kind in "biu":
        return _within(box, array, box.low, box.high)
    return _whole_within(box, jnp.trunc(array), box.low, box.high)


def _takes_dtype(space: Any, x: Any) -> bool:
    """Whether a discrete space takes the dtype of `x`. Releases of Gymnasium disagree on that."""
    if _is_weak(x) and x.dtype.kind == "i":
        return True
    from_zero = copy.copy(space)
    from_zero.start = np.zeros_like(space.start)
    return bool(from_zero.contains(jax.tree.map(_zero_like, x)))


def _zero_like(leaf: Any) -> Any:
    """Zeros of the type that `leaf` had before it entered jit."""
    zeros = np.zeros(np.shape(leaf), getattr(leaf, "dtype", type(leaf)))
    return zeros.tolist() if _is_weak(leaf) else zeros


def _is_weak(x: Any) -> bool:
    return isinstance(x, jax.Array) and jax.typeof(x).weak_type


def _discrete_contains(space: Any, x: jax.Array) -> Any:
    if x.dtype.kind in "biu":
        return _within(space, x, *discrete_range(space))
    return _whole_within(space, jnp.floor(x), *discrete_range(space))


def _whole_within(space: Any, x: jax.Array, low: Any, high: Any) -> Any:
    """`_within` for floats without a fraction, in a space of integers."""
    dtype = jax_dtype(space.dtype)
    x = x.astype(jax_dtype(float))
    least, greatest = map(int, limits(dtype))
    fits = jnp.all((x >= float(least)) & (x < float(greatest + 1)))
    return fits & _within(space, x.astype(dtype), low, high)


def _within(space: Any, x: jax.Array, low: Any, high: Any) -> Any:
    if space.dtype.kind == "f":
        dtype = jax_dtype(space.dtype)
        x = x.astype(dtype)
        return jnp.all((x >= _float_bound(low, dtype)) & (x <= _float_bound(high, dtype)))
    return jnp.all(_integer_inside(x, space, low, 0) & _integer_inside(x, space, high, 1))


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
