"""Which state variables are running totals, such as a clock or a balance."""

from collections.abc import Iterable

import numpy as np

from gymjax._check.differential.recorded import Recorded
from gymjax._compiler import ir
from gymjax._compiler.driver.state_inference import STEP
from gymjax._compiler.ir import Node, ops
from gymjax._objects.walk import reachable

# For each operation, the arguments whose value can carry on into its result.
_CARRIED = {
    **dict.fromkeys(("add", "minimum", "maximum"), slice(None)),
    **dict.fromkeys(("subtract", "remainder", "fmod", "take", "element"), slice(1)),
    **dict.fromkeys(("cast", "lossless_cast", "reshape"), slice(1)),
    "select": slice(1, None),
}


def running_totals(precise: Recorded, num_steps: int) -> list[int]:
    """The positions of the variables that `step` adds to, and that 32 bits may not keep up with.

    Those that feed their own increments, as a pendulum's angle does, are left out: they can be
    chaotic, and then no precision is enough.
    """
    graph = precise.program.graphs[STEP]
    increments = {
        variable: found
        for variable, after in zip(graph.before, graph.after, strict=True)
        if (found := _increments(variable, after))
    }
    floats = {variable for variable in increments if variable.dtype == ir.FLOAT}
    feeds = {each: floats & set(reachable(increments[each], _float_inputs)) for each in floats}
    fed_back = {each for each in floats if each in reachable(feeds[each], feeds.__getitem__)}
    largest = np.iinfo(np.int32).max // num_steps
    totals = (floats - fed_back) | {
        variable
        for variable, steps in increments.items()
        if variable.dtype == ir.INT and any(max(-n.low, n.high) > largest for n in steps)
    }
    return [position for position, variable in enumerate(graph.before) if variable in totals]


def _increments(variable: Node, after: Node) -> list[Node]:
    """What is added to `variable` on its way to `after`."""
    way = reachable([after], _carried)
    # A loop's variable carries what it starts from.
    looped = [(node.args[0], node.attr) for node in way if _is_loop_result(node)]
    starts = {loop.attr.variables[position]: loop.args[position] for loop, position in looped}
    carriers, increments = {variable}, []
    for node in sorted(way, key=lambda node: node.serial):
        if carriers.intersection(_carried(node)) or starts.get(node) in carriers:
            carriers.add(node)
            if node.op in (ops.ADD, ops.SUBTRACT):
                increments += [arg for arg in node.args if arg not in carriers]
    return increments


def _carried(node: Node) -> tuple[Node, ...]:
    if node.op is ops.PUT:
        return node.args[0], node.args[2]
    if _is_loop_result(node):
        return node.args[0].args[node.attr], node.args[0].attr.updates[node.attr]
    return node.args[_CARRIED.get(node.op, slice(int(node.op.is_identity)))]


def _is_loop_result(node: Node) -> bool:
    return node.op is ops.RESULT and node.args[0].op is ops.LOOP


def _float_inputs(node: Node) -> Iterable[Node]:
    """What `node` is computed from, if it is a float."""
    if node.dtype.kind != "f":
        return ()
    return ir.live_nodes([node]) if node.op is ops.RESULT else node.args
