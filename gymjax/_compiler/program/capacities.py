"""Finding the capacities that decide a result, although no output reads their containers.

A container that no output needs is dropped, so that a log may grow for ever. But with a capacity of
64, `sum(x > 0 for x in items) > 100` is a constant, and its list only seems unneeded. A trial with
far larger capacities tells the two apart: there the result does depend on the list.
"""

import copy
from collections.abc import Callable, Iterable

import attrs

from gymjax._compiler.errors import CompileError
from gymjax._compiler.heap.memory import Knowledge
from gymjax._compiler.heap.world import World
from gymjax._compiler.ir import Node


def unchecked(world: World, needed: Iterable[Node]) -> set:
    """The capacities whose overflow none of the `needed` nodes looks for."""
    checked = {world.limits.get(node.attr) for node in needed if node.op == "check"}
    return set(world.limits.values()) - checked


def binding(knowledge: Knowledge, suspects: set, compile_: Callable[[Knowledge], set]) -> set:
    """Those of the `suspects` that decide a result. `compile_` returns the unchecked ones."""
    learnt = attrs.asdict(knowledge, recurse=False)
    trial = Knowledge(**{name: copy.copy(value) for name, value in learnt.items()})
    trial.enlarged = suspects
    try:
        return suspects - compile_(trial)
    except CompileError:
        return suspects
