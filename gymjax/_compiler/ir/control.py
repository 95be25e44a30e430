"""Loops, and the results of effects."""

from collections.abc import Iterable, Sequence

from gymjax._compiler.ir import intervals, ops
from gymjax._compiler.ir.builder import declared, unshared
from gymjax._compiler.ir.node import BOOL, Loop, Node


def loop(starts: Sequence[Node], body: Loop) -> Node:
    node = unshared(ops.LOOP, starts, body, BOOL, ())
    for part in operands(node):
        node.loops |= part.loops & ~body.depth_bit
    # The other variables are only computed if something needs them.
    node.poison = starts[0].poison or body.updates[0].poison
    return node


def result(effect: Node, position: int = 0) -> Node:
    """The last value of a loop's variable, an output of a call, or what a draw gave."""
    if effect.op is ops.CALL:
        # A fallback may lie outside the bounds of the output.
        value, bounds = effect.attr.outputs[position], None
    else:
        value = effect.attr.variables[position] if effect.op is ops.LOOP else effect.args[1]
        bounds = intervals.hull([value])
    if value.is_const and effect.op is ops.DRAW:
        return value
    return declared(ops.RESULT, (effect,), value.dtype, value.shape, position, bounds)


def operands(node: Node) -> tuple[Node, ...]:
    """All that a node is computed from: for a loop, its starts and the ends of its body."""
    if node.op is ops.LOOP:
        return (*node.args, *node.attr.updates, *node.attr.effects)
    return node.args


def nested(nodes: Iterable[Node]) -> tuple[list[Node], dict[Node, list[Node]]]:
    """`nodes` in order of evaluation: those outside all loops, and the body of each loop."""
    bodies: dict[Node, list[Node]] = {}
    by_depth: dict[int, list[Node]] = {}
    for node in sorted(nodes, key=lambda node: node.serial):
        if node.op is ops.LOOP:
            bodies[node] = by_depth.pop(node.attr.depth_bit.bit_length(), [])
        by_depth.setdefault(node.loops.bit_length(), []).append(node)
    return by_depth.get(0, []), bodies
