"""`round` and `np.round`. Ties go to the even neighbour, but the two see different ties."""

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.ir import Node, ops
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.language import numbers
from gymjax._compiler.rules.ndarray import casting, operands, ufuncs
from gymjax._compiler.rules.registry import lowers
from gymjax._compiler.values.abstract import Value, node_of, number_type, scalar

# Powers of ten up to this one are exact floats.
_MOST_DIGITS = 22


def _rounded_integers(ctx: Context, node: Node, digits: int) -> Node:
    if digits >= 0:
        return node
    wide, unit = casting.convert(ctx, node, ir.INT), ir.const(10**-digits, ir.INT)
    below, rest = ir.floor_divide(wide, unit), ir.multiply(ir.remainder(wide, unit), 2)
    odd = ir.equal(ir.remainder(below, 2), 1)
    up = ir.or_(ir.less(unit, rest), ir.and_(ir.equal(rest, unit), odd))
    total = ufuncs.compute(ctx, np.multiply, [ir.add(below, ir.cast(up, ir.INT)), unit])
    return ir.cast(total, node.dtype)


def _scaled(node: Node, digits: int) -> Node:
    unit = 10.0 ** abs(digits)
    return ir.divide(node, unit) if digits < 0 else ir.multiply(node, unit)


def _nearest_decimal(node: Node, digits: int) -> Node:
    """Python rounds the exact value, so what only became a tie by scaling is not one."""
    scaled, unit = _scaled(node, digits), ir.const(10.0 ** abs(digits))
    below = ir.ufunc(np.floor, scaled)
    tie = ir.add(below, 0.5)
    terms = [node, unit, tie] if digits >= 0 else [tie, unit, node]
    excess = ir.operation(ops.PRODUCT_ERROR, terms)
    up = ir.less(0, excess) if digits >= 0 else ir.less(excess, 0)
    false_tie = ir.and_(ir.equal(ir.subtract(scaled, below), 0.5), ir.not_(ir.equal(excess, 0)))
    whole = ir.select(false_tie, ir.add(below, ir.cast(up, ir.FLOAT)), ir.ufunc(np.rint, scaled))
    rounded = _scaled(ir.ufunc(np.copysign, whole, node), -digits)
    return ir.select(ir.less(ir.ufunc(np.absolute, scaled), 2.0**53), rounded, node)


def _rounded(ctx: Context, node: Node, digits: int) -> Node:
    if node.dtype.kind != "f":
        return _rounded_integers(ctx, node, digits)
    return _scaled(ufuncs.compute(ctx, np.rint, [_scaled(node, digits)]), -digits)


def _digits(ctx: Context, value: Value) -> int:
    digits = ctx.known_int(value, "The number of digits")
    if not -18 <= digits <= _MOST_DIGITS:
        ctx.refuse(f"Rounding to {digits} digits is not compiled.")
    return digits


@lowers(round)
def _round(ctx: Context, number: Value, ndigits: Value = None) -> Value:
    number = operands.plain_number(ctx.split_union(number))
    kind = number_type(number)
    if kind is None or kind is np.bool_:
        ctx.refuse("`round` is only compiled for numbers.", "Use np.round for an array.")
    if ctx.split_union(ndigits) is None:
        return numbers.integer(ctx, number, np.rint)
    node, digits = node_of(number), _digits(ctx, ndigits)
    if kind is float:
        return scalar(_nearest_decimal(node, digits), float)
    if kind is bool:
        node, kind = ir.cast(node, ir.INT), int
    return scalar(_rounded(ctx, node, digits), kind)


@lowers(np.round, np.around, np.ndarray.round)
def _round_array(ctx: Context, a: Value, decimals: Value = 0) -> Value:
    found, digits = operands.operand(ctx, a), _digits(ctx, decimals)
    dtype = ctx.call_concrete(np.round, np.zeros(1, found.dtype), digits).dtype
    return operands.result(ctx, _rounded(ctx, ir.cast(found.node, dtype), digits), found.extents)
