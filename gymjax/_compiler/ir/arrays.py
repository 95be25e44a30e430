"""Constructors of nodes that move elements. Indices are flat, in C order."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gymjax._compiler.ir import intervals, ops
from gymjax._compiler.ir.builder import const, full, make
from gymjax._compiler.ir.elementwise import (
    SMALL,
    add,
    assume_range,
    element,
    elements,
    equal,
    multiply,
    not_,
    pack,
    select,
    unpacked,
)
from gymjax._compiler.ir.node import INT, Node, Shape

# As an index of `put`, this writes nothing.
NOWHERE = -1


def positions(shape: Shape) -> np.ndarray:
    """The flat index of every element of an array of `shape`."""
    return np.arange(math.prod(shape), dtype=INT).reshape(shape)


def regular_strides(index: np.ndarray) -> list[int] | None:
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


def reshape(array: Node, shape: Shape) -> Node:
    if array.shape == shape:
        return array
    if array.is_const:
        return const(array.attr.reshape(shape))
    if array.op is ops.PACK or array.size <= SMALL:
        return pack(elements(array), shape, array.dtype)
    if array.op is ops.RESHAPE:
        return reshape(array.args[0], shape)
    return make(ops.RESHAPE, (array,), shape, intervals.hull([array]))


def rearrange(array: Node, move: Callable[[np.ndarray], Any]) -> Node:
    """Apply a NumPy function that only moves, drops or repeats elements."""
    if array.is_const:
        return const(move(array.attr))
    return take(array, const(move(positions(array.shape))))


def broadcast(array: Node, shape: Shape) -> Node:
    return array if array.shape == shape else rearrange(array, lambda a: np.broadcast_to(a, shape))


def take(array: Node, index: Node) -> Node:
    """The elements at `index`. An index out of range gives some element."""
    if not array.size or not index.size:
        return const(np.zeros(index.shape, array.dtype))
    if index.is_const:
        return _take_known(array, np.clip(index.attr, 0, array.size - 1))
    if array.size == 1 or (array.is_const and _is_uniform(array.attr)):
        return broadcast(element(array, 0), index.shape)
    if index.shape and index.size <= SMALL:
        return pack([take(array, item) for item in elements(index)], index.shape, array.dtype)
    if array.op is ops.RESHAPE:
        return take(array.args[0], index)
    if index.op is ops.SELECT and index.shape and all(arm.is_const for arm in index.args[1:]):
        # As when a list closes a gap: two slices are much cheaper than a gather.
        condition, *arms = index.args
        return select(condition, *(take(array, broadcast(arm, index.shape)) for arm in arms))
    if array.is_const and array.dtype == INT and _counts_up(array.attr):
        return assume_range(index, 0, array.size - 1)
    if array.op is ops.PACK and not index.shape:
        if found := _take_from_tables(array, index):
            return found
        if array.size <= SMALL:
            return _take_by_selects(array, index)
    return make(ops.TAKE, (array, index), bounds=intervals.hull([array]))


def _counts_up(values: np.ndarray) -> bool:
    return np.array_equal(values.ravel(), np.arange(values.size))


def _is_uniform(values: np.ndarray) -> bool:
    return values.tobytes() == values.ravel()[:1].tobytes() * values.size


def _take_known(array: Node, index: np.ndarray) -> Node:
    index = np.asarray(index)
    if array.is_const:
        return const(array.attr.ravel()[index], array.dtype)
    if index.size <= SMALL:
        return pack([element(array, int(i)) for i in index.flat], index.shape, array.dtype)
    if index.size == array.size and _counts_up(index):
        return reshape(array, index.shape)
    if array.op is ops.RESHAPE:
        return _take_known(array.args[0], index)
    if array.op is ops.TAKE and array.args[1].is_const:
        return _take_known(array.args[0], array.args[1].attr.ravel()[index])
    return make(ops.TAKE, (array, const(index)), bounds=intervals.hull([array]))


def _take_from_tables(array: Node, index: Node) -> Node | None:
    """`table[i][j]` as one gather, where every element of `array` looks up the same `i`."""
    lookups = [item for item in array.args if not item.is_const]
    if not all(item.op is ops.TAKE and item.args[0].is_const for item in lookups):
        return None
    rows, row = lookups[0].args[0].size, lookups[0].args[1]
    if any(item.args[1] is not row or item.args[0].size != rows for item in lookups):
        return None
    columns = [item.attr if item.is_const else item.args[0].attr.ravel() for item in array.args]
    table = np.stack(np.broadcast_arrays(*columns), axis=1)
    return take(const(table), add(multiply(row, array.size), index))


def _take_by_selects(array: Node, index: Node) -> Node:
    last = max(min(index.high, array.size - 1), 0)
    result = array.args[last]
    for position in range(last - 1, max(index.low, 0) - 1, -1):
        result = select(equal(index, position), array.args[position], result)
    return result


def put(array: Node, index: Node, values: Node) -> Node:
    """`array` with `values` written at `index`, whose entries may be `NOWHERE`.

    Entries that are equal must have equal values.
    """
    values = broadcast(values, index.shape)
    if not index.size or not array.size or index.high < 0:
        return array
    if values.op is ops.TAKE and values.args == (array, index):
        return array
    if index.is_const:
        if simpler := _put_known(array, index, values):
            return simpler
    elif array.size <= SMALL and index.size <= SMALL:
        items = elements(array)
        for where, value in zip(elements(index), elements(values), strict=True):
            items = [select(equal(where, i), value, item) for i, item in enumerate(items)]
        return pack(items, array.shape, array.dtype)
    bounds = intervals.hull([array, values])
    return unpacked(make(ops.PUT, (array, index, values), bounds=bounds))


def _put_known(array: Node, index: Node, values: Node) -> Node | None:
    where = index.attr.ravel()
    writes = np.flatnonzero((where >= 0) & (where < array.size))
    if array.is_const and values.is_const:
        result = array.attr.copy()
        result.ravel()[where[writes]] = values.attr.ravel()[writes]
        return const(result)
    origin = np.full(array.size, -1)
    origin[where[writes]] = writes
    if (origin >= 0).all():
        return take(values, const(origin.reshape(array.shape)))
    if array.size <= SMALL:
        picks = [(array, i) if j < 0 else (values, int(j)) for i, j in enumerate(origin)]
        return pack([element(*pick) for pick in picks], array.shape, array.dtype)
    if len(np.unique(where[writes])) < index.size:
        kept = np.flatnonzero(origin >= 0)
        return put(array, const(kept), take(values, const(origin[kept])))
    return None


def choose(condition: Node, a: Node, b: Node) -> Node:
    """`select` on a scalar condition. A few writes to a large array stay a few writes."""
    if a is b or condition.is_const or (a.op is not ops.PUT and b.op is not ops.PUT):
        return select(condition, a, b)
    history_a, history_b = _write_history(a), _write_history(b)
    base = next((node for node in history_a if node in history_b), None)
    if base is None:
        return select(condition, a, b)
    result = base
    for history, taken in ((history_a, condition), (history_b, not_(condition))):
        for write in reversed(history[: history.index(base)]):
            _, index, values = write.args
            if index.is_const:
                result = put(result, index, select(taken, values, take(result, index)))
            else:
                result = put(result, select(taken, index, NOWHERE), values)
    return result


def _write_history(array: Node) -> list[Node]:
    history = [array]
    while array.op is ops.PUT and array.args[1].size * 4 <= array.size and len(history) < 32:
        array = array.args[0]
        history.append(array)
    return history


def concatenate(arrays: Sequence[Node], axis: int) -> Node:
    """Join arrays of one dtype."""
    arrays = [array for array in arrays if array.shape[axis]] or arrays[:1]
    dtype = arrays[0].dtype
    if len(arrays) == 1:
        return arrays[0]
    if all(array.is_const for array in arrays):
        return const(np.concatenate([array.attr for array in arrays], axis))
    starts = np.cumsum([0, *(array.size for array in arrays)])
    layout = np.concatenate(
        [positions(array.shape) + start for array, start in zip(arrays, starts, strict=False)], axis
    )
    if layout.size <= SMALL or all(array.size == 1 for array in arrays):
        items = [item for array in arrays for item in elements(array)]
        return pack([items[position] for position in layout.flat], layout.shape, dtype)
    return make(ops.CONCATENATE, tuple(arrays), axis, intervals.hull(arrays))


def stack(arrays: Sequence[Node], axis: int = 0) -> Node:
    shape = arrays[0].shape
    if not shape:
        return pack(arrays, (len(arrays),), arrays[0].dtype)
    if all(array.is_const for array in arrays):
        return const(np.stack([array.attr for array in arrays], axis))
    unit = (*shape[:axis], 1, *shape[axis:])
    return concatenate([reshape(array, unit) for array in arrays], axis)


def resize(array: Node, axis: int, size: int) -> Node:
    """Cut `axis` to `size`, or extend it with elements that mean nothing."""
    missing = size - array.shape[axis]
    if missing <= 0:
        return rearrange(array, lambda a: a[(slice(None),) * axis + (slice(size),)])
    filler = min(max(0, array.low), array.high) if array.dtype.kind in "biu" else 0
    shape = (*array.shape[:axis], missing, *array.shape[axis + 1 :])
    return concatenate([array, full(shape, filler, array.dtype)], axis)


def take_row(array: Node, index: Node) -> Node:
    """`array[index]` along the first axis."""
    row = positions(array.shape[1:])
    if not index.shape and 1 < row.size <= SMALL and array.op in (ops.CONST, ops.PACK):
        columns = const(np.arange(array.shape[0]) * row.size)
        items = [take(take(array, add(columns, int(i))), index) for i in row.flat]
        return pack(items, row.shape, array.dtype)
    if not row.ndim:
        return take(array, index)
    start = reshape(multiply(index, row.size), index.shape + (1,) * row.ndim)
    return take(array, add(start, const(row)))


def put_row(array: Node, index: Node, row: Node) -> Node:
    """`array` with `row` at the scalar `index` of its first axis."""
    offsets = positions(array.shape[1:])
    return put(array, add(multiply(index, offsets.size), const(offsets)), row)
