"""Integers that pass beyond 64 bits on their way to a mask or a modulus, as in hashes.

A product that may overflow has a check that only counts if its node is used. The product also
remembers its `Formula`, from which `x * y & mask` and `x * y % m` are computed without that node.
"""

import functools
import operator
from collections.abc import Sequence

import attrs
import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.ir import Node, intervals
from gymjax._compiler.ir.node import Bounds
from gymjax._compiler.rules.context import Context
from gymjax._compiler.values.abstract import Scalar, Value, is_huge, node_of, scalar

_UNSIGNED = np.dtype(np.uint64)
_GROWING = (np.multiply, np.left_shift, np.power)
# The low bits of their results only depend on the low bits of their operands.
_WRAPPING = (
    *(*_GROWING, np.add, np.subtract, np.negative),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert),
)
_LINEAR = {np.add: operator.add, np.subtract: operator.sub, np.negative: operator.neg}
_MAX_DEPTH = 32
_ANY = (-(2**256), 2**256)


@attrs.frozen(eq=False, slots=False)
class Formula:
    """`function(*operands)`, which lies within `bounds`. Without a function, the one operand."""

    function: np.ufunc | None
    operands: Sequence[Value]
    bounds: Bounds
    depth: int = 0

    @functools.cached_property
    def low_bits(self) -> Node:
        nodes = list(map(_low_bits, self.operands))
        return ir.ufunc(self.function, *nodes) if self.function else nodes[0]


def _formula(value: Value) -> Formula | None:
    return value.formula if type(value) is Scalar else None


def _is_wide(value: Value) -> bool:
    return is_huge(value) or _formula(value) is not None


def plain(value: Value) -> Value:
    """`value` without its formula."""
    return Scalar(value.node, value.type) if _formula(value) else value


def bounds(ctx: Context, value: Value) -> Bounds:
    if formula := _formula(value):
        return formula.bounds
    return (value, value) if type(value) is int else ctx.bounds(node_of(value))


def _low_bits(value: Value) -> Node:
    if formula := _formula(value):
        return formula.low_bits
    return (
        ir.const(value % 2**64, _UNSIGNED) if is_huge(value) else ir.cast(node_of(value), _UNSIGNED)
    )


def _is_unsigned(ctx: Context, value: Value) -> bool:
    low, high = bounds(ctx, value)
    return low >= 0 and high < 2**64


def _too_wide(ctx: Context) -> Node:
    hint = 'Keep it below 2**63 with a mask or a modulus, or pass backend="host".'
    return ctx.unknown(ctx.error("This integer may need more than 64 bits.", hint), ir.INT)


def signed_node(ctx: Context, value: Value) -> Node:
    """`node_of`, and poison for a known integer that is too wide."""
    return _too_wide(ctx) if is_huge(value) else node_of(value)


def widest_node(ctx: Context, value: Value) -> Node:
    """`node_of`, but unsigned for a Python integer that only fits without a sign."""
    is_unsigned = _formula(value) and value.type is int and _is_unsigned(ctx, value)
    return _low_bits(value) if is_unsigned else node_of(value)


def with_formula(ctx: Context, made: Value, function: np.ufunc, values: Sequence[Value]) -> Value:
    """`made`, the result of `function(*values)`, with its formula if it may be too wide."""
    if not (function in _GROWING or (function in _WRAPPING and any(map(_is_wide, values)))):
        return made
    if function is np.power and not (type(values[1]) is int and 0 <= values[1] <= 64):
        return made
    if function is np.left_shift:
        values = values[0], plain(values[1])
    depth = 1 + max(each.depth if each else 0 for each in map(_formula, values))
    limits = intervals.unlimited(function.__name__, [bounds(ctx, v) for v in values]) or _ANY
    fits = limits[0] >= -(2**63) and limits[1] < 2**63 and not any(map(_is_wide, values))
    if fits or type(made) is not Scalar or depth > _MAX_DEPTH or not _is_modest(limits):
        return made
    return Scalar(made.node, made.type, Formula(function, values, limits, depth))


