"""Samplers of real numbers. Most are the inverse of a distribution function, so never loop."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special

from gymjax._compiler import ir
from gymjax._compiler.codegen.xla.kernels import covariance, rejection
from gymjax._compiler.ir import FLOAT, Node
from gymjax._compiler.rules.random.entropy import (
    Distribution,
    Entropy,
    above_zero,
    centred,
    standard_exponential,
    standard_normal,
)

_SINGLE = np.dtype(np.float32)


def _single_unit(entropy: Entropy) -> Node:
    # Rounding a wider float could give 1.
    steps = ir.cast(ir.ufunc(np.right_shift, entropy.words(), 8), np.int32)
    return ir.multiply(ir.cast(steps, _SINGLE), 2.0**-24)


def _uniform(entropy: Entropy, low: Node, high: Node) -> Node:
    # The distance between two 32-bit floats may not be one. At run time, such bounds fail.
    width, scale = ir.subtract(high, low), ir.const(1.0)
    if not width.runtime:
        scale = ir.select(ir.less(1e38, ir.ufunc(np.absolute, width)), ir.const(0.5), scale)
    start, end = ir.multiply(low, scale), ir.multiply(high, scale)
    value = ir.divide(ir.add(start, ir.multiply(ir.subtract(end, start), entropy.unit())), scale)
    # In 32 bits the sum rounds up to `high` often enough to break `table[int(value)]`.
    return ir.select(ir.equal(value, high), low, value)


def _normal(unit: Any, loc: Any, scale: Any) -> Any:
    return loc + scale * standard_normal(unit)


def _exponential(unit: Any, scale: Any) -> Any:
    return scale * standard_exponential(unit)


def _lognormal(unit: Any, mean: Any, sigma: Any) -> Any:
    return jnp.exp(_normal(unit, mean, sigma))


def _laplace(unit: Any, loc: Any, scale: Any) -> Any:
    signed = centred(unit)
    return loc - scale * jnp.sign(signed) * jnp.log1p(-jnp.abs(signed))


def _logistic(unit: Any, loc: Any, scale: Any) -> Any:
    return loc + scale * 2 * jnp.arctanh(centred(unit))


def _gumbel(unit: Any, loc: Any, scale: Any) -> Any:
    return loc - scale * jnp.log(standard_exponential(unit))


def _cauchy(unit: Any) -> Any:
    signed = centred(unit)
    return jnp.sign(signed) / jnp.tan(np.pi / 2 * (1 - jnp.abs(signed)))


def _rayleigh(unit: Any, scale: Any) -> Any:
    return scale * jnp.sqrt(2 * standard_exponential(unit))


def _weibull(unit: Any, a: Any) -> Any:
    return jnp.where(a == 0, 0, standard_exponential(unit) ** (1 / a))


def _pareto(unit: Any, a: Any) -> Any:
    return jnp.expm1(standard_exponential(unit) / a)


def _power(unit: Any, a: Any) -> Any:
    return above_zero(unit) ** (1 / a)


def _triangular(unit: Any, left: Any, mode: Any, right: Any) -> Any:
    width, unit = right - left, above_zero(unit)
    before, after = (mode - left) / width, (right - mode) / width
    rising = unit <= before
    distance = width * jnp.sqrt(jnp.where(rising, unit * before, (1 - unit) * after))
    return jnp.where(rising, left + distance, right - distance)


def _truncated_normal(unit: Any, low: Any, high: Any) -> Any:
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


def _wald(unit: Any, other: Any, mean: Any, scale: Any) -> Any:
    spread = mean * standard_normal(unit) ** 2 / (2 * scale)
    ratio = 1 + spread + jnp.sqrt(spread) * jnp.sqrt(spread + 2)
    return jnp.where(other * (1 + ratio) <= ratio, mean / ratio, mean * ratio)


def _gamma_factor(key: Any, shape: Any) -> Any:
    usable = (shape > 0) & (shape < np.inf)
    raised = jnp.where(shape < 1, shape + 1, shape)
    return jnp.where(usable, rejection.standard_gamma(key, jnp.where(usable, raised, 1)), shape)


def _gamma_exponent(unit: Any, shape: Any) -> Any:
    least = 100 * jnp.finfo(shape.dtype).tiny
    return jnp.where(shape < 1, -standard_exponential(unit) / jnp.maximum(shape, least), 0)


def _gamma_parts(entropy: Entropy, shape: Node) -> tuple[Node, Node]:
    """A gamma draw as `factor * exp(exponent)`, which neither underflows nor loses digits."""
    factor = entropy.keyed(_gamma_factor, [shape], FLOAT)
    return factor, entropy.elementwise(_gamma_exponent, [entropy.unit(), shape], FLOAT)


def _log_gamma(entropy: Entropy, shape: Node) -> Node:
    factor, exponent = _gamma_parts(entropy, shape)
    return ir.add(ir.ufunc(np.log, factor), exponent)


def _gamma(entropy: Entropy, shape: Node, scale: Node) -> Node:
    factor, exponent = _gamma_parts(entropy, shape)
    return ir.multiply(ir.multiply(scale, factor), ir.ufunc(np.exp, exponent))


def _share(factor: Any, exponent: Any, other_factor: Any, other_exponent: Any) -> Any:
    return jax.nn.sigmoid(jnp.log(factor / other_factor) + (exponent - other_exponent))


def _beta(entropy: Entropy, a: Node, b: Node) -> Node:
    parts = [*_gamma_parts(entropy, a), *_gamma_parts(entropy, b)]
    return entropy.elementwise(_share, parts, FLOAT)


def _angle_around(key: Any, mu: Any, kappa: Any) -> Any:
    value = mu + rejection.vonmises_angle(key, kappa)
    return value - 2 * np.pi * jnp.round(value / (2 * np.pi))


def _vonmises(entropy: Entropy, mu: Node, kappa: Node) -> Node:
    return entropy.keyed(_angle_around, [mu, kappa], FLOAT)


def _correlated(unit: Any, root: Any) -> Any:
    return jnp.sum(standard_normal(unit)[..., None] * root, axis=-2)


def _multivariate_normal(entropy: Entropy, matrix: Node) -> Node:
    root = ir.apply(covariance.root, covariance.root_in_numpy, [matrix], FLOAT, matrix.shape)
    return ir.apply(_correlated, None, [entropy.unit(), root], FLOAT, entropy.shape)


def _inverted(kernel: Callable[..., Any], count: int, units: int = 1) -> Distribution:
    """`kernel` takes some floats of [0, 1), then `count` parameters."""

    def sample(entropy: Entropy, *parameters: Node) -> Node:
        args = [*(entropy.unit() for _ in range(units)), *parameters]
        return entropy.elementwise(kernel, args, FLOAT)

    return Distribution(sample, (FLOAT,) * count, FLOAT)


DISTRIBUTIONS = {
    "random": Distribution(Entropy.unit, (), FLOAT),
    "random_float32": Distribution(_single_unit, (), _SINGLE),
    "uniform": Distribution(_uniform, (FLOAT, FLOAT), FLOAT),
    "normal": _inverted(_normal, 2),
    "exponential": _inverted(_exponential, 1),
    "lognormal": _inverted(_lognormal, 2),
    "laplace": _inverted(_laplace, 2),
    "logistic": _inverted(_logistic, 2),
    "gumbel": _inverted(_gumbel, 2),
    "cauchy": _inverted(_cauchy, 0),
    "rayleigh": _inverted(_rayleigh, 1),
    "weibull": _inverted(_weibull, 1),
    "pareto": _inverted(_pareto, 1),
    "power": _inverted(_power, 1),
    "triangular": _inverted(_triangular, 3),
    "truncated_normal": _inverted(_truncated_normal, 2),
    "wald": _inverted(_wald, 2, units=2),
    "multivariate_normal": Distribution(
        _multivariate_normal, (FLOAT,), FLOAT, takes_whole_arrays=True
    ),
    "log_gamma": Distribution(_log_gamma, (FLOAT,), FLOAT),
    "gamma": Distribution(_gamma, (FLOAT, FLOAT), FLOAT),
    "beta": Distribution(_beta, (FLOAT, FLOAT), FLOAT),
    "vonmises": Distribution(_vonmises, (FLOAT, FLOAT), FLOAT),
}
