"""Samplers of counts: Poisson, binomial and geometric."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from gymjax._compiler import ir
from gymjax._compiler.codegen.xla.kernels import rejection
from gymjax._compiler.ir import FLOAT, INT, Node
from gymjax._compiler.rules.ndarray import casting
from gymjax._compiler.rules.ndarray.shapes import anywhere
from gymjax._compiler.rules.random.entropy import (
    Distribution,
    Entropy,
    standard_exponential,
    standard_normal,
)

# Up to this rate, a Poisson draw is looked up in a table of probabilities.
_MAX_TABLE_RATE = 64.0
# The same for the mean of a binomial draw.
_MAX_TABLE_MEAN = 10.0
# A geometric draw is whole runs of this many trials and a rest, so that every count can occur.
_RUN = 4096


def _table_size(rate: float) -> int:
    """Larger counts are less likely than one in 10**12."""
    return math.ceil(rate + 7 * math.sqrt(rate) + 11)


def _poisson_by_table(unit: Any, rate: Any, size: int) -> Any:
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


def _poisson_at_any_rate(unit: Any, rate: Any) -> Any:
    rate = lax.stop_gradient(rate)
    small = _poisson_by_table(unit, rate, _table_size(_MAX_TABLE_RATE))
    return jnp.where(rate <= _MAX_TABLE_RATE, small, _poisson_by_series(unit, rate))


def _if_it_fits(entropy: Entropy, count: Node, most: Node) -> Node:
    """`count`, which has wrapped around if the float `most` is too large for JAX's integers."""
    too_large = anywhere(ir.unrepresentable(most))
    return entropy.ctx.limited(count, too_large, OverflowError, casting.NEEDS_X64)


def _poisson(entropy: Entropy, rate: Node) -> Node:
    args, shape = [entropy.unit(), rate], entropy.shape
    if rate.is_const and 0 <= rate.attr.max() <= _MAX_TABLE_RATE:
        size = _table_size(rate.attr.max())
        return ir.apply(_poisson_by_table, None, args, INT, shape, (0, size - 1), size=size)
    count = ir.maximum(ir.apply(_poisson_at_any_rate, None, args, INT, shape), 0)
    return _if_it_fits(entropy, count, ir.multiply(rate, 1.001))


def _binomial_by_table(unit: Any, trials: Any, chance: Any) -> Any:
    trials, chance = trials.astype(unit.dtype)[..., None], chance[..., None]
    counts = np.arange(_table_size(_MAX_TABLE_MEAN), dtype=unit.dtype)
    ratios = jnp.maximum(trials - counts + 1, 0) * chance / ((1 - chance) * np.maximum(counts, 1))
    totals = jnp.cumsum(jnp.cumprod(jnp.where(counts == 0, 1, ratios), axis=-1), axis=-1)
    return jnp.sum(totals[..., :-1] <= unit[..., None] * totals[..., -1:], axis=-1)


def _binomial_of_many(key: Any, unit: Any, trials: Any, chance: Any, against: Any) -> Any:
    rarer = lax.stop_gradient(jnp.minimum(chance, against))
    trials, rarer = jnp.maximum(trials, 0), jnp.where(rarer > 0, jnp.minimum(rarer, 0.5), 0)
    few = trials.astype(rarer.dtype) * rarer < _MAX_TABLE_MEAN
    many = rejection.binomial(key, jnp.where(few, 1000, trials), jnp.where(few, 0.5, rarer))
    count = jnp.clip(jnp.where(few, _binomial_by_table(unit, trials, rarer), many), 0, trials)
    return jnp.where(chance <= against, count, trials - count)


def _binomial_by_odds(entropy: Entropy, trials: Node, chance: Node, against: Node) -> Node:
    """`against` is `1 - chance`, with the digits that a chance near 1 has no room for."""
    most = max(trials.high, 0)
    if most > ir.SMALL:
        args = [entropy.unit(), trials, chance, against]
        return entropy.keyed(_binomial_of_many, args, INT, (0, most))
    total = ir.const(0, INT)
    for trial in range(most):
        success = ir.and_(ir.less(trial, trials), ir.less(entropy.unit(), chance))
        total = ir.add(total, ir.cast(success, INT))
    return total


def _binomial(entropy: Entropy, trials: Node, chance: Node) -> Node:
    return _binomial_by_odds(entropy, trials, chance, ir.subtract(1, chance))


def _failed_runs(unit: Any, chance: Any) -> Any:
    rate = -jnp.log1p(-lax.stop_gradient(chance))
    return jnp.floor(standard_exponential(unit) / (rate * _RUN))


def _failures_in_last_run(unit: Any, chance: Any) -> Any:
    decay = jnp.log1p(-lax.stop_gradient(chance))
    return jnp.floor(jnp.log1p(unit * jnp.expm1(decay * _RUN)) / decay)


def _geometric(entropy: Entropy, chance: Node) -> Node:
    runs = entropy.elementwise(_failed_runs, [entropy.unit(), chance], FLOAT)
    rest = entropy.elementwise(_failures_in_last_run, [entropy.unit(), chance], INT)
    failures = ir.add(ir.multiply(ir.cast(runs, INT), _RUN), ir.clamp(rest, 0, _RUN - 1))
    trials = ir.maximum(ir.add(failures, 1), 1)
    return _if_it_fits(entropy, trials, ir.multiply(ir.add(runs, 1), _RUN))


DISTRIBUTIONS = {
    "poisson": Distribution(_poisson, (FLOAT,), INT),
    "binomial": Distribution(_binomial, (INT, FLOAT), INT),
    "binomial_by_odds": Distribution(_binomial_by_odds, (INT, FLOAT, FLOAT), INT),
    "geometric": Distribution(_geometric, (FLOAT,), INT),
}
