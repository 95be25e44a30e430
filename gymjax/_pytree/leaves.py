"""The leaves of pytrees, which may be tracers, JAX arrays or NumPy values."""

from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np


def is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


def contains_tracer(tree: Any) -> bool:
    """Whether `tree` depends on the arguments of a function that JAX is tracing."""
    return any(map(is_traced, jax.tree.leaves(tree)))


def is_typed_key(value: Any) -> bool:
    """Whether `value` has the dtype of `jax.random.key`. A legacy key is plain uint32."""
    dtype = getattr(value, "dtype", None)
    return dtype is not None and jnp.issubdtype(dtype, jax.dtypes.prng_key)


def jax_dtype(dtype: Any) -> np.dtype:
    """The dtype that JAX uses in place of `dtype`, in the current x64 mode."""
    return np.dtype(jax.dtypes.canonicalize_dtype(dtype))


def read_only(value: Any) -> Any:
    """Writing into a param's array would change nothing, so it must raise."""
    if not isinstance(value, np.ndarray | jax.Array | list):
        return value
    array = np.array(value)
    array.flags.writeable = False
    return array
