"""A program's graphs as text, for `gymjax explain --graph`."""

from collections.abc import Callable

import attrs
import jax

from gymjax._compiler import ir
from gymjax._compiler.driver.entries import folded
from gymjax._compiler.driver.program import Program
from gymjax._compiler.driver.retry import exclusively, with_room
from gymjax._compiler.driver.state_inference import RESET, STEP, Method
from gymjax._compiler.ir import ops
from gymjax._process.per_thread import setting


def of_program(compile_: Callable[[], Program]) -> str:
    with setting(ir.keeps_lines, True), exclusively():
        program = compile_()
        with program.heap.builder.active():
            return with_room(lambda: "\n\n".join(_of_method(program, m) for m in (RESET, STEP)))


def _of_method(program: Program, method: Method) -> str:
    graph = folded(program.graphs[method], frozenset(program.params), ops.REPLAYED)
    state = _numbered([f"state.{program.state_variables.names[v]}" for v in program.variables])
    names = dict(zip(graph.before, state, strict=True))
    names |= {node: f"action{path}" for path, node in _with_paths(graph.actions)}
    changes = zip(state, graph.before, graph.after, strict=True)
    outputs = [(name, new) for name, old, new in changes if new is not old]
    fields = attrs.asdict(graph.timestep, recurse=False)
    for field in fields if method.is_step else ("obs", "info"):
        outputs += [(field + path, node) for path, node in _with_paths(fields[field])]
    results, effects = tuple(node for _, node in outputs), tuple(graph.effects)
    live = ir.live_nodes((*results, *effects), ops.REPLAYED)
    params = sorted((node for node in live if node.op is ops.PARAM), key=lambda node: node.serial)
    inputs = (*(node for node in names if node in live), *params)
    function = ir.Function(method.name, inputs, results, effects)
    return ir.dump(function, names, [label for label, _ in outputs])


def _with_paths(tree: object) -> list[tuple[str, ir.Node]]:
    return [(jax.tree_util.keystr(path), node) for path, node in jax.tree.leaves_with_path(tree)]


def _numbered(names: list[str]) -> list[str]:
    """One attribute can have several variables, such as a list's items and its length."""
    return [
        f"{name}#{names[:i].count(name)}" if names.count(name) > 1 else name
        for i, name in enumerate(names)
    ]
