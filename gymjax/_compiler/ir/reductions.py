"""Constructors of nodes that combine, search or sort elements.

With a `length`, the arrays are vectors of which only the first so many items count.
"""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from gymjax._compiler.ir import intervals, ops
from gymjax._compiler.ir.arrays import NOWHERE, positions, put, rearrange, resize, stack, take
from gymjax._compiler.ir.attributes import Extreme, Reduction, Scan, Side, Sorting
from gymjax._compiler.ir.builder import const, full, iota, make
from gymjax._compiler.ir.elementwise import (
    SMALL,
    add,
    and_,
    assume_range,
    cast,
    less,
    not_,
    operation,
    or_,
    select,
    subtract,
    ufunc,
)
from gymjax._compiler.ir.meanings import without
from gymjax._compiler.ir.node import INT, Node, dtype_range

# NumPy keeps this many partial sums of floats that lie side by side.
_PARTIAL_SUMS = 8


def _layers(array: Node, axis: int) -> list[Node]:
    """The slices of `array` along `axis`."""
    return [rearrange(array, lambda a, i=i: a.take(i, axis)) for i in range(array.shape[axis])]


def along(vector: Node, axis: int, ndim: int) -> Node:
    """A vector shaped to broadcast along `axis` of an array with `ndim` axes."""
    return rearrange(vector, lambda a: a.reshape((-1,) + (1,) * (ndim - axis - 1)))


def prefix_mask(length: Node, capacity: int) -> Node:
    """Which of `capacity` positions are below `length`."""
    if _is_written_out(capacity, length) or length.shape or length.high <= 0:
        return less(iota(capacity), length)
    return make(ops.PREFIX_MASK, (length,), capacity)


def _is_written_out(capacity: int, length: Node) -> bool:
    return capacity <= SMALL or length.is_const or length.low >= capacity


def neutral(function: np.ufunc, dtype: np.dtype, among: Node | None = None) -> Node:
    """The element that `function` ignores; only `among` those of an array, for tighter bounds."""
    if function not in (np.minimum, np.maximum):
        return const(function.identity, dtype)
    if dtype.kind == "f":
        return const(np.inf if function is np.minimum else -np.inf, dtype)
    bounds = dtype_range(dtype) if among is None else (among.low, among.high)
    return const(bounds[function is np.minimum], dtype)


def padded(function: np.ufunc, vector: Node, length: Node) -> Node:
    """`vector`, with an element that `function` ignores from position `length` on."""
    used = prefix_mask(length, vector.size)
    if function is np.logical_or:
        return and_(vector, used)
    return select(used, vector, neutral(function, vector.dtype, vector))


def _operands(function: np.ufunc, array: Node, length: Node | None) -> tuple[Node, list[Node]]:
    """The array, and its length as an operand unless padding takes its place."""
    if length is not None and _is_written_out(array.size, length):
        return padded(function, array, length), []
    return array, [] if length is None else [length]


def reduce(
    function: np.ufunc, array: Node, axes: tuple[int, ...], length: Node | None = None
) -> Node:
    """Combine along `axes` with add, multiply, minimum, maximum, logical_and or logical_or."""
    if not axes:
        return array
    if function is np.add and array.dtype.kind == "f":
        return _float_sum(array, axes, length)
    array, extent = _operands(function, array, length)
    count = math.prod(array.shape[axis] for axis in axes)
    if _is_short(array, count):
        return functools.reduce(functools.partial(ufunc, function), _terms(array, axes))
    bounds = intervals.hull([array]) if function is not np.multiply else None
    if bounds and extent and function.identity is not None:
        bounds = min(bounds[0], int(function.identity)), max(bounds[1], int(function.identity))
    if bounds and function is np.add:
        bounds = intervals.within((bounds[0] * count, bounds[1] * count), array.dtype)
    return operation(ops.REDUCE, [array, *extent], Reduction(ops.UFUNCS[function], axes), bounds)


def _is_short(array: Node, count: int) -> bool:
    """Whether to write out a reduction that combines `count` elements into each result."""
    return not array.is_const and (array.size <= SMALL or count <= 2)


def _terms(array: Node, axes: tuple[int, ...]) -> list[Node]:
    layers = np.moveaxis(positions(array.shape), axes, range(len(axes)))
    return [take(array, const(each)) for each in layers.reshape(-1, *without(array.shape, *axes))]


