"""Nodes that do more than compute: checks, random words, records of draws, and loops."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gymjax._compiler.ir import intervals
from gymjax._compiler.ir.elementwise import SMALL, assume_range, elements, pack
from gymjax._compiler.ir.node import BOOL, INT32_RANGE, Node, Shape, full, make, source
from gymjax._core.failure import Failure

_WIDEST = (-(2**200), 2**200)


def effect(op: str, args: Sequence[Node], attr: Any) -> Node:
    """A `check`, `record` or `mark`, active where its first argument is true.

    These are never shared, because their order is the order of execution.
    """
    node = Node(op, tuple(args), attr, BOOL, ())
    node.runtime = True
    return node


def checked(value: Node, violated: Node, failure: Failure) -> Node:
    """`value`, with a check of one of our own limits that only counts if the value is used."""
    if (violated.is_const and not violated.attr) or violated.poison:
        return value
    return depending_on(value, effect("check", [violated], failure))


def depending_on(value: Node, check: Node) -> Node:
    if value.op == "pack" and value.size <= SMALL:
        items = [depending_on(item, check) for item in elements(value)]
        return pack(items, value.shape, value.dtype)
    node = Node("checked", (value, check), None, value.dtype, value.shape)
    node.low, node.high = value.low, value.high
    if node.dtype.kind in "iu" and node.low == node.high:
        # What is computed from a single possible value becomes a constant, without the check.
        node.low, node.high = (
            (node.low - 1, node.high) if node.low > 0 else (node.low, node.high + 1)
        )
    return node


def checked_length(length: Node, capacity: int, exceeded: Node, failure: Failure) -> Node:
    """`length`, which is at most `capacity` in every lane that does not fail."""
    within = (
        assume_range(length, 0, capacity)
        if length.low < capacity
        else full(length.shape, capacity, length.dtype)
    )
    return checked(within, exceeded, failure)


def overflows(
    function: np.ufunc, args: Sequence[Node], known: Sequence[intervals.Bounds] = ()
) -> Node:
    """Where a 64-bit integer operation leaves the range of the integers that JAX is using."""
    shape = np.broadcast_shapes(*(arg.shape for arg in args))
    bounds = known or [(arg.low, arg.high) for arg in args]
    low, high = intervals.unlimited(function.__name__, bounds) or _WIDEST
    floor = 0 if args[0].dtype.kind == "u" else INT32_RANGE[0]
    if floor <= low and high <= INT32_RANGE[1]:
        return full(shape, False, BOOL)
    if shape and np.prod(shape) <= SMALL:
        rows = zip(*(elements(arg, shape) for arg in args), strict=True)
        return pack([overflows(function, row) for row in rows], shape, BOOL)
    return source("overflows", tuple(args), BOOL, shape, function)


def unrepresentable(value: Node) -> Node:
    """Where a float or a uint32 lies outside the range of the signed integers JAX is using."""
    if value.dtype.kind in "biu" and INT32_RANGE[0] <= value.low <= value.high <= INT32_RANGE[1]:
        return full(value.shape, False, BOOL)
    if value.is_const and (np.abs(value.attr) < 2.0**31).all():
        return full(value.shape, False, BOOL)
    if value.op == "pack" and value.size <= SMALL:
        return pack([unrepresentable(item) for item in value.args], value.shape, BOOL)
    return source("unrepresentable", (value,), BOOL, value.shape, None)


def random(first_slot: int, tick: Node, dtype: np.dtype, shape: Shape) -> Node:
    """Random uint32 words, or floats in [0, 1). Each slot and tick gives independent ones."""
    size = int(np.prod(shape))
    if shape and 0 < size <= SMALL:
        return pack([random(first_slot + i, tick, dtype, ()) for i in range(size)], shape, dtype)
    return source("random", (tick,), dtype, shape, first_slot)


class Loop(NamedTuple):
    """A loop that maps `variables` to `updates` while its first variable is true.

    `trips` is the most iterations it can make, if known; with `counted` it makes exactly that many.
    Without a bound, reaching the iteration cap records `runaway`.
    """

    depth_bit: int
    variables: tuple[Node, ...]
    starts: tuple[Node, ...]
    updates: tuple[Node, ...]
    effects: tuple[Node, ...]
    trips: int | None
    counted: bool
    runaway: Failure


def loop(body: Loop) -> Node:
    node = Node("loop", (), body, BOOL, ())
    node.runtime = True
    for part in (*body.starts, *body.updates, *body.effects):
        node.loops |= part.loops & ~body.depth_bit
    node.poison = body.starts[0].poison or body.updates[0].poison
    return node


def loop_result(finished: Node, position: int) -> Node:
    """The last value of one variable of a loop."""
    last = finished.attr.variables[position]
    return make("result", (finished,), last.dtype, last.shape, position, intervals.hull([last]))


def live_nodes(roots: Iterable[Node], effects: frozenset[str]) -> set[Node]:
    """The nodes that `roots` need. Of effects among roots and in loops, those kinds count."""
    found: set[Node] = set()
    owners: dict[Node, tuple[Loop, int]] = {}
    work = [node for node in roots if _counts(node, effects)]
    while work:
        node = work.pop()
        if node in found:
            continue
        found.add(node)
        work += node.args
        if node.op == "loop":
            body: Loop = node.attr
            owners.update((item, (body, i)) for i, item in enumerate(body.variables))
            work.append(body.variables[0])
            work += [item for item in body.effects if _counts(item, effects)]
        elif node.op == "result":
            # Beneath the loop in the stack, so that its owner is known by then.
            work.insert(len(work) - 1, node.args[0].attr.variables[node.attr])
        elif node in owners:
            body, position = owners[node]
            work += (body.starts[position], body.updates[position])
    return found


def _counts(node: Node, effects: frozenset[str]) -> bool:
    if node.op == "loop":
        return any(_counts(inner, effects) for inner in node.attr.effects)
    return node.op in effects or node.op not in ("check", "record", "mark")


def params_of(nodes: Iterable[Node]) -> frozenset:
    """The keys of the params that feed `nodes`."""
    found = live_nodes(nodes, frozenset())
    return frozenset(node.attr[0] for node in found if node.op == "param")
