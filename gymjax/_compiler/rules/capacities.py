"""Results that are only constant because a list has a capacity, such as `len(items) > 100`.

They hold as long as the list does not overflow. That check is dropped with a list that no output
needs, so such a result must count as needing it.
"""

from collections.abc import Sequence
from typing import Any

from gymjax._compiler import ir
from gymjax._compiler.ir import Node
from gymjax._compiler.rules.context import Context

# How many nodes back to look for a length.
_REACH = 200


def keep_lengths_behind(ctx: Context, operands: Sequence[Node]) -> None:
    """An operation on `operands` gave a constant. Keep them computed if a length bounds them."""
    for node in operands:
        if node.dtype.kind in "iu" and not (node.shape or node.poison) and _has_a_length(node):
            never = ir.apply(_differs_from_itself, None, [node], ir.BOOL, ())
            failure = ctx.failure(RuntimeError, "An integer differs from itself.")
            ctx.effects.append(ir.effect("check", [never], failure))


def _differs_from_itself(integer: Any) -> Any:
    """False, in a way that XLA folds and we do not."""
    return integer != integer


def _has_a_length(node: Node) -> bool:
    """Whether `node` follows from a bounded integer in the state or in a loop's carry."""
    work = [node]
    for _ in range(_REACH):
        if not work:
            return False
        node = work.pop(0)
        if node.op == "bounded" and node.args[0].op in ("variable", "result"):
            return True
        work += [arg for arg in node.args if arg.runtime and arg.dtype.kind in "biu"]
    return False
