"""Distributions of counts: Poisson, binomial and geometric."""

from gymjax._compiler import ir
from gymjax._compiler.ir import FLOAT, INT, Node
from gymjax._compiler.ir.attributes import GEOMETRIC_RUN, MAX_SMALL_RATE, count_limit
from gymjax._compiler.rules.ndarray import casting
from gymjax._compiler.rules.ndarray.shapes import anywhere
from gymjax._compiler.rules.random.entropy import (
    Distribution,
    Entropy,
)


def _if_it_fits(entropy: Entropy, count: Node, most: Node) -> Node:
    """`count`, which has wrapped around if the float `most` is too large for an integer."""
    too_large = anywhere(ir.unrepresentable(most))
    return entropy.ctx.limited(count, too_large, OverflowError, casting.NEEDS_X64)


def _poisson(entropy: Entropy, rate: Node) -> Node:
    args = [entropy.unit(), rate]
    if rate.is_const and 0 <= rate.attr.max() <= MAX_SMALL_RATE:
        return entropy.sample("small_poisson", args, INT, (0, count_limit(rate.attr.max()) - 1))
    count = ir.maximum(entropy.sample("poisson", args, INT), 0)
    return _if_it_fits(entropy, count, ir.multiply(rate, 1.001))


def _binomial_by_odds(entropy: Entropy, trials: Node, chance: Node, against: Node) -> Node:
    """`against` is `1 - chance`, with the digits that a chance near 1 has no room for."""
    most = max(trials.high, 0)
    if most > ir.SMALL:
        args = [entropy.unit(), trials, chance, against]
        return entropy.keyed("binomial", args, INT, (0, most))
    total = ir.const(0, INT)
    for trial in range(most):
        success = ir.and_(ir.less(trial, trials), ir.less(entropy.unit(), chance))
        total = ir.add(total, ir.cast(success, INT))
    return total


def _binomial(entropy: Entropy, trials: Node, chance: Node) -> Node:
    return _binomial_by_odds(entropy, trials, chance, ir.subtract(1, chance))


def _geometric(entropy: Entropy, chance: Node) -> Node:
    runs = entropy.elementwise("geometric_runs", [entropy.unit(), chance], FLOAT)
    rest = entropy.elementwise("geometric_rest", [entropy.unit(), chance], INT)
    failures = ir.add(
        ir.multiply(ir.cast(runs, INT), GEOMETRIC_RUN), ir.clamp(rest, 0, GEOMETRIC_RUN - 1)
    )
    trials = ir.maximum(ir.add(failures, 1), 1)
    return _if_it_fits(entropy, trials, ir.multiply(ir.add(runs, 1), GEOMETRIC_RUN))


DISTRIBUTIONS = {
    "poisson": Distribution(_poisson, (FLOAT,), INT),
    "binomial": Distribution(_binomial, (INT, FLOAT), INT),
    "binomial_by_odds": Distribution(_binomial_by_odds, (INT, FLOAT, FLOAT), INT),
    "geometric": Distribution(_geometric, (FLOAT,), INT),
}
