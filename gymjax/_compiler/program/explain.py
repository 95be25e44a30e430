"""A program in words: for `explain`, and to tell whether two programs share their states."""

import enum
import hashlib
import re
from typing import Any

import jax
import numpy as np

from gymjax._compiler.codegen.precision import runtime_dtype
from gymjax._compiler.driver.program import Program
from gymjax._compiler.driver.state_inference import STEP
from gymjax._compiler.fixpoint.state_layout import path_name
from gymjax._compiler.ir import Node
from gymjax._compiler.values.abstract import Array, Cell, HeapObject
from gymjax._compiler.values.trees import PaddedSequence, PoisonLeaf, own_nodes, signature, subtrees

_FIXED = "fixed, since a shape or the structure of the code depends on them"


def _portable(part: Any) -> Any:
    """A part of a layout, in terms that are the same for every compilation of one env."""
    if isinstance(part, tuple):
        return _portable(part[2:]) if part[:1] == ("known",) else tuple(map(_portable, part))
    if isinstance(part, Node):
        return part.dtype.str, part.shape, part.attr.tobytes() if part.is_const else part.op
    if isinstance(part, Array):
        return _portable(part.buffer), part.shape
    if isinstance(part, Cell | HeapObject):
        return str(part.place)
    if isinstance(part, frozenset):
        return bool(part)
    if isinstance(part, str | bytes | int | enum.Enum | np.dtype) or part is None:
        return repr(part)
    return getattr(part, "__qualname__", None) or getattr(part, "name", type(part).__name__)


def outline_of(tree: Any) -> str:
    """Equal for trees of two layouts that hold the same kinds of value."""
    return repr(signature(tree, _portable))


def state_identity(program: Program) -> str:
    """Equal for programs whose states, and timesteps, can be used in each other's place."""
    variables = [(program.state_variables.nodes.index(v), _portable(v)) for v in program.variables]
    timestep = jax.tree.map(lambda node: f"{node.dtype}{node.shape}", program.graphs[STEP].timestep)
    parts = (signature(program.layout.tree, _portable), variables, timestep)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _state_lines(program: Program) -> list[str]:
    """One line per attribute; the elements of a small array are counted together."""
    groups: dict[tuple[str, str], int] = {}
    for variable in program.variables:
        name = re.sub(r"\[\d+(, \d+)*\]", "[*]", program.state_variables.names[variable])
        key = (name, f"{runtime_dtype(variable.dtype)}{list(variable.shape) or ''}")
        groups[key] = groups.get(key, 0) + 1
    return [
        f"{name}: {f'{count} x ' * (count > 1)}{kind}" for (name, kind), count in groups.items()
    ]


def _root(name: str, roots: list[str]) -> str:
    return max((root for root in roots if name.startswith(root)), key=len)


def capacities(program: Program) -> dict[str, int]:
    """The limits that `wrap` can raise, by name."""
    layout = program.layout
    sequences = [
        (path, part)
        for path, part in layout.parts()
        if type(part) is PaddedSequence and part.overflow
    ]
    sizes = {path_name(path, layout.cell_name): part.capacity for path, part in sequences}
    return sizes | {arena.name: arena.size for arena in program.heap.arenas.values()}


def describe(program: Program, params: dict[str, Any], notes: dict[str, str]) -> list[str]:
    """The lines of `explain`. `notes` has a remark for some of the `params`."""
    roots = [str(cell.place) for cell in program.layout.cells]
    live = {_root(program.state_variables.names[variable], roots) for variable in program.variables}
    pinned = program.retry_hints.pinned & program.heap.params.keys()
    limits = capacities(program).items()
    sections = {
        "state": _state_lines(program),
        "params": [_param_line(name, value, notes.get(name)) for name, value in params.items()],
        _FIXED: sorted(pinned.difference(roots)),
        "capacities": [f"{name}: {size}" for name, size in limits if name.startswith(tuple(live))],
        "dropped": _dropped_lines(program, roots, live),
    }
    lines = []
    for title, entries in sections.items():
        if entries:
            lines += [f"{title}:", *(f"  {entry}" for entry in entries)]
    return lines


def _param_line(name: str, value: Any, note: str | None) -> str:
    line = f"{name} = {_brief(value)}"
    return line if note is None else f"{line}  ({note})"


def _dropped_lines(program: Program, roots: list[str], live: set[str]) -> list[str]:
    layout = program.layout
    changing = {_root(name, roots) for name in program.state_variables.names.values()}
    for cell in layout.cells:
        if any(map(_is_lost, subtrees(layout.tree.children[cell]))):
            changing.add(str(cell.place))
    return [
        *(f"{name}, which no output needs" for name in roots if name in changing - live),
        *(f"{name}: {reason}" for name, reason in program.dropped_info.items()),
        *program.heap.notes,
    ]


def _is_lost(tree: Any) -> bool:
    return type(tree) is PoisonLeaf or any(node.poison for node in own_nodes(tree))


def _brief(value: Any) -> str:
    return f"{value.dtype}{list(value.shape)}" if np.ndim(value) else str(value)
