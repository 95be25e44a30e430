"""Samplers of counts: Poisson, binomial and geometric."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gymjax._compiler import ir
from gymjax._compiler.ir import FLOAT, INT, Node
from gymjax._compiler.rules import casting
from gymjax._compiler.rules.random.entropy import (
    Distribution,
    Entropy,
    standard_exponential,
    standard_normal,
)
from gymjax._compiler.rules.shapes import anywhere

# Up to this rate, a Poisson draw is looked up in a table of probabilities.
_MAX_TABLE_RATE = 64.0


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
    return whole + jnp.floor(rate - whole + offset)


def _poisson_at_any_rate(unit: Any, rate: Any) -> Any:
    rate = lax.stop_gradient(rate)
    small = _poisson_by_table(unit, rate, _table_size(_MAX_TABLE_RATE))
    return jnp.where(rate <= _MAX_TABLE_RATE, small, _poisson_by_series(unit, rate))


def _whole(entropy: Entropy, count: Node) -> Node:
    """A count that was worked out as a float, which may be too large for JAX's integers."""
    too_large = anywhere(ir.unrepresentable(count))
    return entropy.ctx.limited(ir.cast(count, INT), too_large, OverflowError, casting.NEEDS_X64)


def _poisson(entropy: Entropy, rate: Node) -> Node:
    args, shape = [entropy.unit(), rate], entropy.shape
    if rate.is_const and 0 <= rate.attr.max() <= _MAX_TABLE_RATE:
        size = _table_size(rate.attr.max())
        return ir.apply(_poisson_by_table, None, args, INT, shape, (0, size - 1), size=size)
    count = _whole(entropy, ir.apply(_poisson_at_any_rate, None, args, FLOAT, shape))
    return ir.maximum(count, 0)


def _binomial_by_rejection(key: Any, trials: Any, chance: Any) -> Any:
    chance = lax.stop_gradient(jnp.where((chance >= 0) & (chance <= 1), chance, 0))
    drawn = jax.random.binomial(key, jnp.maximum(trials, 0), chance, dtype=chance.dtype)
    return jnp.clip(drawn.astype(trials.dtype), 0, jnp.maximum(trials, 0))


def _binomial(entropy: Entropy, trials: Node, chance: Node) -> Node:
    most = max(trials.high, 0)
    if most > ir.SMALL:
        return entropy.keyed(_binomial_by_rejection, [trials, chance], INT, (0, most))
    total = ir.const(0, INT)
    for trial in range(most):
        success = ir.and_(ir.less(trial, trials), ir.less(entropy.unit(), chance))
        total = ir.add(total, ir.cast(success, INT))
    return total


def _trials_until_success(unit: Any, chance: Any) -> Any:
    return jnp.ceil(standard_exponential(unit) / -jnp.log1p(-lax.stop_gradient(chance)))


def _geometric(entropy: Entropy, chance: Node) -> Node:
    trials = entropy.elementwise(_trials_until_success, [entropy.unit(), chance], FLOAT)
    return ir.maximum(_whole(entropy, trials), 1)


DISTRIBUTIONS = {
    "poisson": Distribution(_poisson, (FLOAT,), INT),
    "binomial": Distribution(_binomial, (INT, FLOAT), INT),
    "geometric": Distribution(_geometric, (FLOAT,), INT),
}
