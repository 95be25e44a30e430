"""Distributions of integers: in a range, positions in a population, and counts."""

import math

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.heap.size_limits import MAX_ELEMENTS
from gymjax._compiler.ir import FLOAT, INT, Node
from gymjax._compiler.ir.attributes import GEOMETRIC_RUN, MAX_SMALL_RATE, count_limit
from gymjax._compiler.rules.ndarray import casting
from gymjax._compiler.rules.ndarray.shapes import anywhere
from gymjax._compiler.rules.random.entropy import Distribution, Entropy

# Up to this many values, one word makes them equally likely to one part in 2**24.
_ONE_WORD = 2**8
# Beyond this many weights, bisection beats comparing with each.
_MAX_COMPARED = 256
# For up to this many, picking the least key again and again beats a sort.
_MAX_PICKED = 4
# Up to this many keys can spare the bits for their positions, and one array sorts faster than two.
_MAX_TAGGED = 1023


def _limits(entropy: Entropy, node: Node) -> tuple[int, int]:
    return (node.low, node.high) if node.shape else entropy.ctx.bounds(node)


def _integers(entropy: Entropy, low: Node, high: Node) -> Node:
    """Both ends are included, so that 64 bits hold the arguments of `integers(2**63)`."""
    least, most = _limits(entropy, low)[0], _limits(entropy, high)[1]
    widest = most - least
    if not low.shape and not high.shape:
        widest = min(widest, ir.difference(high, low).high)
    if widest < _ONE_WORD:
        value = entropy.elementwise("small_integer", [entropy.words(), low, high], INT)
    else:
        args = [entropy.words(), entropy.words(), low, high]
        args += [entropy.words()] if widest > 2**32 else []
        value = entropy.elementwise("integer", args, INT)
    return ir.assume_range(value, least, max(most, least))


def _categorical(entropy: Entropy, weights: Node) -> Node:
    """The index of a weight. One that is zero is never drawn."""
    shape, count = entropy.shape, weights.size
    totals = ir.accumulate(np.add, weights, 0)
    if count > ir.SMALL:
        # A long sum is made in parts, whose rounding could leave a step at a zero weight.
        totals = ir.accumulate(np.maximum, ir.select(ir.less(0, weights), totals, 0), 0)
    target = ir.multiply(entropy.unit(), ir.element(totals, count - 1))
    if count > _MAX_COMPARED:
        index = ir.searchsorted(totals, target, "right")
    elif count > ir.SMALL:
        passed = ir.less_equal(totals, ir.reshape(target, (*shape, 1)))
        index = ir.reduce(np.add, ir.cast(passed, INT), (len(shape),))
    else:
        index = ir.const(0, INT)
        for total in ir.elements(totals)[:-1]:
            index = ir.add(index, ir.cast(ir.less_equal(total, target), INT))
    last = ir.reduce(np.maximum, ir.select(ir.less(0, weights), ir.iota(count), 0), (0,))
    return ir.minimum(index, last)


def _distinct(entropy: Entropy, population: Node) -> Node:
    """Different integers below `population`, in random order."""
    ctx, count = entropy.ctx, math.prod(entropy.shape)
    if count <= ir.SMALL:
        return ir.pack(_few_distinct(entropy, population, count), entropy.shape, INT)
    population = ctx.settled(population)
    capacity = max(ctx.bounds(population)[1], count)
    if capacity > MAX_ELEMENTS:
        ctx.refuse(
            f"More than {ir.SMALL} draws without replacement need a population whose size has a "
            f"known limit, of at most {MAX_ELEMENTS:,}."
        )
    used = ir.prefix_mask(population, capacity)
    if capacity > _MAX_TAGGED:
        # With a single word, some keys would tie.
        keys = [ir.select(used, entropy.words((capacity,)), 2**32 - 1) for _ in range(2)]
        order = ir.sort_order(keys)
    else:
        args = [entropy.words((capacity,)), entropy.words(()), used]
        order = Entropy(ctx, (capacity,)).sample("permutation", args, INT, (0, capacity - 1))
    return ir.reshape(ir.resize(order, 0, count), entropy.shape)


def _few_distinct(entropy: Entropy, population: Node, count: int) -> list[Node]:
    """Each is drawn as a rank among those that are left, then steps over the earlier ones."""
    one, zero = Entropy(entropy.ctx, ()), ir.const(0, INT)
    highs = [ir.maximum(ir.subtract(population, taken + 1), 0) for taken in range(count)]
    ranks = [_integers(one, zero, high) for high in highs]
    for earlier in reversed(range(count)):
        for later in range(earlier + 1, count):
            step = ir.cast(ir.less_equal(ranks[earlier], ranks[later]), INT)
            ranks[later] = ir.add(ranks[later], step)
    most = max(_limits(entropy, population)[1], count) - 1
    return [ir.assume_range(rank, 0, most) for rank in ranks]


def _weighted_distinct(entropy: Entropy, weights: Node) -> Node:
    """Exponential clocks ring in the order of successive draws without replacement."""
    clocks = Entropy(entropy.ctx, weights.shape)
    times = clocks.elementwise(
        "log_arrival_time", [clocks.unit(), ir.ufunc(np.log, weights)], FLOAT
    )
    count = math.prod(entropy.shape)
    if count > _MAX_PICKED:
        return ir.reshape(ir.resize(ir.sort_order([times]), 0, count), entropy.shape)
    picks = []
    for _ in range(count):
        picks.append(ir.arg_extreme(times, 0, largest=False))
        times = ir.select(ir.equal(ir.iota(weights.size), picks[-1]), np.inf, times)
    return ir.pack(picks, entropy.shape, INT)


def _if_it_fits(entropy: Entropy, count: Node, most: Node) -> Node:
    """`count`, which has wrapped around if the float `most` is too large for an integer."""
    too_large = anywhere(ir.unrepresentable(most))
    return entropy.ctx.limited(count, too_large, OverflowError, casting.TOO_WIDE)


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
    "integers": Distribution(_integers, (INT, INT), INT),
    "categorical": Distribution(_categorical, (FLOAT,), INT, takes_whole_arrays=True),
    "distinct": Distribution(_distinct, (INT,), INT),
    "weighted_distinct": Distribution(_weighted_distinct, (FLOAT,), INT, takes_whole_arrays=True),
    "poisson": Distribution(_poisson, (FLOAT,), INT),
    "binomial": Distribution(_binomial, (INT, FLOAT), INT),
    "binomial_by_odds": Distribution(_binomial_by_odds, (INT, FLOAT, FLOAT), INT),
    "geometric": Distribution(_geometric, (FLOAT,), INT),
}
