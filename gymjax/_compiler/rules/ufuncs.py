"""NumPy's elementwise functions. NumPy itself picks the dtypes."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.heap.values import Array, Extents, Value
from gymjax._compiler.ir import Node
from gymjax._compiler.rules import indexing, operands
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.operands import Operand, anywhere, operand
from gymjax._compiler.rules.registry import lowers

COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor, np.logical_not)
_CAN_OVERFLOW = (
    np.add,
    np.subtract,
    np.multiply,
    np.power,
    np.left_shift,
    np.negative,
    np.absolute,
)
# For functions whose value or slope can be infinite or NaN: arguments at which neither is.
_HARMLESS: dict[np.ufunc, tuple[float | None, ...]] = {
    **dict.fromkeys((np.sqrt, np.cbrt, np.log, np.log2, np.log10, np.log1p, np.reciprocal), (1,)),
    **dict.fromkeys((np.arcsin, np.arccos, np.arctanh, np.exp, np.exp2, np.expm1), (0,)),
    **dict.fromkeys((np.sinh, np.cosh), (0,)),
    **dict.fromkeys((np.divide, np.floor_divide, np.remainder, np.fmod), (None, 1)),
    **dict.fromkeys((np.power, np.float_power, np.hypot, np.arctan2), (1, 1)),
    np.arccosh: (2,),
}


def compute(ctx: Context, function: np.ufunc, nodes: Sequence[Node], extents: Extents = ()) -> Node:
    """A ufunc on nodes of its loop's dtypes, safe off the current path and against overflow."""
    if function is np.square:
        function, nodes = np.multiply, [nodes[0], nodes[0]]
    polynomial = function is np.power and nodes[1].is_const and not nodes[1].shape
    if function in _HARMLESS and not (polynomial and nodes[1].attr in (0, 1, 2, 3, 4)):
        pairs = zip(nodes, _HARMLESS[function], strict=True)
        nodes = [n if safe is None else _shield(ctx, n, safe, extents) for n, safe in pairs]
    node = ir.ufunc(function, *nodes)
    if function in _CAN_OVERFLOW and node.dtype.kind in "iu" and node.dtype.itemsize == 8:
        if not node.is_const:
            known = [ctx.bounds(each) for each in nodes]
            lost = anywhere(ir.overflows(function, nodes, known), extents)
            node = ctx.limited(node, lost, OverflowError, operands.NEEDS_X64)
    return node


def _shield(ctx: Context, node: Node, harmless: float, extents: Extents) -> Node:
    if extents and node.runtime and node.dtype.kind == "f" and node.ndim == len(extents):
        own = tuple(e if size > 1 else None for e, size in zip(extents, node.shape, strict=True))
        node = ir.select(operands.valid(node.shape, own), node, harmless)
    return ctx.shield(node, harmless)


def evaluate(
    ctx: Context, function: np.ufunc, parts: Sequence[Operand], dtype: np.dtype | None = None
) -> Operand:
    """`function(*parts, dtype=dtype)`."""
    if any(part.dtype.kind not in "biuf" for part in parts):
        ctx.refuse(f"`np.{function.__name__}` is only compiled for real numbers.")
    types = [part.weak if part.weak in (int, float) else part.dtype for part in parts]
    if all(isinstance(each, type) for each in types):
        types = [part.dtype for part in parts]
    if function in _LOGICAL:
        loop = [ir.BOOL] * len(parts)
    elif function in COMPARISONS and all(part.dtype.kind in "biu" for part in parts):
        same = parts[0].dtype == parts[1].dtype
        loop = [parts[0].dtype if same else ir.INT] * 2
    else:
        signature = (*[None] * len(parts), dtype)
        loop = ctx.attempt(function.resolve_dtypes, (*types, None), signature=signature)
    nodes, extents = operands.broadcast(ctx, parts)
    nodes = [
        operands.adapt(ctx, node, to)
        if part.weak
        else operands.convert(ctx, node, to, part.extents and extents[len(extents) - node.ndim :])
        for part, node, to in zip(parts, nodes, loop, strict=False)
    ]
    if function is np.power and nodes[1].dtype.kind == "i":
        negative = anywhere(ir.less(nodes[1], 0), parts[1].extents)
        ctx.fail_if(negative, ValueError, "Integers to negative integer powers are not allowed.")
    return Operand(compute(ctx, function, nodes, extents), extents)


