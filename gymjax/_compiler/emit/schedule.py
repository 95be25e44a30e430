"""The nodes that a program needs, in order, with those of each loop set apart."""

import collections
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gymjax._compiler import ir
from gymjax._compiler.errors import CompileError, Location
from gymjax._compiler.ir import Node
from gymjax._core.failure import Failure

_NOT_COMPUTED = ("variable", "check", "record", "mark", "loop", "result")
_WORTH_A_LOOP = 30
_LOOP_COST = 1000
# Rough counts of machine operations; any other node counts as one.
_COSTS = {
    **{"sin": 50, "cos": 50, "random": 70, "remainder": 20, "exp": 20, "log": 20, "apply": 30},
    **dict.fromkeys(("cast", "narrowed", "bounded", "checked"), 0),
}


class Body(NamedTuple):
    """What one loop computes, which of its variables it needs, and what it reads from outside."""

    nodes: list[Node]
    carried: list[int]
    free: list[Node]


class Schedule:
    def __init__(self, roots: Sequence[Node], effects: frozenset[str]) -> None:
        self.nodes = sorted(ir.reachable(roots, effects), key=lambda node: node.serial)
        self.bodies: dict[Node, Body] = {}
        pending: dict[int, list[Node]] = {}
        live = set(self.nodes)
        for node in self.nodes:
            if node.op == "loop":
                inner = pending.pop(node.attr.depth_bit.bit_length(), [])
                self.bodies[node] = self._body(node.attr, inner, live)
            pending.setdefault(node.loops.bit_length(), []).append(node)
        self.top = pending.get(0, [])
        self.stored = _worth_storing(self.nodes, roots)

    def _body(self, loop: ir.Loop, nodes: list[Node], live: set[Node]) -> Body:
        carried = [i for i, variable in enumerate(loop.variables) if variable in live]
        read = [loop.updates[i] for i in carried]
        for node in nodes:
            read += self.inputs(node)
        own = set(nodes)
        return Body(nodes, carried, list(dict.fromkeys(node for node in read if node not in own)))

    def inputs(self, node: Node) -> list[Node]:
        if node.op != "loop":
            return list(node.args)
        body = self.bodies[node]
        return [*(node.attr.starts[i] for i in body.carried), *body.free]

    def cost(self) -> int:
        """A rough count of machine operations per lane."""
        work = (node for node in self.nodes if node.runtime and node.op not in _NOT_COMPUTED)
        return sum(n.size * _COSTS.get(n.op, 1) for n in work) + _LOOP_COST * len(self.bodies)

    def failures(self) -> list[Failure]:
        loops = [node.attr.runaway for node in self.bodies]
        return [node.attr for node in self.nodes if node.op == "check"] + loops

    def require_32_bits(
        self, outputs: Sequence[Node], origins: Mapping[Node, tuple[Location, ...]]
    ) -> None:
        """Refuse an integer constant that 32 bits cannot hold, unless it is only compared."""
        used = [arg for n in self.nodes for arg in self.inputs(n) if not _only_compared(arg, n)]
        for node in (*used, *outputs):
            if (
                node in origins
                and node.dtype.itemsize == 8
                and (node.dtype.kind == "i" or node.high >= 2**32)
            ):
                raise CompileError(
                    f"The integer {max(node.low, node.high, key=abs)} does not fit in the 32 bits "
                    "that JAX is using.",
                    'Turn on 64-bit mode with jax.config.update("jax_enable_x64", True), '
                    'or pass backend="host".',
                    origins[node],
                )


def _only_compared(arg: Node, user: Node) -> bool:
    """Whether `user` gives the same result if an `arg` beyond 32 bits saturates."""
    never_chosen = {"minimum": arg.low >= 0, "maximum": arg.high <= 0}
    return user.op in ("less", "equal", "record") or never_chosen.get(user.op, False)


def _worth_storing(nodes: Sequence[Node], roots: Sequence[Node]) -> set[Node]:
    """Costly scalars that several results share, or that go into an array.

    XLA's CPU fusion would compute the former once per result, and the latter without vectors.
    """
    uses = collections.Counter(arg for node in nodes for arg in set(node.args))
    uses.update(roots)
    packed = {arg for node in nodes if node.op == "pack" for arg in node.args}
    stored: set[Node] = set()
    behind: dict[Node, frozenset[Node]] = {}
    for node in nodes:
        if node.shape or not node.runtime or node.op in _NOT_COMPUTED:
            continue
        own = frozenset([node]).union(*(behind.get(arg, ()) for arg in node.args))
        cost = sum(_COSTS.get(each.op, 1) for each in own)
        if (
            (cost >= _WORTH_A_LOOP and uses[node] > 1)
            or (cost >= 4 and node in packed)
            or len(own) > 200
        ):
            stored.add(node)
        else:
            behind[node] = own
    return stored
