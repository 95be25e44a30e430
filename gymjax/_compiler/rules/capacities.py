"""Sequences without a capacity, which only exist to prove that no output needs a container.

Such a one has a length without a bound, and a few rows that stand for all of its items. Whatever
is read from it depends on that length by way of a node that nothing can see through, so no result
becomes a constant by a capacity. The graph is only searched, and never run.
"""

import attrs

from gymjax._compiler import ir
from gymjax._compiler.ir import Node, Shape, ops
from gymjax._compiler.values import unify
from gymjax._compiler.values.trees import ENDLESS_FROM, NO_BOUND, Endless, PaddedSequence


def somewhere(padded: PaddedSequence, *causes: Node, shape: Shape = ()) -> Node:
    """Integers of which nothing is known, but that the length and `causes` decide them."""
    return ir.unpacked(ir.declared(ops.OPAQUE, (padded.length, *causes), ir.INT, shape))


def with_length(padded: PaddedSequence, length: Node) -> PaddedSequence:
    if length.high < ENDLESS_FROM:
        length = ir.assume_range(somewhere(padded, length), max(length.low, 0), NO_BOUND)
    if isinstance(padded.overflow, Endless):
        length = ir.checked(length, ir.less(padded.capacity, length), padded.overflow)
    return attrs.evolve(padded, length=length)


def rearranged(padded: PaddedSequence, length: Node, *causes: Node) -> PaddedSequence:
    """Any `length` of the items, in any order."""
    rows = unify.rows_at(padded.item, somewhere(padded, *causes, shape=(padded.capacity,)))
    return with_length(attrs.evolve(padded, item=rows), length)


def mixed(padded: PaddedSequence, other: PaddedSequence, length: Node) -> PaddedSequence:
    """Any `length` of the items of two padded sequences, of which the first is endless."""
    places = somewhere(padded, other.length, shape=(padded.capacity,))
    own, others = (unify.rows_at(each.item, places) for each in (padded, other))
    rows = unify.select(ir.less(places, 0), own, others, (padded.capacity,))
    return with_length(attrs.evolve(padded, item=rows), length)
