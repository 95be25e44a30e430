"""The samplers of integers, orders and counts, by name."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from gymjax._compiler.codegen.xla.kernels import rejection
from gymjax._compiler.codegen.xla.kernels.units import standard_exponential, standard_normal
from gymjax._compiler.ir.attributes import GEOMETRIC_RUN, MAX_SMALL_RATE, count_limit
from gymjax._core.stream import upper_product

# Up to this mean, a binomial draw is looked up in a table of probabilities.
_MAX_TABLE_MEAN = 10.0
# XLA sorts so slowly on a CPU that comparing all pairs is quicker for this many keys.
_MAX_RANKED = 64


def small_integer(word: Any, low: Any, high: Any) -> Any:
    """`low + (word * count >> 32)`. Unlike a remainder, this vectorises."""
    count = (high - low + 1).astype(np.uint32)
    scaled = ((word >> 16) * count + ((word & 0xFFFF) * count >> 16)) >> 16
    return low + scaled.astype(low.dtype)


def integer(first: Any, second: Any, low: Any, high: Any, third: Any = 0) -> Any:
    """The same with 32 more random bits than the integers have."""
    unsigned = np.dtype(f"u{low.dtype.itemsize}")
    count = lax.bitcast_convert_type(high - low + 1, unsigned)
    if unsigned == np.uint64:
        first = first.astype(unsigned) << 32 | second.astype(unsigned)
        second = jnp.asarray(third, unsigned) << 32
    lower = first * count
    scaled = upper_product(first, count) + (lower + upper_product(second, count) < lower)
    # The count of all integers wraps to zero.
    return low + lax.bitcast_convert_type(jnp.where(count == 0, first, scaled), low.dtype)


def permutation(keys: Any, flips: Any, used: Any) -> Any:
    """The order of random keys or its inverse, which is as random. Padding comes last.

    Low bits hold positions. The `flips` of those bits decide fairly between keys that tie.
    """
    mask = np.uint32(2 ** keys.size.bit_length() - 1)
    tags = (np.arange(keys.size, dtype=np.uint32) ^ flips) & mask
    keys = jnp.where(used, jnp.minimum(keys, ~mask - 1) & ~mask, ~mask) | tags
    if keys.size > _MAX_RANKED:
        return (jnp.sort(keys, stable=False) ^ flips) & mask
    return sum((keys[i] < keys).astype(np.int32) for i in range(keys.size))


def small_poisson(unit: Any, rate: Any, size: int) -> Any:
    rate = jnp.maximum(lax.stop_gradient(rate), jnp.finfo(rate.dtype).tiny)[..., None]
    counts = np.arange(size, dtype=unit.dtype)
    log_factorials = np.array([math.lgamma(k + 1) for k in range(size)], unit.dtype)
    totals = jnp.cumsum(jnp.exp(counts * jnp.log(rate) - rate - log_factorials), axis=-1)
    return jnp.sum(totals[..., :-1] <= unit[..., None] * totals[..., -1:], axis=-1)


def _poisson_by_series(unit: Any, rate: Any) -> Any:
    """The quantile as a series in a normal one (Giles, "Algorithm 955", 2016)."""
    normal, root, whole = standard_normal(unit), jnp.sqrt(rate), jnp.floor(rate)
    square = normal * normal
    offset = root * normal + (1 / 3 + square / 6) - normal * (1 / 36 + square / 72) / root
    offset += (square * (7 / 810 + square / 270) - 8 / 405) / rate
    # Only integers hold every count.
    return whole.astype(int) + jnp.floor(rate - whole + offset).astype(int)


def poisson(unit: Any, rate: Any) -> Any:
    rate = lax.stop_gradient(rate)
    small = small_poisson(unit, rate, count_limit(MAX_SMALL_RATE))
    return jnp.where(rate <= MAX_SMALL_RATE, small, _poisson_by_series(unit, rate))


def _binomial_by_table(unit: Any, trials: Any, chance: Any) -> Any:
    trials, chance = trials.astype(unit.dtype)[..., None], chance[..., None]
    counts = np.arange(count_limit(_MAX_TABLE_MEAN), dtype=unit.dtype)
    ratios = jnp.maximum(trials - counts + 1, 0) * chance / ((1 - chance) * np.maximum(counts, 1))
    totals = jnp.cumsum(jnp.cumprod(jnp.where(counts == 0, 1, ratios), axis=-1), axis=-1)
    return jnp.sum(totals[..., :-1] <= unit[..., None] * totals[..., -1:], axis=-1)


def binomial(key: Any, unit: Any, trials: Any, chance: Any, against: Any) -> Any:
    rarer = lax.stop_gradient(jnp.minimum(chance, against))
    trials, rarer = jnp.maximum(trials, 0), jnp.where(rarer > 0, jnp.minimum(rarer, 0.5), 0)
    few = trials.astype(rarer.dtype) * rarer < _MAX_TABLE_MEAN
    many = rejection.binomial(key, jnp.where(few, 1000, trials), jnp.where(few, 0.5, rarer))
    count = jnp.clip(jnp.where(few, _binomial_by_table(unit, trials, rarer), many), 0, trials)
    return jnp.where(chance <= against, count, trials - count)


def geometric_runs(unit: Any, chance: Any) -> Any:
    rate = -jnp.log1p(-lax.stop_gradient(chance))
    return jnp.floor(standard_exponential(unit) / (rate * GEOMETRIC_RUN))


def geometric_rest(unit: Any, chance: Any) -> Any:
    decay = jnp.log1p(-lax.stop_gradient(chance))
    return jnp.floor(jnp.log1p(unit * jnp.expm1(decay * GEOMETRIC_RUN)) / decay)
