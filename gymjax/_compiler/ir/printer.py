"""A function as text: one typed line for each op, under the line of source that made it."""

import itertools
import os
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gymjax._compiler.errors import Location
from gymjax._compiler.ir import ops
from gymjax._compiler.ir.liveness import live_nodes, nested
from gymjax._compiler.ir.node import Function, Node
from gymjax._core.failure import Failure

_MOST_SHOWN = 8


def dump(
    function: Function, names: Mapping[Node, str] | None = None, labels: Sequence[str] = ()
) -> str:
    """`names` are those of inputs, and `labels` those of the outputs.

    Other nodes are numbered as they are printed, so that two dumps can be compared.
    """
    printer = _Printer(function, names or {})
    lines = [f"input {printer.typed(node)}" for node in function.inputs]
    lines += printer.block(printer.top)
    for label, node in zip(labels or map(str, itertools.count()), function.outputs, strict=False):
        lines.append(f"output {label} = {printer.name(node)}")
    return "\n  ".join([f"function {function.name}", *map(_escaped, lines)])


def _escaped(line: str) -> str:
    """An env's source and messages may hold characters that a terminal would act on."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


class _Printer:
    def __init__(self, function: Function, names: Mapping[Node, str]) -> None:
        self._live = live_nodes(function.roots, ops.ALL_EFFECTS)
        self.top, self._bodies = nested(self._live)
        self._names = {node: f"%{name}" for node, name in names.items()}
        self._numbers = itertools.count()
        self._line: Location | None = None

    def name(self, node: Node) -> str:
        if node.is_const:
            shown = repr(node.attr.tolist()) if node.size <= _MOST_SHOWN else "..."
            return f"{node.type.partition(' in ')[0]}({shown})" if node.shape else shown
        if node not in self._names:
            self._names[node] = f"%{node.attr[0] if node.op is ops.PARAM else next(self._numbers)}"
        return self._names[node]

    def typed(self, node: Node) -> str:
        return f"{self.name(node)}: {node.type}"

    def block(self, nodes: list[Node]) -> Iterator[str]:
        for node in nodes:
            if node.op in (ops.CONST, ops.PARAM, ops.VARIABLE):
                continue
            if node.where and node.where[-1] != self._line:
                line = self._line = node.where[-1]
                yield f"# {os.path.basename(line.file)}:{line.line}: {line.text}"
            if node.op is ops.LOOP:
                yield from self._loop(node)
                continue
            attr = "" if node.attr is None else f"<{_described(node.attr)}>"
            operands = ", ".join(map(self.name, node.args))
            yield f"{self.typed(node)} = {node.op}{attr} {operands}".rstrip()

    def _loop(self, node: Node) -> Iterator[str]:
        body = node.attr
        parts = zip(body.variables, node.args, body.updates, strict=True)
        carried = [(i, *part) for i, part in enumerate(parts) if part[0] in self._live]
        yield f"{self.typed(node)} = loop<{'exactly' if body.counted else 'at most'} {body.trips}>"
        for position, variable, start, _ in carried:
            yield f"  carry {position}: {self.typed(variable)} = {self.name(start)}"
        yield from (f"  {line}" for line in self.block(self._bodies[node]))
        yield f"  next {', '.join(self.name(update) for *_, update in carried)}"


def _described(attr: Any) -> str:
    if isinstance(attr, Failure):
        return textwrap.shorten(f"{attr.kind.__name__}: {attr.message}", 80).rstrip(":")
    if isinstance(attr, Location):
        return f"line {attr.line}"
    if hasattr(attr, "name"):
        return attr.name
    if hasattr(attr, "_asdict"):
        return ", ".join(f"{name}={value}" for name, value in attr._asdict().items())
    return str(attr)
