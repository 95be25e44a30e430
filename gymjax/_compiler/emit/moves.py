"""Gathers and scatters, as slices and selects wherever that is possible: those fuse."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from gymjax._compiler.ir import Node

# Up to this size, writing one element by a select over the whole array beats a scatter.
_SELECT_LIMIT = 128


def pack(node: Node, items: list[Any]) -> Any:
    rows = [
        item.reshape(1) if isinstance(item, np.ndarray) else lax.broadcast(item, (1,))
        for item in items
    ]
    return lax.reshape(lax.concatenate(rows, 0), node.shape)


def element(array: Any, position: int) -> Any:
    start = [int(i) for i in np.unravel_index(position, array.shape)]
    return lax.reshape(lax.slice(array, start, [i + 1 for i in start]), ())


def _strides_of(index: np.ndarray) -> list[int] | None:
    """The steps along each axis of an index that is regular."""
    first = int(index.flat[0])
    strides = [
        int(np.take(index, 1, axis).flat[0]) - first if size > 1 else 0
        for axis, size in enumerate(index.shape)
    ]
    grid = sum(
        axis * stride
        for axis, stride in zip(np.indices(index.shape, sparse=True), strides, strict=True)
    )
    return strides if np.all(first + grid == index) else None


def _box(shape: tuple[int, ...], index: np.ndarray) -> tuple[list[slice], list[int]] | None:
    """`index` as one slice per axis of the source, and which of its own axes each one feeds."""
    strides = _strides_of(index)
    if strides is None:
        return None
    corner = np.array(np.unravel_index(int(index.flat[0]), shape))
    slices: list[slice] = [slice(int(i), int(i) + 1, 1) for i in corner]
    feeds = [-1] * len(shape)
    for axis, stride in enumerate(strides):
        if not stride:
            continue
        step = np.array(np.unravel_index(int(index.flat[0]) + stride, shape)) - corner
        source = int(np.argmax(step != 0))
        last = int(corner[source] + step[source] * (index.shape[axis] - 1))
        if np.count_nonzero(step) != 1 or feeds[source] != -1 or not 0 <= last < shape[source]:
            return None
        stop = last + int(np.sign(step[source]))
        slices[source], feeds[source] = (
            slice(int(corner[source]), stop if stop >= 0 else None, int(step[source])),
            axis,
        )
    return slices, feeds


def _sliced(array: Any, index: np.ndarray) -> Any:
    box = _box(array.shape, index)
    if box is None:
        return None
    slices, feeds = box
    part = jnp.asarray(array)[tuple(slices)]
    part = lax.transpose(part, sorted(range(len(feeds)), key=feeds.__getitem__))
    kept = sorted(axis for axis in feeds if axis >= 0)
    return lax.broadcast_in_dim(
        lax.reshape(part, [index.shape[axis] for axis in kept]), index.shape, kept
    )


def _in_pieces(array: Any, index: np.ndarray) -> Any:
    """An index that is two regular ones side by side, as for a roll."""
    for axis, size in enumerate(index.shape):
        steps = np.diff(np.moveaxis(index, axis, 0).reshape(size, -1)[:, 0])
        breaks = np.flatnonzero(steps != np.median(steps)) + 1 if size > 2 else []
        if len(breaks) == 1:
            parts = [_sliced(array, piece) for piece in np.split(index, breaks, axis)]
            return None if any(part is None for part in parts) else lax.concatenate(parts, axis)
    return None


def take(array: Any, index: Any) -> Any:
    if isinstance(index, np.ndarray):
        if not array.shape:
            return lax.broadcast(array, index.shape)
        for attempt in (_sliced, _in_pieces):
            found = attempt(array, index)
            if found is not None:
                return found
    numbers = lax.GatherDimensionNumbers((), (0,), (0,))
    flat = array.reshape(-1)
    return lax.gather(flat, index.reshape((*index.shape, 1)), numbers, (1,), mode="clip")


def put(array: Any, index: Any, values: Any) -> Any:
    shape, size = array.shape, math.prod(array.shape)
    if isinstance(index, np.ndarray):
        box = _box(shape, index) if index.shape else None
        if box is not None and all(part.step == 1 for part in box[0]):
            slices, feeds = box
            order = [axis for axis in feeds if axis >= 0]
            order += [axis for axis in range(index.ndim) if axis not in order]
            block = lax.transpose(values, order).reshape(
                [part.stop - part.start for part in slices]
            )
            return _with_block(array, block, [part.start for part in slices])
        if not index.shape:
            corner = [int(i) for i in np.unravel_index(int(index), shape)]
            return _with_block(array, values.reshape((1,) * len(shape)), corner)
    elif not index.shape and size <= _SELECT_LIMIT:
        hit = lax.eq(np.arange(size, dtype=index.dtype).reshape(shape), index)
        return lax.select(hit, lax.broadcast(values, shape), array)
    numbers = lax.ScatterDimensionNumbers((), (0,), (0,))
    where = index.reshape((*index.shape, 1))
    return lax.scatter(array.reshape(-1), where, values, numbers, mode="drop").reshape(shape)


def _with_block(array: Any, block: Any, corner: list[int]) -> Any:
    """Under vmap a dynamic_update_slice turns into a scatter, so this pads and selects."""
    partial = [part for part, whole in zip(block.shape, array.shape, strict=True) if part < whole]
    padding = [
        (start, whole - start - part, 0)
        for start, whole, part in zip(corner, array.shape, block.shape, strict=True)
    ]
    inside = np.pad(np.ones(block.shape, bool), [pad[:2] for pad in padding])
    if set(partial) <= {1}:
        return lax.select(inside, jnp.broadcast_to(block, array.shape), array)
    return lax.select(inside, lax.pad(block, np.zeros((), block.dtype), padding), array)
