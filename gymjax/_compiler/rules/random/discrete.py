"""Distributions of integers in a range, and of positions in a population."""

import math

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.heap.size_limits import MAX_ELEMENTS
from gymjax._compiler.ir import FLOAT, INT, Node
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
    """Both ends are included, so that 32 bits hold the arguments of `integers(2**31)`."""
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


DISTRIBUTIONS = {
    "integers": Distribution(_integers, (INT, INT), INT),
    "categorical": Distribution(_categorical, (FLOAT,), INT, takes_whole_arrays=True),
    "distinct": Distribution(_distinct, (INT,), INT),
    "weighted_distinct": Distribution(_weighted_distinct, (FLOAT,), INT, takes_whole_arrays=True),
}
