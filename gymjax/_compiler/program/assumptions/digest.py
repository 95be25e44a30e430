"""A checksum of what a program computes, for telling whether two compilations agree."""

import hashlib
from typing import Any

import jax
import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.driver.entries import MethodGraph
from gymjax._compiler.driver.program import Program
from gymjax._compiler.ir import Node, ops
from gymjax._core.failure import Failure


def digest_of(program: Program) -> bytes:
    """Equal for programs with the same outputs, failures and kept state, at their default params.

    It ignores whatever was dropped, and is the same in every process.
    """
    names = [program.state_variables.names[variable] for variable in program.variables]
    return _hashed([names, [_of_graph(graph) for graph in program.graphs.values()]])


def needed_params(program: Program) -> set[str]:
    """The paths of the params on which an output depends once the env has been reset."""
    graphs = (graph for method, graph in program.graphs.items() if not method.fresh)
    nodes = (node for graph in graphs for node in _needed(graph))
    return {node.attr[0] for node in nodes if node.op is ops.PARAM}


def _needed(graph: MethodGraph) -> set[Node]:
    return ir.live_nodes(graph.roots, ops.REPLAYED)


def _of_graph(graph: MethodGraph) -> bytes:
    nodes = sorted(_needed(graph), key=lambda node: node.serial)
    digests: dict[Node, bytes] = {}
    inputs = [[*graph.before, *jax.tree.leaves(graph.actions)]]
    inputs += [node.attr.variables for node in nodes if node.op is ops.LOOP]
    positions = {variable: i for variables in inputs for i, variable in enumerate(variables)}

    def needed(parts: Any) -> list[bytes]:
        return [digests[part] for part in parts if part in digests]

    for node in nodes:
        if node.op is ops.LOOP:
            loop = node.attr
            carried = [i for i, variable in enumerate(loop.variables) if variable in digests]
            ends = [ends[i] for ends in (node.args, loop.updates) for i in carried]
            own, operands = (loop.trips, loop.counted), [*ends, *loop.effects]
        else:
            own, operands = (positions.get(node), node.loops, _described(node.attr)), node.args
        digests[node] = _hashed([node.op, node.dtype.str, node.shape, own, needed(operands)])
    outputs = [(path, digests[node]) for path, node in jax.tree.leaves_with_path(graph.timestep)]
    return _hashed([outputs, needed(graph.after), needed(graph.effects)])


def _described(attr: Any) -> Any:
    if isinstance(attr, np.ndarray):
        return attr.tolist() if attr.dtype.hasobject else hashlib.sha256(attr.tobytes()).digest()
    if isinstance(attr, tuple):
        return [_described(part) for part in attr]
    if isinstance(attr, Failure):
        return attr.kind.__name__
    if isinstance(attr, int | float | str | np.generic | np.dtype | None):
        return attr
    return getattr(attr, "__name__", type(attr).__name__)


def _hashed(parts: list) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()
