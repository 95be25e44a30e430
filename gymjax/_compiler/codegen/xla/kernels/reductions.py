"""Sums, extremes and the like along some axes."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

from gymjax._compiler.codegen.xla.fusion_barriers import is_cpu

_REDUCTIONS = {
    **{np.add: jnp.sum, np.multiply: jnp.prod, np.minimum: jnp.min, np.maximum: jnp.max},
    **{np.logical_and: jnp.all, np.logical_or: jnp.any},
}
# XLA's CPU backend splits a longer reduction into a tree of slow loops.
_LONGEST = 32
_MOST_PARTS = 8


def reduce(function: np.ufunc, array: Any, axes: tuple[int, ...]) -> Any:
    if len(axes) < array.ndim:
        return _REDUCTIONS[function](array, axis=axes)
    array = array.reshape(-1)
    if is_cpu() and array.dtype.kind in "biu" and array.size > _LONGEST:
        counts = range(-(-array.size // _LONGEST), _MOST_PARTS + 1)
        if count := next((count for count in counts if array.size % count == 0), None):
            array = functools.reduce(getattr(jnp, function.__name__), jnp.split(array, count))
    return _REDUCTIONS[function](array)
