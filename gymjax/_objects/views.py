"""Describing a NumPy view by its place in its base, so that a copy of the base can have it too."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided


def base_of(array: np.ndarray) -> np.ndarray | None:
    """The outermost array that holds the memory of `array`, unless that is `array` itself."""
    base, holder = None, array.base
    # `as_strided` puts an object that is not an array between a view and its base.
    while hasattr(holder, "__array_interface__"):
        if isinstance(holder, np.ndarray) and _is_dense(holder):
            base = holder
        holder = getattr(holder, "base", None)
    return base if array.size else None


def placement(array: np.ndarray, base: np.ndarray) -> tuple:
    """Where `array` lies in the memory of `base`, as the other arguments of `view_at`."""
    offset = _address(array) - _address(base)
    return offset, array.shape, array.strides, array.dtype, array.flags.writeable


def view_at(
    base: np.ndarray, offset: int, shape: Any, strides: Any, dtype: np.dtype, writeable: bool
) -> np.ndarray:
    """The view with this `placement` in `base`."""
    memory = np.asarray(base).ravel("K")
    if dtype.hasobject:
        view = as_strided(memory[offset // memory.itemsize :], shape, strides)
    else:
        view = np.ndarray(shape, dtype, memory.view(np.uint8), offset, strides)
    if not writeable:
        view.flags.writeable = False
    return view


def _is_dense(array: np.ndarray) -> bool:
    """Whether the elements fill one block of memory, in any order of the axes."""
    return array.transpose(np.argsort(array.strides, kind="stable")[::-1]).flags.c_contiguous


def _address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]