def _float_sum(array: Node, axes: tuple[int, ...], length: Node | None) -> Node:
    """NumPy adds each run of terms that lie side by side in pairs, and then run after run."""
    if length is not None and (length.is_const or length.low >= array.size):
        array, length = resize(array, 0, min(length.low, array.size)), None
    elif length is not None and min(length.high, array.size) < _PARTIAL_SUMS:
        array, length = padded(np.add, resize(array, 0, min(length.high, array.size)), length), None
    count = math.prod(array.shape[axis] for axis in axes)
    # Within a run, halves are added with more bits.
    if length is not None or not _is_short(array, count) or array.dtype.itemsize < 4:
        return operation(ops.REDUCE, [array, *filter(None, [length])], Reduction(ops.ADD, axes))
    kept = [axis for axis, size in enumerate(array.shape) if size > 1 and axis not in axes]
    run, terms = math.prod(array.shape[max(kept, default=-1) + 1 :]), _terms(array, axes)
    sums = [_pairwise(terms[start : start + run]) for start in range(0, count, run)]
    return functools.reduce(add, sums, const(0, array.dtype))


def _pairwise(terms: list[Node]) -> Node:
    whole = len(terms) - len(terms) % _PARTIAL_SUMS
    starts = range(_PARTIAL_SUMS if whole else 0)
    sums = [functools.reduce(add, terms[i:whole:_PARTIAL_SUMS]) for i in starts]
    while len(sums) > 1:
        sums = list(map(add, sums[::2], sums[1::2]))
    return functools.reduce(add, [*sums, *terms[whole:]])


def count(mask: Node) -> Node:
    """How many elements of `mask` are true."""
    return reduce(np.add, cast(mask, INT), tuple(range(mask.ndim)))


def arg_extreme(array: Node, axis: int, largest: bool, length: Node | None = None) -> Node:
    """`argmax` or `argmin`: the first extreme, or the first NaN."""
    array, extent = _operands(np.maximum if largest else np.minimum, array, length)
    if array.is_const or array.size > SMALL:
        bounds = (0, array.shape[axis] - 1)
        return operation(ops.ARG_REDUCE, [array, *extent], Extreme(largest, axis), bounds)
    best, *rest = _layers(array, axis)
    where = full(best.shape, 0, INT)
    for index, layer in enumerate(rest, 1):
        better = less(best, layer) if largest else less(layer, best)
        if array.dtype.kind == "f":
            better = or_(better, and_(ufunc(np.isnan, layer), not_(ufunc(np.isnan, best))))
        best, where = select(better, layer, best), select(better, index, where)
    return where


def accumulate(function: np.ufunc, array: Node, axis: int, length: Node | None = None) -> Node:
    """Running sums, products or extremes, in the array's dtype."""
    array, extent = _operands(function, array, length)
    if array.size <= SMALL and not array.is_const:
        totals = itertools.accumulate(_layers(array, axis), functools.partial(ufunc, function))
        return stack(list(totals), axis)
    bounds = None
    if function is np.add and array.dtype.kind in "iu":
        size = array.shape[axis]
        bounds = (min(array.low * size, 0), max(array.high * size, 0))
        bounds = intervals.within(bounds, array.dtype)
    return operation(ops.ACCUMULATE, [array, *extent], Scan(ops.UFUNCS[function], axis), bounds)


def sort_order(
    keys: Sequence[Node], axis: int = 0, length: Node | None = None, may_hold_nan: bool = True
) -> Node:
    """The stable order that sorts by the first key, then by the next ones."""
    size = keys[0].shape[axis]
    if length is not None and length.low < size:
        keys = [not_(prefix_mask(length, size)), *keys] if length.is_const else [*keys, length]
    return operation(ops.SORT_ORDER, keys, Sorting(axis, may_hold_nan), (0, max(size - 1, 0)))


def searchsorted(table: Node, values: Node, side: Side, length: Node | None = None) -> Node:
    args = [table, values] if length is None else [table, values, length]
    return operation(ops.SEARCHSORTED, args, side, (0, table.size))


def true_positions(mask: Node) -> tuple[Node, Node]:
    """The flat positions at which `mask` is true, padded to its size, and how many there are."""
    flat = rearrange(mask, np.ravel)
    if not mask.size:
        return iota(0), const(0, INT)
    ranks = subtract(accumulate(np.add, cast(flat, INT), 0), 1)
    found = put(full((mask.size,), 0, INT), select(flat, ranks, NOWHERE), iota(mask.size))
    return assume_range(found, 0, mask.size - 1), count(flat)
