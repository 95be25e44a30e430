"""Noticing that a deque was changed while an iterator over it is in use."""

import collections
import weakref
from collections.abc import Callable

from gymjax._compiler import ir
from gymjax._compiler.heap.values import Cell, ListObject
from gymjax._compiler.ir import Node
from gymjax._compiler.rules.context import Context

# For each iterator of a run: its deque, and a cell that says whether that has changed since.
_watched: weakref.WeakKeyDictionary[Context, list[tuple[ListObject, Cell]]]
_watched = weakref.WeakKeyDictionary()


def watch(ctx: Context, line: ListObject) -> Callable[[], None]:
    """A check that raises, as Python's iterator does, if `line` has changed from now on."""
    changed = ctx.cell(ir.const(False))
    _watched.setdefault(ctx, []).append((line, changed))
    return lambda: ctx.fail_if(ctx.read(changed), RuntimeError, "deque mutated during iteration")


def note(ctx: Context, sequence: ListObject, condition: Node | None = None) -> None:
    """Items are added to `sequence` or removed. Python lets pass an assignment, and `reverse`."""
    if sequence.cls is not collections.deque:
        return
    for line, changed in _watched.get(ctx, ()):
        same = _are_one(line, sequence)
        if same.high and ctx.path.sees(changed):
            now = same if condition is None else ir.and_(same, condition)
            ctx.write(changed, ir.or_(ctx.read(changed), now))


def _are_one(a: ListObject, b: ListObject) -> Node:
    if a.row and b.row and a.row[0] is b.row[0]:
        return ir.equal(a.row[1], b.row[1])
    return ir.const(a is b)
