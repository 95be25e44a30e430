"""Results that are constant for any capacity that a trial can have, such as `len(items) > 10**6`.

See `program.capacities` for the trial.
"""

from collections.abc import Sequence

import numpy as np

from gymjax._compiler.ir import Node
from gymjax._compiler.rules.context import Context

_PASS_BOUNDS_ON = frozenset(
    {"bounded", "checked", "cast", "narrowed", "select", "minimum", "maximum"}
    | {"add", "subtract", "multiply", "floor_divide", "remainder", "negative", "absolute"}
)


def keep_lengths_behind(ctx: Context, operands: Sequence[Node]) -> None:
    """An operation on `operands` gave a constant. Keep them computed if a length bounds them."""
    for node in operands if ctx.knowledge.enlarged else ():
        if node.dtype.kind in "iu" and not (node.shape or node.poison) and _has_a_length(node):
            ctx.need(node)


def _has_a_length(node: Node) -> bool:
    """Whether the bounds of `node` may follow from a length in the state or in a loop's carry."""
    work, seen = [node], {node}
    while work:
        node = work.pop()
        if node.op == "bounded" and node.args[0].op in ("variable", "result"):
            return True
        # A count over an array is bounded by that array's capacity.
        if node.op == "reduce" and node.attr[0] is np.add and node.args[0].runtime:
            return True
        if node.op in _PASS_BOUNDS_ON:
            parts = [arg for arg in node.args if arg.dtype.kind in "iu" and arg not in seen]
            work += parts
            seen.update(parts)
    return False
