"""Integers with more digits than a float has. Python compares and divides them without rounding."""

import math

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.ir import Node, ops
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.language import wide_integers
from gymjax._compiler.values.abstract import Scalar, Value, type_of

_EXACT = 2**53
# Without these bits, a float holds any integer of 64.
_LAST_BITS = 2**11 - 1


def is_long(ctx: Context, value: Value) -> bool:
    """Whether `value` is an integer that a float may not hold."""
    if type_of(value) is not int:
        return False
    low, high = wide_integers.bounds(ctx, value)
    return max(-low, high) > _EXACT


def is_short(value: Value) -> bool:
    """Whether `value` is a known float that no rounding of an integer can reach or pass."""
    return type(value) is float and not _EXACT <= abs(value) < math.inf


def as_float(ctx: Context, value: Value) -> Node:
    if type(value) is not Scalar:
        return ir.const(ctx.call_concrete(float, value))
    return ir.cast(wide_integers.widest_node(ctx, value), ir.FLOAT)


def _in_two_floats(ctx: Context, value: Value) -> tuple[Node, Node]:
    """The nearest float, and what is left."""
    if type(value) is int and value.bit_length() > 1000:
        ctx.refuse("This integer is too large to compare or divide in compiled code.")
    nearest = as_float(ctx, value)
    if type(value) is int:
        return nearest, ir.const(float(value - int(float(value))))
    if not is_long(ctx, value):
        return nearest, ir.const(0.0)
    node = wide_integers.widest_node(ctx, value)
    last = ir.ufunc(np.bitwise_and, node, _LAST_BITS)
    leading = ir.cast(ir.ufunc(np.bitwise_xor, node, last), ir.FLOAT)
    return nearest, ir.add(ir.subtract(leading, nearest), ir.cast(last, ir.FLOAT))


def compare(ctx: Context, function: np.ufunc, a: Value, b: Value) -> Node:
    (x, x_rest), (y, y_rest) = _in_two_floats(ctx, a), _in_two_floats(ctx, b)
    is_tie = ir.and_(ir.equal(x, y), ir.not_(ir.equal(x_rest, y_rest)))
    by_rest, by_nearest = ir.ufunc(function, x_rest, y_rest), ir.ufunc(function, x, y)
    return ir.select(is_tie, by_rest, by_nearest)


def divide(ctx: Context, a: Value, b: Value) -> Node:
    """The quotient of the nearest floats, corrected by the remainder that it leaves."""
    (x, x_rest), (y, y_rest) = _in_two_floats(ctx, a), _in_two_floats(ctx, b)
    quotient = ir.divide(x, y)
    if type(b) is int and b.bit_count() == 1:
        return quotient
    excess = ir.subtract(x_rest, ir.multiply(quotient, y_rest))
    remainder = ir.subtract(excess, ir.operation(ops.PRODUCT_ERROR, [quotient, y, x]))
    return ir.select(ir.equal(excess, 0), quotient, ir.add(quotient, ir.divide(remainder, y)))
