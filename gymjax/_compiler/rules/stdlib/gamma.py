"""`math.gamma` and `math.lgamma`. Python has its own Lanczos series, whose digits these follow."""

import math
from typing import Any

from gymjax._compiler import ir
from gymjax._compiler.ir import ops
from gymjax._compiler.ir.attributes import Special
from gymjax._compiler.rules.composite import composite
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.registry import intrinsic
from gymjax._compiler.values.abstract import Value, node_of, scalar

_G = 6.02468004077673
# From the constant term up.
_NUMERATOR = (
    *(23531376880.41076, 42919803642.6491, 35711959237.35567, 17921034426.03721),
    *(6039542586.352028, 1439720407.3117216, 248874557.86205417, 31426415.585400194),
    *(2876370.6289353725, 186056.26539522348, 8071.672002365816, 210.82427775157936),
    2.5066282746310002,
)
_DENOMINATOR = (
    *(0, 39916800, 120543840, 150917976, 105258076, 45995730, 13339535),
    *(2637558, 357423, 32670, 1925, 66, 1),
)
_FACTORIALS = tuple(float(math.factorial(n)) for n in range(23))
_TINY = 1e-20


@intrinsic
def _with_slopes(ctx: Context, value: Value, name: Special, x: Value) -> Value:
    """The series has special cases, such as the factorials, in which it would be flat."""
    twin = ir.operation(ops.SPECIAL, [ctx.mask_gradient(node_of(x), 0.5)], name)
    return scalar(ir.derived_as(node_of(value), twin), float)


def _series(x: float) -> float:
    above = below = 0.0
    if x < 5:
        for i in range(12, -1, -1):
            above, below = above * x + _NUMERATOR[i], below * x + _DENOMINATOR[i]
    else:
        for i in range(13):
            above, below = above / x + _NUMERATOR[i], below / x + _DENOMINATOR[i]
    return above / below


def _sin_pi(x: float) -> float:
    """`sin(pi * x)` for a positive `x`, with all its digits near the roots."""
    turn = math.fmod(x, 2.0)
    quarter = math.floor(2 * turn + 0.5)
    angle = math.pi * (turn - quarter / 2)
    size = math.cos(angle) if quarter % 2 else math.sin(angle)
    return -size if 2 <= quarter <= 3 else size


def _off_the_poles(x: Any) -> float:
    if x <= 0 and float(x).is_integer():
        raise ValueError("math domain error")
    return float(x)


def _checked(value: float, name: Special, x: float) -> float:
    if math.isinf(value) and math.isfinite(x):
        raise OverflowError("math range error")
    return _with_slopes(value, name, x)


def _unchecked_gamma(x: float) -> float:
    size = abs(x)
    if x.is_integer() and x <= len(_FACTORIALS):
        return _FACTORIALS[int(x) - 1]
    if size < _TINY:
        return 1 / x
    if not size <= 200:
        return -0.0 / _sin_pi(size) if x < 0 else x * math.inf
    y = size + (_G - 0.5)
    error = (y - size) - (_G - 0.5) if size > _G - 0.5 else (y - (_G - 0.5)) - size
    slip, series, growth = error * _G / y, _series(size), math.exp(y)
    # A large power is applied in two halves, since it may overflow although the result does not.
    power = math.pow(y, size - 0.5 if size < 140 else size / 2 - 0.25)
    again = 1.0 if size < 140 else power
    if x < 0:
        value = -math.pi / _sin_pi(size) / size * growth / series
        return (value - slip * value) / power / again
    value = series / growth
    return (value + slip * value) * power * again


@composite(math.gamma)
def _gamma(x: Any, /) -> float:
    if x == -math.inf:
        raise ValueError("math domain error")
    x = _off_the_poles(x)
    return _checked(_unchecked_gamma(x), "gamma", x)


def _unchecked_lgamma(x: float) -> float:
    size = abs(x)
    if not math.isfinite(x):
        return size
    if x.is_integer() and x <= 2:
        return 0.0
    if size < _TINY:
        return -math.log(size)
    value = math.log(_series(size)) - _G + (size - 0.5) * (math.log(size + _G - 0.5) - 1)
    if x > 0:
        return value
    return math.log(math.pi) - math.log(abs(_sin_pi(size))) - math.log(size) - value


@composite(math.lgamma)
def _lgamma(x: Any, /) -> float:
    x = _off_the_poles(x)
    return _checked(_unchecked_lgamma(x), "gammaln", x)
