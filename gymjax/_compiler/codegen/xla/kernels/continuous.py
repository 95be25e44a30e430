"""The samplers of real numbers, by name. Most invert a distribution function, so never loop."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from gymjax._compiler.codegen.xla.kernels import rejection
from gymjax._compiler.codegen.xla.kernels.units import (
    above_zero,
    centred,
    standard_exponential,
    standard_normal,
)


def normal(unit: Any, loc: Any, scale: Any) -> Any:
    return loc + scale * standard_normal(unit)


def exponential(unit: Any, scale: Any) -> Any:
    return scale * standard_exponential(unit)


def lognormal(unit: Any, mean: Any, sigma: Any) -> Any:
    return jnp.exp(normal(unit, mean, sigma))


def laplace(unit: Any, loc: Any, scale: Any) -> Any:
    signed = centred(unit)
    return loc - scale * jnp.sign(signed) * jnp.log1p(-jnp.abs(signed))


def logistic(unit: Any, loc: Any, scale: Any) -> Any:
    return loc + scale * 2 * jnp.arctanh(centred(unit))


def gumbel(unit: Any, loc: Any, scale: Any) -> Any:
    return loc - scale * jnp.log(standard_exponential(unit))


def cauchy(unit: Any) -> Any:
    signed = centred(unit)
    return jnp.sign(signed) / jnp.tan(np.pi / 2 * (1 - jnp.abs(signed)))


def rayleigh(unit: Any, scale: Any) -> Any:
    return scale * jnp.sqrt(2 * standard_exponential(unit))


def weibull(unit: Any, a: Any) -> Any:
    return jnp.where(a == 0, 0, standard_exponential(unit) ** (1 / a))


def pareto(unit: Any, a: Any) -> Any:
    return jnp.expm1(standard_exponential(unit) / a)


def power(unit: Any, a: Any) -> Any:
    return above_zero(unit) ** (1 / a)


def triangular(unit: Any, left: Any, mode: Any, right: Any) -> Any:
    width, unit = right - left, above_zero(unit)
    before, after = (mode - left) / width, (right - mode) / width
    rising = unit <= before
    distance = width * jnp.sqrt(jnp.where(rising, unit * before, (1 - unit) * after))
    return jnp.where(rising, left + distance, right - distance)


def truncated_normal(unit: Any, low: Any, high: Any) -> Any:
    mirrored = low > -high
    left, right = jnp.where(mirrored, -high, low), jnp.where(mirrored, -low, high)
    unit = above_zero(unit)
    # Over a length this short the logarithm of the density is a straight line.
    short = jnp.finfo(unit.dtype).eps ** (1 / 3)
    straight = (right - left < short) | (right * short < -1)
    value = jnp.where(
        straight,
        _under_a_tangent(unit, jnp.where(straight, left, -1), jnp.where(straight, right, 0)),
        _by_normal_quantile(unit, jnp.where(straight, -1, left), jnp.where(straight, 0, right)),
    )
    return jnp.clip(jnp.where(mirrored, -value, value), low, high)


def _under_a_tangent(unit: Any, left: Any, right: Any) -> Any:
    """A truncated exponential, with the slope that the normal density has at `right`."""
    rate, width = jnp.maximum(-right, 1e-6), right - jnp.maximum(left, right - 1)
    return right + jnp.log1p((1 - unit) * jnp.expm1(-rate * width)) / rate


def _by_normal_quantile(unit: Any, left: Any, right: Any) -> Any:
    # Logarithms of the left tail keep their precision however far out the interval lies.
    left, right = jnp.maximum(left, jnp.minimum(right, 0) - 40), jnp.minimum(right, 40)
    target = jnp.logaddexp(
        jnp.log1p(-unit) + special.log_ndtr(left), jnp.log(unit) + special.log_ndtr(right)
    )
    below_one = jnp.minimum(jnp.exp(target), 1 - jnp.finfo(unit.dtype).epsneg)
    far = jnp.minimum(target, -50)
    tail = -jnp.sqrt(-2 * far)
    for _ in range(3):
        tail += (special.log_ndtr(tail) - far) / tail
    return jnp.where(target < -50, tail, special.ndtri(jnp.maximum(below_one, 1e-22)))


def wald(unit: Any, other: Any, mean: Any, scale: Any) -> Any:
    spread = mean * standard_normal(unit) ** 2 / (2 * scale)
    ratio = 1 + spread + jnp.sqrt(spread) * jnp.sqrt(spread + 2)
    return jnp.where(other * (1 + ratio) <= ratio, mean / ratio, mean * ratio)


def gamma_factor(key: Any, shape: Any) -> Any:
    usable = (shape > 0) & (shape < np.inf)
    raised = jnp.where(shape < 1, shape + 1, shape)
    return jnp.where(usable, rejection.standard_gamma(key, jnp.where(usable, raised, 1)), shape)


def gamma_exponent(unit: Any, shape: Any) -> Any:
    least = 100 * jnp.finfo(shape.dtype).tiny
    return jnp.where(shape < 1, -standard_exponential(unit) / jnp.maximum(shape, least), 0)


def vonmises(key: Any, mu: Any, kappa: Any) -> Any:
    value = mu + rejection.vonmises_angle(key, kappa)
    return value - 2 * np.pi * jnp.round(value / (2 * np.pi))


def correlated_normal(unit: Any, root: Any) -> Any:
    return jnp.sum(standard_normal(unit)[..., None] * root, axis=-2)


def log_arrival_time(unit: Any, log_weight: Any) -> Any:
    time = jnp.log(standard_exponential(unit)) - log_weight
    return lax.stop_gradient(jnp.where(jnp.isnan(time), np.inf, time))
