"""Sums, extremes and running totals."""

import functools
from typing import Any

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.heap.values import Value, scalar
from gymjax._compiler.rules import operands, ufuncs
from gymjax._compiler.rules.arrays.joining import axis_argument
from gymjax._compiler.rules.arrays.views import flattened
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.operands import Operand, operand
from gymjax._compiler.rules.registry import lowers


def axes_argument(ctx: Context, axis: Value, ndim: int) -> tuple[int, ...]:
    axis = ctx.known(axis, "The axis")
    normalise = np.lib.array_utils.normalize_axis_tuple
    return tuple(range(ndim)) if axis is None else tuple(sorted(ctx.attempt(normalise, axis, ndim)))


def neutral(function: np.ufunc, dtype: np.dtype) -> Any:
    """The element that `function` ignores."""
    if function not in (np.minimum, np.maximum):
        return function.identity
    low, high = (-np.inf, np.inf) if dtype.kind == "f" else ir.dtype_range(dtype)
    return high if function is np.minimum else low


def masked(found: Operand, function: np.ufunc) -> ir.Node:
    """The operand with the elements that are not in use made neutral."""
    node = found.node
    if not found.extents:
        return node
    filler: Any = neutral(function, node.dtype)
    if function in (np.minimum, np.maximum) and node.dtype.kind != "f":
        filler = ir.saturated(min(max(filler, node.low), node.high), node.dtype)
    return ir.select(operands.valid(node.shape, found.extents), node, filler)


def _require_elements(ctx: Context, found: Operand, axes: tuple[int, ...]) -> None:
    empty = ir.or_(*(ir.equal(found.length(axis), 0) for axis in axes))
    ctx.fail_if(empty, ValueError, "a reduction without an identity got an empty array")


def reduced(ctx: Context, function: np.ufunc, found: Operand, axes: tuple[int, ...]) -> Operand:
    """Reduce in the operand's own dtype."""
    if function.identity is None:
        _require_elements(ctx, found, axes)
    node = masked(found, function)
    total = ir.reduce(function, node, axes)
    extents = operands.trimmed([e for axis, e in enumerate(found.extents) if axis not in axes])
    if function in (np.add, np.multiply):
        total = _checked_total(
            ctx, total, lambda wide: ir.reduce(function, wide, axes), node, extents
        )
    return Operand(total, extents)


def _checked_total(
    ctx: Context, total: ir.Node, redo: Any, node: ir.Node, extents: tuple
) -> ir.Node:
    """Integer totals are computed again in floats, which shows when they overflow."""
    if node.dtype.kind not in "iu" or node.dtype.itemsize < 8 or not ir.unrepresentable(total).high:
        return total
    lost = operands.anywhere(ir.unrepresentable(redo(ir.cast(node, ir.FLOAT))), extents)
    return ctx.limited(total, lost, OverflowError, operands.NEEDS_X64)


def finish(ctx: Context, found: Operand, axes: tuple[int, ...], keepdims: Value) -> Value:
    """The value of a reduction over `axes`."""
    if ctx.known(keepdims):
        shape, extents = list(found.shape), list(found.extents)
        for axis in axes:
            shape.insert(axis, 1)
            extents.insert(axis, None)
        found = Operand(ir.reshape(found.node, tuple(shape)), found.extents and tuple(extents))
    return operands.result(ctx, found.node, found.extents)


def _total_operand(ctx: Context, a: Value, dtype: Value) -> Operand:
    """An operand in the dtype in which NumPy sums it."""
    found = operand(ctx, a)
    wanted = operands.dtype_of(ctx, dtype) or ctx.attempt(np.zeros(0, found.dtype).sum).dtype
    return Operand(operands.convert(ctx, found.node, wanted, found.extents), found.extents)


