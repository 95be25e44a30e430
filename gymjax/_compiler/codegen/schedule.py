"""The nodes that a function needs, in order, with those of each loop set apart."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from gymjax._compiler import ir
from gymjax._compiler.errors import Kind
from gymjax._compiler.ir import Node, Op, ops
from gymjax._core.failure import Failure


class Body(NamedTuple):
    """What one loop computes, which of its variables it needs, and what it reads from outside."""

    nodes: list[Node]
    carried: list[int]
    free: list[Node]


class Schedule:
    def __init__(self, roots: Iterable[Node], effects: frozenset[Op]) -> None:
        live = ir.live_nodes(roots, effects)
        self.nodes = sorted(live, key=lambda node: node.serial)
        self.top, nested = ir.nested(self.nodes)
        self.bodies: dict[Node, Body] = {}
        for loop, nodes in nested.items():
            carried = [i for i, variable in enumerate(loop.attr.variables) if variable in live]
            read = [loop.attr.updates[i] for i in carried]
            read += [each for node in nodes for each in self.inputs(node)]
            own = set(nodes)
            free = list(dict.fromkeys(node for node in read if node not in own))
            self.bodies[loop] = Body(nodes, carried, free)

    def inputs(self, node: Node) -> list[Node]:
        """The operands that `node` reads from outside itself."""
        if node.op is not ops.LOOP:
            return list(node.args)
        body = self.bodies[node]
        return [*(node.args[i] for i in body.carried), *body.free]

    def failures(self) -> list[Failure]:
        loops = [node.attr.runaway for node in self.bodies]
        return [node.attr for node in self.nodes if node.op is ops.CHECK] + loops

    def require_ops(self, known: Container[Op], generator: str) -> None:
        """Refuse a graph that has an op which a code generator lacks."""
        for node in self.nodes:
            if node.dtype.kind == "f" and node.dtype.itemsize > 8:
                raise Kind.NOT_YET.error("`np.longdouble` is not compiled.", chain=node.where)
            if node.op not in known:
                cause = f"The code generator for {generator} lacks the op `{node.op}`."
                raise node.poison or Kind.NOT_YET.error(cause, chain=node.where)
