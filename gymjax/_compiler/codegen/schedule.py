"""The nodes that a program needs, in order, with those of each loop set apart."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gymjax._compiler import ir
from gymjax._compiler.codegen.xla import fusion_plan, lane_masks
from gymjax._compiler.errors import CompileError, Location
from gymjax._compiler.ir import Node
from gymjax._core.failure import Failure

_LOOP_COST = 1000


class Body(NamedTuple):
    """What one loop computes, which of its variables it needs, and what it reads from outside.

    In a lane that has left the loop, the `gates` keep the variables in `gated` as they are.
    """

    nodes: list[Node]
    carried: list[int]
    free: list[Node]
    gates: lane_masks.Gates
    gated: set[int]


class Schedule:
    def __init__(self, roots: Sequence[Node], effects: frozenset[str]) -> None:
        self.nodes = sorted(ir.live_nodes(roots, effects), key=lambda node: node.serial)
        self.bodies: dict[Node, Body] = {}
        pending: dict[int, list[Node]] = {}
        live = set(self.nodes)
        for node in self.nodes:
            if node.op == "loop":
                inner = pending.pop(node.attr.depth_bit.bit_length(), [])
                self.bodies[node] = self._body(node.attr, inner, live)
            pending.setdefault(node.loops.bit_length(), []).append(node)
        self.top = pending.get(0, [])
        results = {*roots}
        for node, body in self.bodies.items():
            results.update(
                end[i] for end in (node.attr.starts, node.attr.updates) for i in body.carried
            )
        self.partners = _partners(self.nodes)
        paired = {*self.partners, *self.partners.values()}
        self.stored = fusion_plan.worth_storing(self.nodes, results, paired)

    def _body(self, loop: ir.Loop, nodes: list[Node], live: set[Node]) -> Body:
        carried = [i for i, variable in enumerate(loop.variables) if variable in live]
        read = [loop.updates[i] for i in carried]
        for node in nodes:
            read += self.inputs(node)
        own = set(nodes)
        free = list(dict.fromkeys(node for node in read if node not in own))
        return Body(
            nodes, carried, free, *lane_masks.find_gates(loop, () if loop.counted else carried)
        )

    def inputs(self, node: Node) -> list[Node]:
        if node.op != "loop":
            return list(node.args)
        body = self.bodies[node]
        return [*(node.attr.starts[i] for i in body.carried), *body.free]

    def cost(self) -> int:
        """A rough count of machine operations per lane."""
        work = (
            node for node in self.nodes if node.runtime and node.op not in fusion_plan.NOT_COMPUTED
        )
        return sum(n.size * fusion_plan.cost(n) for n in work) + _LOOP_COST * len(self.bodies)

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


def _partners(nodes: Sequence[Node]) -> dict[Node, Node]:
    """For each node that shares most of its work with a later one, that one.

    These are a sine and a cosine of one angle, and the two draws of one block of the generator.
    """
    first: dict[tuple, Node] = {}
    partners = {}
    for node in nodes:
        if node.op in ("sin", "cos") and node.runtime:
            key = node.args
        elif node.op == "random" and not node.shape:
            key = (node.args, node.attr // 2, node.dtype)
        else:
            continue
        if first.setdefault(key, node) is not node:
            partners[first[key]] = node
    return partners