def apply(
    ctx: Context, function: np.ufunc, *values: Value, out: Value = None, dtype: Value = None
) -> Value:
    """A call of a ufunc with one result."""
    if len(values) == function.nin + 1:
        *values, out = values  # pyright: ignore[reportAssignmentType]
    parts = [operand(ctx, value) for value in values]
    found = evaluate(ctx, function, parts, operands.dtype_of(ctx, dtype))
    return deliver(ctx, found, out)


def deliver(ctx: Context, found: Operand, out: Value) -> Value:
    """A result, as a new value or written into the array `out`."""
    out = ctx.usable(out[0] if isinstance(out, tuple) else out)
    if out is None:
        return operands.result(ctx, found.node, found.extents)
    if not isinstance(out, Array):
        ctx.throw(TypeError, "return arrays must be of ArrayType")
    if not np.can_cast(found.dtype, out.dtype, "same_kind"):
        ctx.throw(TypeError, f"Cannot cast ufunc output from {found.dtype} to {out.dtype}")
    node = operands.convert(ctx, found.node, out.dtype, found.extents)
    indexing.assign(ctx, out, Operand(node, found.extents))
    return out


def _register(function: np.ufunc) -> None:
    def rule(ctx: Context, *values: Value, **options: Any) -> Value:
        return apply(ctx, function, *values, **options)

    lowers(function)(rule)


for _function in {each for each in vars(np).values() if isinstance(each, np.ufunc)}:
    if _function.nout == 1 and _function.signature is None and hasattr(jnp, _function.__name__):
        _register(_function)


@lowers(np.clip, np.ndarray.clip)
def _clip(
    ctx: Context,
    a: Value,
    a_min: Value = None,
    a_max: Value = None,
    out: Value = None,
    **names: Value,
) -> Value:
    bounds = (names.pop("min", a_min), names.pop("max", a_max))
    if names:
        ctx.refuse(f"`np.clip` is not compiled with `{next(iter(names))}=`.")
    found = operand(ctx, a)._replace(weak=None)
    for function, bound in zip((np.maximum, np.minimum), bounds, strict=True):
        if ctx.resolve(bound) is not None:
            limit = operand(ctx, bound)
            if limit.weak is int and found.dtype.kind in "iu":
                # NumPy ignores a Python bound that lies beyond the dtype.
                low, high = ir.dtype_range(found.dtype)
                edge = (
                    max(low, limit.node.low)
                    if function is np.maximum
                    else min(high, limit.node.high)
                )
                limit = limit._replace(node=ir.ufunc(function, limit.node, edge))
            found = evaluate(ctx, function, [found, limit])
    return deliver(ctx, found, out)


def common_dtype(parts: Sequence[Operand]) -> np.dtype:
    """`np.result_type`, with Python numbers weak."""
    return np.result_type(*(part.weak(0) if part.weak else part.dtype for part in parts))


@lowers(np.where)
def _where(ctx: Context, condition: Value, *choices: Value) -> Value:
    mask = operand(ctx, condition, ir.BOOL)
    if not choices:
        return nonzero(ctx, condition)
    parts = [operand(ctx, choice) for choice in choices]
    dtype = common_dtype(parts)
    parts = [Operand(operands.convert(ctx, p.node, dtype, p.extents), p.extents) for p in parts]
    nodes, extents = operands.broadcast(ctx, [mask, *parts])
    return ctx.new_array(ir.select(*nodes), extents)


@lowers(np.nonzero, np.ndarray.nonzero)
def nonzero(ctx: Context, a: Value) -> Value:
    mask = operand(ctx, a, ir.BOOL)
    if not mask.shape:
        ctx.throw(ValueError, "Calling nonzero on 0d arrays is not allowed.")
    return tuple(ctx.new_array(axis.node, axis.extents) for axis in indexing.nonzero(ctx, mask))
