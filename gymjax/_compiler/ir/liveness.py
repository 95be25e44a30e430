"""Which nodes a result needs, and in which loops. The others are dead code."""

from collections.abc import Iterable

from gymjax._compiler.ir import ops
from gymjax._compiler.ir.node import Node, Op


def live_nodes(roots: Iterable[Node], effects: frozenset[Op] = frozenset()) -> set[Node]:
    """The nodes that `roots` need. Of effects among roots and in loops, those kinds count."""
    found: set[Node] = set()
    # For each variable of a loop, its start and its update.
    sources: dict[Node, tuple[Node, Node]] = {}
    work = [node for node in roots if _counts(node, effects)]
    while work:
        node = work.pop()
        if node in found:
            continue
        found.add(node)
        if node.op is ops.LOOP:
            ends = zip(node.args, node.attr.updates, strict=True)
            sources.update(zip(node.attr.variables, ends, strict=True))
            work.append(node.attr.variables[0])
            work += [item for item in node.attr.effects if _counts(item, effects)]
        elif node.op is ops.RESULT and node.args[0].op is ops.LOOP:
            # The loop is taken first, so that the variable's sources are known.
            work += (node.args[0].attr.variables[node.attr], node.args[0])
        elif node.op is ops.RESULT and node.args[0].op is ops.DRAW and ops.DRAW not in effects:
            # Of a draw that does not count, only the value is needed.
            work.append(node.args[0].args[1])
        else:
            work += sources.get(node, node.args)
    return found


def _counts(node: Node, effects: frozenset[Op]) -> bool:
    if node.op is ops.LOOP:
        return any(_counts(inner, effects) for inner in node.attr.effects)
    return node.op in effects or not node.op.is_effect


def params_of(nodes: Iterable[Node]) -> frozenset[str]:
    """The keys of the params that feed `nodes`."""
    return frozenset(node.attr[0] for node in live_nodes(nodes) if node.op is ops.PARAM)


def nested(nodes: Iterable[Node]) -> tuple[list[Node], dict[Node, list[Node]]]:
    """`nodes` in order of evaluation: those outside all loops, and the body of each loop."""
    bodies: dict[Node, list[Node]] = {}
    by_depth: dict[int, list[Node]] = {}
    for node in sorted(nodes, key=lambda node: node.serial):
        if node.op is ops.LOOP:
            bodies[node] = by_depth.pop(node.attr.depth_bit.bit_length(), [])
        by_depth.setdefault(node.loops.bit_length(), []).append(node)
    return by_depth.get(0, []), bodies