def _is_modest(limits: Bounds) -> bool:
    """Repeated squaring would make bounds of millions of digits."""
    return max(each.bit_length() for each in limits) < 10_000


def as_numpy_wraps(value: Value) -> Value:
    """An `np.int64` that has wrapped around, as it does in NumPy, in place of failing."""
    is_wide = _formula(value) and value.type is np.int64
    return scalar(ir.cast(_low_bits(value), ir.INT), np.int64) if is_wide else value


def reduced(ctx: Context, function: np.ufunc, values: Sequence[Value]) -> Value | None:
    """`function` of two Python integers, if one is wide and the result need not be."""
    if len(values) != 2 or not any(map(_is_wide, values)):
        return None
    a, b = values
    if function is np.bitwise_and:
        a, b = (_known_if_large(ctx, each) for each in values)
        highs = [bounds(ctx, each)[1] for each in (a, b) if _is_unsigned(ctx, each)]
        return _unsigned(ctx, function, a, b, min(highs)) if highs else None
    b = _known_if_large(ctx, b) if function is np.remainder else b
    if type(b) is not int or b <= 0:
        return None
    if function is np.remainder and b.bit_count() == 1 and b <= 2**64:
        return _unsigned(ctx, np.bitwise_and, a, b - 1, b - 1)
    is_shrinking = function in (np.right_shift, np.floor_divide, np.remainder)
    if is_shrinking and _is_unsigned(ctx, a) and b < 2**64:
        limits = intervals.unlimited(function.__name__, [bounds(ctx, a), (b, b)]) or _ANY
        return _unsigned(ctx, function, a, b, limits[1])
    return _Residues(ctx, b).of(a) if function is np.remainder and not is_huge(b) else None


def _known_if_large(ctx: Context, value: Value) -> Value:
    """A mask or a modulus so large that products overflow is fixed, and is then no param."""
    if type(value) is not Scalar or value.node.runtime or _formula(value):
        return value
    return ctx.known(value) if int(ir.default_value(value.node)) >= 2**31 else value


def _unsigned(ctx: Context, function: np.ufunc, a: Value, b: Value, high: int) -> Value:
    node = ir.ufunc(function, _low_bits(a), _low_bits(b))
    if high < 2**63:
        return scalar(ir.assume_range(ir.cast(node, ir.INT), 0, high), int)
    return Scalar(_too_wide(ctx), int, Formula(None, [scalar(node)], (0, high)))


class _Residues:
    """Follows formulas modulo a known number."""

    def __init__(self, ctx: Context, modulus: int) -> None:
        self._ctx, self._modulus = ctx, modulus
        self.of = functools.cache(self._of)

    def _of(self, value: Value) -> Value:
        ctx, formula = self._ctx, _formula(value)
        if formula and not _is_unsigned(ctx, value):
            value = plain(self._congruent(formula, value))
        return ctx.call(operator.mod, value, self._modulus)

    def _congruent(self, formula: Formula, value: Value) -> Value:
        ctx, function, (a, *others) = self._ctx, formula.function, formula.operands
        if function in _LINEAR:
            return ctx.call(_LINEAR[function], *map(self.of, formula.operands))
        if function is np.power:
            return ctx.call(pow, self.of(a), others[0], self._modulus)
        if function is np.left_shift and type(others[0]) is int:
            return self._product(self.of(a), pow(2, others[0], self._modulus))
        return self._product(*map(self.of, formula.operands)) if function is np.multiply else value

    def _product(self, *factors: Value) -> Value:
        ctx = self._ctx
        small, large = sorted(factors, key=lambda each: bounds(ctx, each)[1])
        if bounds(ctx, small)[1] * bounds(ctx, large)[1] < 2**63:
            return ctx.call(operator.mul, small, large)
        return ctx.call(_product_by_doubling, small, large, self._modulus)


def _product_by_doubling(count: int, term: int, modulus: int) -> int:
    total = 0
    while count:
        total = (total + (term if count & 1 else 0)) % modulus
        count, term = count >> 1, (term + term) % modulus
    return total
