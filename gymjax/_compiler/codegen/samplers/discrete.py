"""The samplers of integers, orders and counts, by name."""

from typing import Any

import numpy as np

from gymjax._compiler.codegen.samplers import rejection
from gymjax._compiler.codegen.samplers.units import (
    Maths,
    clip,
    standard_exponential,
    standard_normal,
)
from gymjax._compiler.ir.attributes import GEOMETRIC_RUN, MAX_SMALL_RATE, count_limit
from gymjax._core.stream import upper_product

# Up to this mean, a binomial draw is looked up in a table of probabilities.
_MAX_TABLE_MEAN = 10.0
# Up to this many keys, a permutation is their ranks, since comparing all pairs beats a sort.
MAX_RANKED = 64


def small_integer(xp: Maths, word: Any, low: Any, high: Any) -> Any:
    """`low + (word * count >> 32)`. Unlike a remainder, this vectorises."""
    count = (high - low + 1).astype(np.uint32)
    scaled = ((word >> 16) * count + ((word & 0xFFFF) * count >> 16)) >> 16
    return low + scaled.astype(low.dtype)


def integer(xp: Maths, first: Any, second: Any, low: Any, high: Any, third: Any = None) -> Any:
    """The same with 32 more random bits than the count has."""
    count = (high - low + 1).astype(np.uint64)
    bits = first.astype(np.uint64) << 32 | second.astype(np.uint64)
    scaled, lower = upper_product(bits, count), bits * count
    if third is not None:
        carry = lower + upper_product(third.astype(np.uint64) << 32, count) < lower
        scaled += carry.astype(np.uint64)
    # The count of all integers wraps to zero.
    return low + xp.where(count == 0, bits, scaled).astype(low.dtype)


def tagged_keys(xp: Maths, words: Any, flips: Any, used: Any, places: Any, count: int) -> Any:
    """Distinct keys whose order, or its inverse, is a random permutation. Padding comes last.

    Low bits hold the `places`. The `flips` of those bits decide fairly between keys that tie.
    """
    mask = np.uint32(2 ** count.bit_length() - 1)
    return xp.where(used, xp.minimum(words, ~mask - 1) & ~mask, ~mask) | ((places ^ flips) & mask)


def small_poisson(xp: Maths, unit: Any, rate: Any, size: int) -> Any:
    rate = xp.minimum(xp.stop_gradient(rate), MAX_SMALL_RATE)
    return xp.from_table(unit, size, lambda count, rate: rate / count, rate)


def _poisson_by_series(xp: Maths, unit: Any, rate: Any) -> Any:
    """The quantile as a series in a normal one (Giles, "Algorithm 955", 2016)."""
    normal, root, whole = standard_normal(xp, unit), xp.sqrt(rate), xp.floor(rate)
    square = normal * normal
    offset = root * normal + (1 / 3 + square / 6) - normal * (1 / 36 + square / 72) / root
    offset += (square * (7 / 810 + square / 270) - 8 / 405) / rate
    # Only integers hold every count.
    return whole.astype(int) + xp.floor(rate - whole + offset).astype(int)


def poisson(xp: Maths, unit: Any, rate: Any) -> Any:
    rate = xp.stop_gradient(rate)
    small = small_poisson(xp, unit, rate, count_limit(MAX_SMALL_RATE))
    return xp.where(rate <= MAX_SMALL_RATE, small, _poisson_by_series(xp, unit, rate))


def _binomial_by_table(xp: Maths, unit: Any, trials: Any, chance: Any) -> Any:
    def ratio(count: Any, trials: Any, odds: Any) -> Any:
        return xp.maximum(trials - count + 1, 0) * odds / count

    size, odds = count_limit(_MAX_TABLE_MEAN), chance / (1 - chance)
    return xp.from_table(unit, size, ratio, trials.astype(unit.dtype), odds)


def binomial(xp: Maths, key: Any, unit: Any, trials: Any, chance: Any, against: Any) -> Any:
    rarer = xp.stop_gradient(xp.minimum(chance, against))
    trials, rarer = xp.maximum(trials, 0), xp.where(rarer > 0, xp.minimum(rarer, 0.5), 0)
    few = trials.astype(rarer.dtype) * rarer < _MAX_TABLE_MEAN
    many = rejection.binomial(xp, key, xp.where(few, 1000, trials), xp.where(few, 0.5, rarer))
    count = clip(xp, xp.where(few, _binomial_by_table(xp, unit, trials, rarer), many), 0, trials)
    return xp.where(chance <= against, count, trials - count)


def geometric_runs(xp: Maths, unit: Any, chance: Any) -> Any:
    rate = -xp.log1p(-xp.stop_gradient(chance))
    return xp.floor(standard_exponential(xp, unit) / (rate * GEOMETRIC_RUN))


def geometric_rest(xp: Maths, unit: Any, chance: Any) -> Any:
    decay = xp.log1p(-xp.stop_gradient(chance))
    return xp.floor(xp.log1p(unit * xp.expm1(decay * GEOMETRIC_RUN)) / decay)
