"""Samplers of real numbers. Most are the inverse of a distribution function, so never loop."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special

from gymjax._compiler import ir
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
    value = ir.add(low, ir.multiply(ir.subtract(high, low), entropy.unit()))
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
    rising = unit * width <= mode - left
    distance = jnp.sqrt(
        width * jnp.where(rising, unit * (mode - left), (1 - unit) * (right - mode))
    )
    return jnp.where(rising, left + distance, right - distance)


def _truncated_normal(unit: Any, low: Any, high: Any) -> Any:
    # Logarithms of the left tail keep their precision however far out the interval lies.
    mirrored = low > -high
    left, right = jnp.where(mirrored, -high, low), jnp.where(mirrored, -low, high)
    unit = above_zero(unit)
    target = jnp.logaddexp(
        jnp.log1p(-unit) + special.log_ndtr(left), jnp.log(unit) + special.log_ndtr(right)
    )
    below_one = jnp.minimum(jnp.exp(target), 1 - jnp.finfo(unit.dtype).epsneg)
    far = jnp.minimum(target, -50)
    tail = -jnp.sqrt(-2 * far)
    for _ in range(3):
        tail += (special.log_ndtr(tail) - far) / tail
    value = jnp.where(target < -50, tail, special.ndtri(jnp.maximum(below_one, np.exp(-50.0))))
    return jnp.clip(jnp.where(mirrored, -value, value), low, high)


def _wald(unit: Any, other: Any, mean: Any, scale: Any) -> Any:
    spread = mean * standard_normal(unit) ** 2 / (2 * scale)
    ratio = 1 + spread + jnp.sqrt(spread * (spread + 2))
    return jnp.where(other * (1 + ratio) <= ratio, mean / ratio, mean * ratio)


def _log_gamma(key: Any, shape: Any) -> Any:
    usable = (shape > 0) & (shape < np.inf)
    drawn = jax.random.loggamma(key, jnp.where(usable, shape, 1), dtype=shape.dtype)
    return jnp.where(usable, drawn, jnp.log(shape))


def _gamma(key: Any, shape: Any, scale: Any) -> Any:
    return scale * jnp.exp(_log_gamma(key, shape))


def _beta(key: Any, a: Any, b: Any) -> Any:
    first, second = _log_gamma(key, jnp.stack([a, b]))
    return jax.nn.sigmoid(first - second)


def _vonmises(key: Any, mu: Any, kappa: Any) -> Any:
    """Rejection from a wrapped Cauchy (Best and Fisher, 1979), in terms that do not cancel."""
    usable = kappa < np.inf
    kappa = jax.lax.stop_gradient(jnp.clip(jnp.where(usable, kappa, 1), 1e-8, 1e15))
    root = jnp.hypot(1, 2 * kappa)
    # The envelope's parameter, less one.
    excess = (1 + 1 / (root + 2 * kappa)) / (2 * kappa)

    def attempt(carry: tuple) -> tuple:
        key, angle, waiting = carry
        key, own = jax.random.split(key)
        turn, test = jax.random.uniform(own, (2, *mu.shape), mu.dtype)
        half = np.pi / 2 * centred(turn)
        proposal = 2 * jnp.arctan(jnp.sqrt(excess / (excess + 2)) * jnp.tan(half))
        level = kappa * (excess + 2 * jnp.sin(proposal / 2) ** 2)
        rejected = test > level * jnp.exp(1 - level)
        return key, jnp.where(waiting, proposal, angle), waiting & rejected

    start = key, jnp.zeros_like(kappa), usable
    _, angle, _ = jax.lax.while_loop(lambda carry: carry[2].any(), attempt, start)
    value = mu + angle
    return value - 2 * np.pi * jnp.round(value / (2 * np.pi))


def _square_root(covariance: Any, numpy: Any) -> Any:
    """NumPy's factor, which also serves a matrix that is singular."""
    _, variances, axes = numpy.linalg.svd(covariance)
    return numpy.sqrt(variances)[:, None] * axes


def _correlated(unit: Any, root: Any) -> Any:
    return jnp.sum(standard_normal(unit)[..., None] * root, axis=-2)


def _multivariate_normal(entropy: Entropy, covariance: Node) -> Node:
    in_jax, in_numpy = (functools.partial(_square_root, numpy=each) for each in (jnp, np))
    root = ir.apply(in_jax, in_numpy, [covariance], FLOAT, covariance.shape)
    return ir.apply(_correlated, None, [entropy.unit(), root], FLOAT, entropy.shape)


def _inverted(kernel: Callable[..., Any], count: int, units: int = 1) -> Distribution:
    """`kernel` takes some floats of [0, 1), then `count` parameters."""

    def sample(entropy: Entropy, *parameters: Node) -> Node:
        args = [*(entropy.unit() for _ in range(units)), *parameters]
        return entropy.elementwise(kernel, args, FLOAT)

    return Distribution(sample, (FLOAT,) * count, FLOAT)


def _rejecting(kernel: Callable[..., Any], count: int) -> Distribution:
    """`kernel` takes a key, then `count` parameters."""
    return Distribution(
        lambda entropy, *parameters: entropy.keyed(kernel, parameters, FLOAT),
        (FLOAT,) * count,
        FLOAT,
    )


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
    "log_gamma": _rejecting(_log_gamma, 1),
    "gamma": _rejecting(_gamma, 2),
    "beta": _rejecting(_beta, 2),
    "vonmises": _rejecting(_vonmises, 2),
}
