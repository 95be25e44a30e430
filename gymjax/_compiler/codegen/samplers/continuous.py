"""The samplers of real numbers, by name. Most invert a distribution function, so never loop."""

from typing import Any

import numpy as np

from gymjax._compiler.codegen.samplers import rejection
from gymjax._compiler.codegen.samplers.units import (
    Maths,
    above_zero,
    centred,
    clip,
    standard_exponential,
    standard_normal,
    step_below_one,
)


def normal(xp: Maths, unit: Any, loc: Any, scale: Any) -> Any:
    return loc + scale * standard_normal(xp, unit)


def exponential(xp: Maths, unit: Any, scale: Any) -> Any:
    return scale * standard_exponential(xp, unit)


def lognormal(xp: Maths, unit: Any, mean: Any, sigma: Any) -> Any:
    return xp.exp(normal(xp, unit, mean, sigma))


def laplace(xp: Maths, unit: Any, loc: Any, scale: Any) -> Any:
    signed = centred(unit)
    return loc - scale * xp.sign(signed) * xp.log1p(-xp.absolute(signed))


def logistic(xp: Maths, unit: Any, loc: Any, scale: Any) -> Any:
    return loc + scale * 2 * xp.arctanh(centred(unit))


def gumbel(xp: Maths, unit: Any, loc: Any, scale: Any) -> Any:
    return loc - scale * xp.log(standard_exponential(xp, unit))


def cauchy(xp: Maths, unit: Any) -> Any:
    signed = centred(unit)
    return xp.sign(signed) / xp.tan(np.pi / 2 * (1 - xp.absolute(signed)))


def rayleigh(xp: Maths, unit: Any, scale: Any) -> Any:
    return scale * xp.sqrt(2 * standard_exponential(xp, unit))


def weibull(xp: Maths, unit: Any, a: Any) -> Any:
    return xp.where(a == 0, 0, standard_exponential(xp, unit) ** (1 / a))


def pareto(xp: Maths, unit: Any, a: Any) -> Any:
    return xp.expm1(standard_exponential(xp, unit) / a)


def power(xp: Maths, unit: Any, a: Any) -> Any:
    return above_zero(xp, unit) ** (1 / a)


def triangular(xp: Maths, unit: Any, left: Any, mode: Any, right: Any) -> Any:
    width, unit = right - left, above_zero(xp, unit)
    before, after = (mode - left) / width, (right - mode) / width
    rising = unit <= before
    distance = width * xp.sqrt(xp.where(rising, unit * before, (1 - unit) * after))
    return xp.where(rising, left + distance, right - distance)


def truncated_normal(xp: Maths, unit: Any, low: Any, high: Any) -> Any:
    mirrored = low > -high
    left, right = xp.where(mirrored, -high, low), xp.where(mirrored, -low, high)
    unit = above_zero(xp, unit)
    # Over a length this short the logarithm of the density is a straight line.
    short = float(np.finfo(unit.dtype).eps) ** (1 / 3)
    straight = (right - left < short) | (right * short < -1)
    value = xp.where(
        straight,
        _under_a_tangent(xp, unit, xp.where(straight, left, -1), xp.where(straight, right, 0)),
        _by_normal_quantile(xp, unit, xp.where(straight, -1, left), xp.where(straight, 0, right)),
    )
    return clip(xp, xp.where(mirrored, -value, value), low, high)


def _under_a_tangent(xp: Maths, unit: Any, left: Any, right: Any) -> Any:
    """A truncated exponential, with the slope that the normal density has at `right`."""
    rate, width = xp.maximum(-right, 1e-6), right - xp.maximum(left, right - 1)
    return right + xp.log1p((1 - unit) * xp.expm1(-rate * width)) / rate


def _by_normal_quantile(xp: Maths, unit: Any, left: Any, right: Any) -> Any:
    # Logarithms of the left tail keep their precision however far out the interval lies.
    left, right = xp.maximum(left, xp.minimum(right, 0) - 40), xp.minimum(right, 40)
    target = xp.logaddexp(
        xp.log1p(-unit) + xp.special("log_ndtr", left), xp.log(unit) + xp.special("log_ndtr", right)
    )
    below_one = xp.minimum(xp.exp(target), 1 - step_below_one(unit))
    far = xp.minimum(target, -50)
    tail = -xp.sqrt(-2 * far)
    for _ in range(3):
        tail += (xp.special("log_ndtr", tail) - far) / tail
    return xp.where(target < -50, tail, xp.special("ndtri", xp.maximum(below_one, 1e-22)))


def wald(xp: Maths, unit: Any, other: Any, mean: Any, scale: Any) -> Any:
    spread = mean * standard_normal(xp, unit) ** 2 / (2 * scale)
    ratio = 1 + spread + xp.sqrt(spread) * xp.sqrt(spread + 2)
    return xp.where(other * (1 + ratio) <= ratio, mean / ratio, mean * ratio)


def gamma_factor(xp: Maths, key: Any, shape: Any) -> Any:
    usable = (shape > 0) & (shape < np.inf)
    raised = xp.where(shape < 1, shape + 1, shape)
    return xp.where(usable, rejection.standard_gamma(xp, key, xp.where(usable, raised, 1)), shape)


def gamma_exponent(xp: Maths, unit: Any, shape: Any) -> Any:
    least = 100 * float(np.finfo(shape.dtype).tiny)
    return xp.where(shape < 1, -standard_exponential(xp, unit) / xp.maximum(shape, least), 0)


def vonmises(xp: Maths, key: Any, mu: Any, kappa: Any) -> Any:
    value = mu + rejection.vonmises_angle(xp, key, kappa)
    return value - 2 * np.pi * xp.rint(value / (2 * np.pi))


def log_arrival_time(xp: Maths, unit: Any, log_weight: Any) -> Any:
    time = xp.log(standard_exponential(xp, unit)) - log_weight
    return xp.stop_gradient(xp.where(xp.isnan(time), np.inf, time))
