"""The part of a function that only some of its outputs need."""

import collections
from collections.abc import Iterable, Iterator

from gymjax._compiler.codegen.schedule import Schedule
from gymjax._compiler.ir import BOOL, Function, Node, ops


class Demand(Schedule):
    """The schedule for the outputs at `positions`. A lane fails as it does with them all."""

    def __init__(self, function: Function, positions: Iterable[int]) -> None:
        self.function = function
        self.outputs = {position: function.outputs[position] for position in sorted(positions)}
        self.calls: dict[Node, Demand] = {}
        whole = Schedule(function.roots, ops.ALL_EFFECTS)
        effects = [node for node in whole.nodes if node.op.is_effect and node.op is not ops.LOOP]
        if any(node.op is ops.CALL for node in effects):
            self._of_calls(whole, {*self.outputs.values(), *effects})
            return
        # A loop may run away. The outermost come last, so they are taken first.
        loops = [Node(ops.RESULT, (loop,), 0, BOOL, ()) for loop in whole.bodies]
        super().__init__([*self.outputs.values(), *effects, *loops], ops.ALL_EFFECTS)

    def _of_calls(self, whole: Schedule, needed: set[Node]) -> None:
        """A function that makes calls has no loops of its own."""
        wanted = collections.defaultdict(list)
        for node in reversed(whole.nodes):
            if node in needed:
                if node.op is ops.RESULT:
                    wanted[node.args[0]].append(node.attr)
                elif node.op is ops.CALL:
                    self.calls[node] = Demand(node.attr, wanted[node])
                needed.update(self.inputs(node))
        self.nodes = self.top = [node for node in whole.nodes if node in needed]
        self.bodies = {}

    def inputs(self, node: Node) -> list[Node]:
        if node.op is not ops.CALL:
            return super().inputs(node)
        return [node.args[0], *self.arguments(node).values(), *self.fallbacks(node).values()]

    def arguments(self, call: Node) -> dict[Node, Node]:
        """For each input that the callee reads, the operand."""
        read = set(self.calls[call].nodes)
        pairs = zip(call.attr.inputs, call.args[1:], strict=False)
        return {own: operand for own, operand in pairs if own in read}

    def fallbacks(self, call: Node) -> dict[int, Node]:
        given = call.args[1 + len(call.attr.inputs) :]
        return {position: given[position] for position in self.calls[call].outputs if given}

    def with_callees(self) -> Iterator["Demand"]:
        yield self
        for callee in self.calls.values():
            yield from callee.with_callees()
