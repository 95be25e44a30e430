"""An array's shape, and the functions that give a view of it. NumPy decides what is a view."""

import functools
import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.heap.values import Array, Unusable, Value, c_strides, scalar
from gymjax._compiler.rules import operands
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.operands import Operand, operand
from gymjax._compiler.rules.registry import lowers

_MAYBE_VIEW = frozenset(["an array that may be a view"])


def _lengths(ctx: Context, a: Value) -> list[ir.Node]:
    a = ctx.resolve(a)
    found = (
        Operand(ir.variable(a.dtype, a.shape), a.extents)
        if isinstance(a, Array)
        else operand(ctx, a)
    )
    return [found.length(axis) for axis in range(found.ndim)]


def _about(*targets: Any) -> Callable:
    """Register a rule that describes an array without reading its elements."""

    def register(describe: Callable[..., Value]) -> Callable:
        @functools.wraps(describe)
        def rule(ctx: Context, a: Value, *args: Value, **kwargs: Value) -> Value:
            return (
                Unusable(a.reason) if isinstance(a, Unusable) else describe(ctx, a, *args, **kwargs)
            )

        return lowers(*targets, pure=False)(rule)

    return register


@_about(np.ndarray.shape, np.shape)
def _shape(ctx: Context, a: Value) -> Value:
    return tuple(scalar(length, int) for length in _lengths(ctx, a))


@_about(np.ndarray.size, np.size)
def _size(ctx: Context, a: Value) -> Value:
    return scalar(functools.reduce(ir.multiply, _lengths(ctx, a), ir.const(1, ir.INT)), int)


@_about(np.ndarray.ndim, np.ndim)
def _ndim(ctx: Context, a: Value) -> Value:
    return len(_lengths(ctx, a))


@_about(np.ndarray.dtype)
def _dtype(ctx: Context, a: Value) -> Value:
    return a.dtype if isinstance(a, Array) else operand(ctx, a).dtype


def _with_fixed_shape(ctx: Context, array: Array) -> Array:
    pairs = zip(array.shape, array.extents, strict=False)
    shape = tuple(size if e is None else operands.fixed_length(ctx, e, size) for size, e in pairs)
    return attrs.evolve(array, shape=shape, extents=()) if array.extents else array


def _stand_in(array: Array) -> np.ndarray:
    """A real array with the same strides, whose elements are their own distance from the first."""
    reach = [
        (size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True) if size
    ]
    low, high = sum(min(r, 0) for r in reach), sum(max(r, 0) for r in reach)
    span = np.arange(low, high + 1, dtype=ir.INT)
    strides = tuple(stride * span.itemsize for stride in array.strides)
    return np.ndarray(array.shape, ir.INT, span, -low * span.itemsize, strides)


