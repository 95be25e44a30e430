"""Arithmetic with twice a float's digits, for what Python rounds only once. It is interpreted.

A number is a pair of floats, of which the second is what the first has no room for.
"""

import math
from typing import Any

from gymjax._compiler import ir
from gymjax._compiler.ir import ops
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.registry import intrinsic
from gymjax._compiler.values.abstract import Value, node_of, scalar

Pair = tuple[float, float]


@intrinsic
def _product_error(ctx: Context, x: Value, y: Value, product: Value) -> Value:
    return scalar(ir.operation(ops.PRODUCT_ERROR, [node_of(v) for v in (x, y, product)]), float)


def sum_error(x: Any, y: Any, total: Any) -> Any:
    """What `total = x + y` has rounded away, for floats or arrays (Knuth)."""
    share = total - x
    return (x - (total - share)) + (y - share)


def exact_sum(x: float, y: float) -> Pair:
    return x + y, sum_error(x, y, x + y)


def add(a: Pair, b: Pair) -> Pair:
    total, error = exact_sum(a[0], b[0])
    return total, error + a[1] + b[1]


def exact_square(x: float) -> Pair:
    return x * x, _product_error(x, x, x * x)


def square(a: Pair) -> Pair:
    product, error = exact_square(a[0])
    return product, error + (2 * a[0] + a[1]) * a[1]


def divide(a: Pair, count: int) -> Pair:
    quotient = a[0] / count
    return exact_sum(quotient, (a[1] - _product_error(quotient, float(count), a[0])) / count)


def root(a: Pair) -> float:
    """The square root of a number that is not negative, with one step of Newton's method."""
    rough = math.sqrt(abs(a[0]))
    if not 0 < rough < math.inf:
        return rough
    return rough + (a[1] - _product_error(rough, rough, a[0])) / (2 * rough)


def scale_for(largest: float) -> float:
    """A power of two that keeps squares and their errors in range, also with `precision=32`."""
    if largest > 2.0**50:
        return 2.0**-600 if largest > 2.0**400 else 2.0**-70
    if largest < 2.0**-40:
        return 2.0**700 if largest < 2.0**-400 else 2.0**90
    return 1.0
