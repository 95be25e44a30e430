"""Samplers that propose a value until one is accepted.

The textbook tests of acceptance subtract large terms, which leaves nothing of a 32-bit float when a
parameter is large. Here those terms are cancelled by hand.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gymjax._compiler.codegen.samplers.units import (
    Maths,
    above_zero,
    centred,
    clip,
    standard_normal,
)

# Below this size, a series in `t` takes the place of `log1p(t)` less its leading terms.
_NEAR_ZERO = 0.1


def _series(t: Any, coefficient: Callable[[int], float], first: int) -> Any:
    """The sum of `coefficient(k) * (-t)**k` from `first` on, for `t` near zero."""
    total = 0.0
    for k in reversed(range(first, first + 2 * t.dtype.itemsize)):
        total = coefficient(k) - t * total
    return total * (-t) ** first


def standard_gamma(xp: Maths, key: Any, shape: Any) -> Any:
    """For a finite `shape` of at least 1 (Marsaglia and Tsang, 2000)."""
    centre = xp.stop_gradient(shape) - 1 / 3

    def propose(unit: Any, test: Any) -> tuple:
        t = standard_normal(xp, unit) / (3 * xp.sqrt(centre))
        far = xp.log1p(t) - t * (1 - t * (1 / 2 - t / 3))
        level = xp.where(xp.absolute(t) < _NEAR_ZERO, _series(t, lambda k: -1 / k, 4), far)
        rejected = (t <= -1) | (xp.log(above_zero(xp, test)) > 3 * level * centre)
        return centre * (1 + t) ** 3, rejected

    return xp.with_slope(xp.first_accepted(key, propose, centre), shape, "gamma")


def vonmises_angle(xp: Maths, key: Any, kappa: Any) -> Any:
    """An angle around zero, from a wrapped Cauchy (Best and Fisher, 1979)."""
    kappa = clip(xp, kappa, 1e-8, 1e30)
    fixed = xp.stop_gradient(kappa)
    # The envelope's parameter, less one.
    excess = (1 + 1 / (xp.hypot(1, 2 * fixed) + 2 * fixed)) / (2 * fixed)

    def propose(turn: Any, test: Any) -> tuple:
        angle = 2 * xp.arctan(xp.sqrt(excess / (excess + 2)) * xp.tan(np.pi / 2 * centred(turn)))
        level = fixed * (excess + 2 * xp.sin(angle / 2) ** 2)
        return angle, test > level * xp.exp(1 - level)

    return xp.with_slope(xp.first_accepted(key, propose, fixed), kappa, "vonmises")


def _factorial_growth(xp: Maths, base: Any, step: Any) -> Any:
    """`lgamma(base + step) - lgamma(base) - step * log(base)`, by Stirling's series."""

    def correction(x: Any) -> Any:
        return (1 / 12 - (1 / 360 - 1 / 1260 / x / x) / x / x) / x

    t = step / base
    near = _series(t, lambda k: 1 / (k * (k - 1)), 2)
    main = xp.where(xp.absolute(t) < _NEAR_ZERO, near, (1 + t) * xp.log1p(t) - t)
    return base * main - xp.log1p(t) / 2 + correction(base + step) - correction(base)


def binomial(xp: Maths, key: Any, trials: Any, chance: Any) -> Any:
    """For a `chance` up to 1/2 and a mean of at least 10 (Hörmann's BTRS, 1993).

    It draws the distance from the mode, since a float may not hold the count itself.
    """
    count = trials.astype(chance.dtype)
    mode = xp.floor((count + 1) * chance)
    shift, spread = count * chance - mode, xp.sqrt(count * chance * (1 - chance))
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * chance
    tilt = xp.log1p((shift + 2 * chance - 1) / ((mode + 1) * (1 - chance)))

    def propose(unit: Any, test: Any) -> tuple:
        signed = centred(unit) / 2
        margin = 0.5 - xp.absolute(signed)
        step = xp.floor((2 * a / margin + b) * signed + shift + 0.5)
        height = above_zero(xp, test) * (2.83 + 5.1 / b) * spread / (a / margin**2 + b)
        decay = _factorial_growth(xp, mode + 1, step) + _factorial_growth(
            xp, count - mode + 1, -step
        )
        outside = (step < -mode) | (step > count - mode)
        return step, outside | (xp.log(height) > step * tilt - decay)

    step = xp.first_accepted(key, propose, count)
    return mode.astype(trials.dtype) + step.astype(trials.dtype)
