"""Keeping a loop's large arrays as they are in the lanes that have left it.

A batched loop runs until its last lane is done. Selecting between each old and new array would
copy them all in every round, so where an array is only written to, the writes are switched off.
"""

from collections.abc import Sequence

from gymjax._compiler import ir
from gymjax._compiler.ir import Node, ops

# For each node, the position of the argument that it passes on in an idle lane.
Gates = dict[Node, int]


def find_gates(loop: ir.Loop, carried: Sequence[int]) -> tuple[Gates, set[int]]:
    """The nodes to switch off, and the variables that then need no select."""
    gates: Gates = {}
    kept = set()
    for position in carried:
        variable = loop.variables[position]
        path = _path(loop.updates[position], variable, gates) if variable.shape else None
        if path is not None:
            gates |= path
            kept.add(position)
    return gates, kept


def _path(update: Node, variable: Node, taken: Gates) -> Gates | None:
    """Gates that make `update` equal `variable`, and that agree with those already `taken`."""
    work: list[tuple[Node, Gates]] = [(update, {})]
    seen = set()
    while work:
        node, gates = work.pop()
        if node is variable:
            return gates
        if node in seen or node.size != variable.size or not node.loops & variable.loops:
            continue
        seen.add(node)
        if node.op in (ops.ASSUME_RANGE, ops.CHECKED, ops.RESHAPE):
            work.append((node.args[0], gates))
        elif node.op is ops.PUT and not node.args[1].is_const:
            work.append((node.args[0], gates | {node: 0}))
        elif node.op is ops.SELECT:
            arms = [taken[node]] if node in taken else [1, 2]
            work += [(node.args[arm], gates | {node: arm}) for arm in arms]
        elif (
            node.op is ops.RESULT and node.args[0].op is ops.LOOP and not node.args[0].attr.counted
        ):
            work.append((node.args[0].args[node.attr], gates | {node.args[0]: 0}))
    return None
