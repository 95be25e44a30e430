"""Bringing NumPy values to JAX's dtypes, which by default have 32 bits, without wrapping."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from gymjax._pytree.leaves import jax_dtype


def limits(dtype: np.dtype) -> tuple[Any, Any]:
    """The least and the greatest finite value of `dtype`."""
    if dtype.kind == "b":
        return 0, 1
    info = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return info.min, info.max


def out_of_range(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Which of `values` would wrap, or turn infinite, in `dtype`."""
    least, greatest = limits(dtype)
    outside = np.asarray((values < least) | (values > greatest), bool)
    return outside & np.isfinite(values) if values.dtype.kind == "f" else outside


def saturate(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`values` in `dtype`, with those out of its range moved to the nearest end."""
    outside = out_of_range(values, dtype)
    ends = np.where(values < 0, *(dtype.type(limit) for limit in limits(dtype)))
    inside = np.where(outside, np.zeros_like(values), values).astype(dtype)
    return np.where(outside, ends, inside)


def narrow(values: np.ndarray, dtype: np.dtype, what: str) -> np.ndarray:
    """`values` in `dtype`, or an OverflowError."""
    outside = out_of_range(values, dtype)
    if outside.any():
        raise overflow(what, values[outside].flat[0], dtype)
    return values.astype(dtype)


def overflow(what: str, value: Any, dtype: np.dtype) -> OverflowError:
    advice = "Keep it within that range"
    if dtype.itemsize == 4 and jax_dtype(np.int64) != np.int64:
        advice += ', or turn on 64-bit mode with jax.config.update("jax_enable_x64", True)'
    return OverflowError(f"{what} reaches {value}, which does not fit in {dtype}. {advice}.")


def has_jax_array(value: Any) -> bool:
    """Whether `value` is a JAX array, or a nested list that holds one."""
    if isinstance(value, list | tuple):
        return any(map(has_jax_array, value))
    return isinstance(value, jax.Array)


def as_jax(value: Any, path: str) -> jax.Array:
    """`jnp.asarray`, but an error where that would wrap or overflow."""
    if has_jax_array(value):
        return jnp.asarray(value)
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"Expected {path} to be numbers, got {value!r}.")
    return jnp.asarray(narrow(array, jax_dtype(array.dtype), path))


def discrete_range(space: spaces.Discrete | spaces.MultiDiscrete) -> tuple[np.ndarray, np.ndarray]:
    """The first and last value of each element, as Python ints, which cannot overflow."""
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    first = np.asarray(space.start).astype(object)
    return first, np.asarray(first + np.asarray(counts).astype(object) - 1, object)