def _arithmetic(function: np.ufunc, total: str, running: str) -> None:
    @lowers(getattr(np, total), getattr(np.ndarray, total))
    def reduce(
        ctx: Context, a: Value, axis: Value = None, dtype: Value = None, *, keepdims: Value = False
    ) -> Value:
        found = _total_operand(ctx, a, dtype)
        axes = axes_argument(ctx, axis, found.ndim)
        return finish(ctx, reduced(ctx, function, found, axes), axes, keepdims)

    @lowers(getattr(np, running), getattr(np.ndarray, running))
    def accumulate(ctx: Context, a: Value, axis: Value = None, dtype: Value = None) -> Value:
        found, at = along_one_axis(ctx, _total_operand(ctx, a, dtype), axis)
        redo = functools.partial(ir.accumulate, function, axis=at)
        node = masked(found, function)
        return ctx.new_array(
            _checked_total(ctx, redo(node), redo, node, found.extents), found.extents
        )


_arithmetic(np.add, "sum", "cumsum")
_arithmetic(np.multiply, "prod", "cumprod")


def along_one_axis(ctx: Context, found: Operand, axis: Value) -> tuple[Operand, int]:
    """The operand and axis of a function for which `axis=None` means the flattened array."""
    if ctx.single(axis) is None:
        return flattened(found), 0
    return found, axis_argument(ctx, axis, found.ndim)


def _reduction(function: np.ufunc, dtype: np.dtype | None, *targets: Any) -> None:
    @lowers(*targets)
    def rule(ctx: Context, a: Value, axis: Value = None, *, keepdims: Value = False) -> Value:
        found = operand(ctx, a, dtype)
        axes = axes_argument(ctx, axis, found.ndim)
        return finish(ctx, reduced(ctx, function, found, axes), axes, keepdims)


_reduction(np.maximum, None, np.max, np.amax, np.ndarray.max)
_reduction(np.minimum, None, np.min, np.amin, np.ndarray.min)
_reduction(np.logical_or, ir.BOOL, np.any, np.ndarray.any)
_reduction(np.logical_and, ir.BOOL, np.all, np.ndarray.all)


@lowers(np.count_nonzero)
def _count_nonzero(ctx: Context, a: Value, axis: Value = None, *, keepdims: Value = False) -> Value:
    found = operand(ctx, a, ir.BOOL)
    axes = axes_argument(ctx, axis, found.ndim)
    counts = reduced(ctx, np.add, Operand(ir.cast(found.node, ir.INT), found.extents), axes)
    if ctx.single(axis) is None and not ctx.known(keepdims):
        # NumPy 2.3 changed this from a Python int to a NumPy one.
        return scalar(counts.node, type(np.count_nonzero([])))
    return finish(ctx, counts, axes, keepdims)


def _arg_extreme(largest: bool, *targets: Any) -> None:
    @lowers(*targets)
    def rule(ctx: Context, a: Value, axis: Value = None) -> Value:
        found, at = along_one_axis(ctx, operand(ctx, a), axis)
        _require_elements(ctx, found, (at,))
        node = ir.arg_extreme(masked(found, np.maximum if largest else np.minimum), at, largest)
        return operands.result(ctx, node, found.extents[:at] + found.extents[at + 1 :])


_arg_extreme(True, np.argmax, np.ndarray.argmax)
_arg_extreme(False, np.argmin, np.ndarray.argmin)


@lowers(np.mean, np.ndarray.mean)
def _mean(
    ctx: Context, a: Value, axis: Value = None, dtype: Value = None, *, keepdims: Value = False
) -> Value:
    found = operand(ctx, a)
    wanted = operands.dtype_of(ctx, dtype) or (found.dtype if found.dtype.kind == "f" else ir.FLOAT)
    axes = axes_argument(ctx, axis, found.ndim)
    total = reduced(ctx, np.add, Operand(ir.cast(found.node, wanted), found.extents), axes)
    count = functools.reduce(ir.multiply, map(found.length, axes), ir.const(1, ir.INT))
    mean = ufuncs.compute(ctx, np.divide, [total.node, ir.cast(count, wanted)])
    return finish(ctx, Operand(mean, total.extents), axes, keepdims)
