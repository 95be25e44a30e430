"""Samplers that propose a value until one is accepted.

The textbook tests of acceptance subtract large terms, which leaves nothing of a 32-bit float when a
parameter is large. Here those terms are cancelled by hand.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from gymjax._compiler.codegen.xla.kernels.units import above_zero, centred, standard_normal
from gymjax._compiler.codegen.xla.lanes import varying_with
from gymjax._core.stream import threefry

# Below this size, a series in `t` takes the place of `log1p(t)` less its leading terms.
_NEAR_ZERO = 0.1
# From this parameter on, a gamma or von Mises draw moves with it as a normal one would.
_NEARLY_NORMAL = 300.0


def _first_accepted(key: Any, propose: Callable[[Any, Any], tuple], *parameters: Any) -> Any:
    """`propose` takes two floats of [0, 1), and gives a value and whether it is rejected."""
    shape, dtype = parameters[0].shape, parameters[0].dtype
    places = np.arange(parameters[0].size, dtype=np.uint32).reshape(shape)

    def attempt(carry: tuple) -> tuple:
        block, value, waiting = carry
        words = threefry((key[0], key[1]), (block, places))
        units = [(word >> 8).astype(np.int32).astype(dtype) * 2.0**-24 for word in words]
        if dtype == np.float64:
            words = threefry((key[0], key[1]), (block + 1, places))
            units = [units[i] + (words[i] >> 3).astype(dtype) * 2.0**-53 for i in (0, 1)]
        proposal, rejected = propose(*units)
        return block + 2, jnp.where(waiting, proposal, value), waiting & rejected

    start = np.uint32(0), np.zeros(shape, dtype), np.ones(shape, bool)
    start = varying_with(start, (key, parameters))
    return lax.while_loop(lambda carry: carry[2].any(), attempt, start)[1]


def _with_slope(drawn: Any, parameter: Any, slope: Callable[[Any, Any], Any]) -> Any:
    """`drawn`, which moves with `parameter` so as to keep its quantile."""
    tied = jax.custom_jvp(lambda drawn, parameter: drawn)
    tied.defjvp(lambda values, steps: (tied(*values), slope(*values) * steps[1]))
    return tied(drawn, parameter)


def _series(t: Any, coefficient: Callable[[int], float], first: int) -> Any:
    """The sum of `coefficient(k) * (-t)**k` from `first` on, for `t` near zero."""
    total = 0.0
    for k in reversed(range(first, first + 2 * t.dtype.itemsize)):
        total = coefficient(k) - t * total
    return total * (-t) ** first


def standard_gamma(key: Any, shape: Any) -> Any:
    """For a finite `shape` of at least 1 (Marsaglia and Tsang, 2000)."""
    centre = lax.stop_gradient(shape) - 1 / 3

    def propose(unit: Any, test: Any) -> tuple:
        t = standard_normal(unit) / (3 * jnp.sqrt(centre))
        far = jnp.log1p(t) - t * (1 - t * (1 / 2 - t / 3))
        level = jnp.where(jnp.abs(t) < _NEAR_ZERO, _series(t, lambda k: -1 / k, 4), far)
        rejected = (t <= -1) | (jnp.log(above_zero(test)) > 3 * level * centre)
        return centre * (1 + t) ** 3, rejected

    return _with_slope(_first_accepted(key, propose, centre), shape, _gamma_slope)


def _gamma_slope(drawn: Any, shape: Any) -> Any:
    # The exact slope is a series that gets longer with the shape.
    large = shape > _NEARLY_NORMAL
    point = jnp.where(large, 1, shape), jnp.where(large, 1, drawn)
    exact = lax.random_gamma_grad(*point)  # pyright: ignore[reportCallIssue]
    return jnp.where(large, jnp.sqrt(drawn / (shape - 1 / 3)), exact)


def vonmises_angle(key: Any, kappa: Any) -> Any:
    """An angle around zero, from a wrapped Cauchy (Best and Fisher, 1979)."""
    kappa = jnp.clip(kappa, 1e-8, 1e30)
    fixed = lax.stop_gradient(kappa)
    # The envelope's parameter, less one.
    excess = (1 + 1 / (jnp.hypot(1, 2 * fixed) + 2 * fixed)) / (2 * fixed)

    def propose(turn: Any, test: Any) -> tuple:
        angle = 2 * jnp.arctan(jnp.sqrt(excess / (excess + 2)) * jnp.tan(np.pi / 2 * centred(turn)))
        level = fixed * (excess + 2 * jnp.sin(angle / 2) ** 2)
        return angle, test > level * jnp.exp(1 - level)

    return _with_slope(_first_accepted(key, propose, fixed), kappa, _vonmises_slope)


def _vonmises_slope(angle: Any, kappa: Any) -> Any:
    """The change of the distribution function over the density, integrated from zero."""
    points, weights = (each.astype(angle.dtype) for each in np.polynomial.legendre.leggauss(24))
    moderate = jnp.minimum(kappa, _NEARLY_NORMAL)
    cosines = jnp.cos(jnp.tensordot((points + 1) / 2, angle, 0))
    changes = cosines - (special.i1e(moderate) / special.i0e(moderate))[None]
    terms = changes * jnp.exp(moderate[None] * (cosines - jnp.cos(angle)[None]))
    exact = -angle / 2 * jnp.tensordot(weights, terms, 1, precision=lax.Precision.HIGHEST)
    return jnp.where(kappa > _NEARLY_NORMAL, -angle / (2 * kappa), exact)


def _factorial_growth(base: Any, step: Any) -> Any:
    """`lgamma(base + step) - lgamma(base) - step * log(base)`, by Stirling's series."""

    def correction(x: Any) -> Any:
        return (1 / 12 - (1 / 360 - 1 / 1260 / x / x) / x / x) / x

    t = step / base
    near = _series(t, lambda k: 1 / (k * (k - 1)), 2)
    main = jnp.where(jnp.abs(t) < _NEAR_ZERO, near, (1 + t) * jnp.log1p(t) - t)
    return base * main - jnp.log1p(t) / 2 + correction(base + step) - correction(base)


def binomial(key: Any, trials: Any, chance: Any) -> Any:
    """For a `chance` up to 1/2 and a mean of at least 10 (Hörmann's BTRS, 1993).

    It draws the distance from the mode, since a float may not hold the count itself.
    """
    count = trials.astype(chance.dtype)
    mode = jnp.floor((count + 1) * chance)
    shift, spread = count * chance - mode, jnp.sqrt(count * chance * (1 - chance))
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * chance
    tilt = jnp.log1p((shift + 2 * chance - 1) / ((mode + 1) * (1 - chance)))

    def propose(unit: Any, test: Any) -> tuple:
        signed = centred(unit) / 2
        margin = 0.5 - jnp.abs(signed)
        step = jnp.floor((2 * a / margin + b) * signed + shift + 0.5)
        height = above_zero(test) * (2.83 + 5.1 / b) * spread / (a / margin**2 + b)
        decay = _factorial_growth(mode + 1, step) + _factorial_growth(count - mode + 1, -step)
        outside = (step < -mode) | (step > count - mode)
        return step, outside | (jnp.log(height) > step * tilt - decay)

    step = _first_accepted(key, propose, count, chance)
    return mode.astype(trials.dtype) + step.astype(trials.dtype)
