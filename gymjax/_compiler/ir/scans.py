"""Searching, sorting and accumulating along one axis."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from gymjax._compiler.codegen.xla.lanes import in_any_lane
from gymjax._compiler.ir import intervals
from gymjax._compiler.ir.arrays import NOWHERE, apply, count, put, rearrange, reduce, stack
from gymjax._compiler.ir.elementwise import (
    SMALL,
    and_,
    assume_range,
    cast,
    equal,
    less,
    not_,
    or_,
    select,
    subtract,
    ufunc,
)
from gymjax._compiler.ir.node import BOOL, FLOAT, INT, Node, const, full, iota, saturated

_MAX_RANKED = 32
_SHORT = 16
_FIRST_FEW = 3


def layers(array: Node, axis: int) -> list[Node]:
    """The slices of `array` along `axis`."""
    return [rearrange(array, lambda a, i=i: a.take(i, axis)) for i in range(array.shape[axis])]


def along(vector: Node, axis: int, ndim: int) -> Node:
    """A vector shaped to broadcast along `axis` of an array with `ndim` axes."""
    return rearrange(vector, lambda a: a.reshape((-1,) + (1,) * (ndim - axis - 1)))


def arg_extreme(array: Node, axis: int, largest: bool) -> Node:
    """`argmax` or `argmin`: the first extreme, or the first NaN."""
    size = array.shape[axis]
    shape = array.shape[:axis] + array.shape[axis + 1 :]
    if array.is_const:
        return const((np.argmax if largest else np.argmin)(array.attr, axis), INT)
    if array.dtype == BOOL and array.size > SMALL:
        # Two plain reductions are much faster on a CPU than XLA's argmax.
        hits = array if largest else not_(array)
        ranks = select(hits, along(iota(size), axis, array.ndim), size)
        first = reduce(np.minimum, ranks, (axis,))
        return select(less(first, size), first, 0)
    if array.size > SMALL:
        function = jnp.argmax if largest else jnp.argmin
        numpy = np.argmax if largest else np.argmin
        return apply(function, numpy, [array], INT, shape, (0, size - 1), axis=axis)
    best, *rest = layers(array, axis)
    where = full(shape, 0, INT)
    for index, layer in enumerate(rest, 1):
        better = less(best, layer) if largest else less(layer, best)
        if array.dtype.kind == "f":
            better = or_(better, and_(ufunc(np.isnan, layer), not_(ufunc(np.isnan, best))))
        best, where = select(better, layer, best), select(better, index, where)
    return where


def _accumulate_in_jax(array: Any, function: np.ufunc, axis: int) -> Any:
    return getattr(jnp, function.__name__).accumulate(array, axis=axis)


def _accumulate_in_numpy(array: np.ndarray, function: np.ufunc, axis: int) -> np.ndarray:
    return function.accumulate(array, axis=axis, dtype=array.dtype)


def accumulate(function: np.ufunc, array: Node, axis: int) -> Node:
    """Running sums, products or extremes, in the array's dtype."""
    if array.size <= SMALL and not array.is_const:
        totals, *rest = layers(array, axis)
        running = [totals]
        for layer in rest:
            running.append(ufunc(function, running[-1], layer))
        return stack(running, axis)
    bounds = None
    if function is np.add and array.dtype.kind in "iu":
        size = array.shape[axis]
        bounds = intervals.within(
            (min(array.low * size, 0), max(array.high * size, 0)), array.dtype
        )
    return apply(
        *(_accumulate_in_jax, _accumulate_in_numpy, [array], array.dtype, array.shape, bounds),
        function=function,
        axis=axis,
    )


def _lexsort_in_jax(*keys: Any, axis: int) -> Any:
    size = keys[0].shape[axis]
    if size > _MAX_RANKED:
        return jnp.lexsort(keys[::-1], axis=axis)
    # Comparing all pairs vectorises, and XLA's sort does not.
    places = np.arange(size, dtype=np.int32)
    precedes: Any = places < places[:, None]
    for key in reversed(keys):
        key = jnp.moveaxis(key, axis, -1)
        a, b = key[..., None, :], key[..., :, None]
        # NaN comes last.
        smaller, larger = ((x < y) | ((x == x) & (y != y)) for x, y in ((a, b), (b, a)))
        precedes = smaller | (precedes & ~larger)
    ranks = precedes.sum(-1, dtype=np.int32)
    order = jnp.where(ranks[..., None, :] == places[:, None], places, 0).sum(-1, dtype=np.int32)
    return jnp.moveaxis(order, -1, axis)


def _lexsort_in_numpy(*keys: np.ndarray, axis: int) -> np.ndarray:
    return np.lexsort(keys[::-1], axis=axis)


def _sort_leading_in_jax(length: Any, *keys: Any) -> Any:
    places = np.arange(len(keys[0]), dtype=np.int32)

    def among(count: int) -> Any:
        order = _lexsort_in_jax(places[:count] >= length, *(key[:count] for key in keys), axis=0)
        return jnp.concatenate([order.astype(np.int32), places[count:]])

    if len(places) <= _MAX_RANKED:
        return among(len(places))
    # A list seldom comes near its capacity, and then the rest of it need not be looked at.
    is_long = in_any_lane(length > _SHORT)
    return lax.cond(is_long, lambda: among(len(places)), lambda: among(_SHORT))


def sort_order_of_leading(keys: list[Node], length: Node) -> Node:
    """`sort_order` for the first `length` items of vectors. The others come after them."""
    size = keys[0].size
    if length.is_const:
        return sort_order([*([not_(less(iota(size), length))] if length.low < size else []), *keys])
    order = apply(_sort_leading_in_jax, None, [length, *keys], INT, (size,), (0, size - 1))
    if size <= _MAX_RANKED or len(keys) > 1 or keys[0].dtype not in (INT, FLOAT):
        return order
    # Code that only looks at the first few items then needs no sort at all.
    return put(order, iota(_FIRST_FEW), stack(_smallest(keys[0], length)))


def _smallest(key: Node, length: Node) -> list[Node]:
    """The start of the order that sorts the first `length` numbers, none of which is NaN."""
    places = iota(key.size)
    beyond = const(np.inf) if key.dtype == FLOAT else saturated(np.iinfo(INT).max, INT)
    left, found = less(places, length), []
    for rank in range(_FIRST_FEW):
        least = reduce(np.minimum, select(left, key, beyond), (0,))
        place = arg_extreme(and_(left, equal(key, least)), 0, largest=True)
        found.append(assume_range(select(less(rank, length), place, rank), 0, key.size - 1))
        left = and_(left, not_(equal(places, place)))
    return found


def sort_order(keys: list[Node], axis: int = 0) -> Node:
    """The stable order that sorts by the first key, then by the next ones."""
    shape = keys[0].shape
    bounds = (0, max(shape[axis] - 1, 0))
    return apply(_lexsort_in_jax, _lexsort_in_numpy, keys, INT, shape, bounds, axis=axis)


def true_positions(mask: Node) -> tuple[Node, Node]:
    """The flat positions at which `mask` is true, padded to its size, and how many there are."""
    flat = rearrange(mask, np.ravel)
    if not mask.size:
        return iota(0), const(0, INT)
    ranks = subtract(accumulate(np.add, cast(flat, INT), 0), 1)
    found = put(full((mask.size,), 0, INT), select(flat, ranks, NOWHERE), iota(mask.size))
    return assume_range(found, 0, mask.size - 1), count(flat)
