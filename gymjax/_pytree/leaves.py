"""Questions about the leaves of pytrees, whose answers depend on what JAX is doing."""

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