def moved(ctx: Context, a: Value, move: Callable[[np.ndarray], Any]) -> Value:
    """Apply a NumPy function that only moves elements, giving views exactly where it does."""
    array = ctx.usable(ctx.call(np.asarray, a))
    array = _with_fixed_shape(ctx, array)
    stand_in = _stand_in(array)

    def convert(part: Any) -> Value:
        if isinstance(part, list | tuple):
            parts = [convert(each) for each in part]
            return ctx.new_list(parts) if isinstance(part, list) else tuple(parts)
        if part is stand_in:
            return array
        if isinstance(part, np.ndarray) and part.size and np.may_share_memory(part, stand_in):
            strides = tuple(stride // part.itemsize for stride in part.strides)
            strides = c_strides(part.shape) if part.flags.c_contiguous else strides
            offset = ir.add(array.offset, int(part.flat[0]))
            return Array(array.buffer, part.shape, strides, offset, ordered=array.ordered)
        data = ir.take(ctx.read(array.buffer.cell), ir.add(array.offset, ir.const(part, ir.INT)))
        return (
            ctx.new_array(data) if isinstance(part, np.ndarray) else operands.item_value(ctx, data)
        )

    return convert(ctx.attempt(move, stand_in))


def mover(function: Callable[..., Any], *targets: Any) -> None:
    """Register a function whose other arguments must be known, and that only moves elements."""

    @lowers(*(targets or [function]), pure=False)
    def rule(ctx: Context, a: Value, /, *args: Value, **kwargs: Value) -> Value:
        if isinstance(ctx.resolve(a), Unusable):
            return ctx.resolve(a)
        args, options = ctx.known(args), {name: ctx.known(value) for name, value in kwargs.items()}
        return ctx.each(
            a,
            lambda one: ctx.splitting(
                lambda: moved(ctx, one, lambda x: function(x, *args, **options))
            ),
        )


for _name in [
    "swapaxes",
    "moveaxis",
    "rollaxis",
    "squeeze",
    "expand_dims",
    "flip",
    "flipud",
    "fliplr",
    "rot90",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "broadcast_to",
    "diagonal",
    "split",
    "array_split",
    "hsplit",
    "vsplit",
    "dsplit",
    "tile",
    "resize",
]:
    mover(getattr(np, _name))
for _name in ("swapaxes", "squeeze", "diagonal"):
    mover(getattr(np.ndarray, _name))


@lowers(np.transpose, np.ndarray.transpose, np.ndarray.T, pure=False)
def _transpose(ctx: Context, a: Value, *order: Value, axes: Value = None) -> Value:
    array = ctx.single(ctx.call(np.asarray, a))
    if isinstance(array, Unusable) or not array.shape:
        return array if isinstance(array, Unusable) else a
    labels = np.empty(tuple(range(len(array.shape))))
    order = ctx.attempt(labels.transpose, *ctx.known(order or (axes,))).shape
    shape, strides = (tuple(each[axis] for axis in order) for each in (array.shape, array.strides))
    extents = array.extents and tuple(array.extents[axis] for axis in order)
    return attrs.evolve(array, shape=shape, strides=strides, extents=extents)


def flattened(found: Operand) -> Operand:
    """The elements in use, in C order, as a vector."""
    size = found.node.size
    if not found.extents:
        return Operand(ir.reshape(found.node, (size,)))
    count = functools.reduce(ir.multiply, map(found.length, range(found.ndim)))
    first_varying = next(axis for axis, extent in enumerate(found.extents) if extent)
    if math.prod(found.shape[:first_varying]) == 1 and not any(found.extents[first_varying + 1 :]):
        return Operand(ir.reshape(found.node, (size,)), (count,))
    used = ir.broadcast(operands.valid(found.shape, found.extents), found.shape)
    return Operand(ir.take(found.node, ir.true_positions(used)[0]), (count,))


@lowers(np.ndarray.flatten)
def _flatten(ctx: Context, a: Value) -> Value:
    return ctx.new_array(*flattened(operand(ctx, a))[:2])


@lowers(np.reshape, np.ndarray.reshape, pure=False)
def _reshape(
    ctx: Context, a: Value, *sizes: Value, shape: Value = None, order: Value = "C"
) -> Value:
    array = ctx.single(ctx.call(np.asarray, a))
    if isinstance(array, Unusable):
        return array
    wanted, order = (
        ctx.known(sizes[0] if len(sizes) == 1 else sizes or shape, "The shape"),
        ctx.known(order),
    )
    if array.extents and np.ravel(wanted).tolist() == [-1] and order == "C":
        if len(array.shape) == 1:
            return array
        made = _flatten(ctx, array)
    else:
        made = moved(ctx, array, lambda x: x.reshape(wanted, order=order))
        if array.ordered:
            return made
    # We cannot tell whether NumPy shares memory here, so the result must not be written to.
    made = ctx.call(np.copy, made)
    made.buffer.copied |= _MAYBE_VIEW
    return made


@lowers(np.ravel, np.ndarray.ravel, pure=False)
def _ravel(ctx: Context, a: Value, order: Value = "C") -> Value:
    array = ctx.single(ctx.call(np.asarray, a))
    if isinstance(array, Array) and not array.extents and array.ordered:
        return moved(ctx, array, lambda x, order=ctx.known(order): x.ravel(order))
    return _reshape(ctx, array, -1, order=order)
