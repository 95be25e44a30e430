"""Noticing that a deque or a dict was changed while an iterator over it is in use."""

from collections.abc import Callable

from gymjax._compiler import ir
from gymjax._compiler.ir import Node
from gymjax._compiler.rules.context import Context
from gymjax._compiler.values.abstract import Cell, HeapObject, same_object


def watch(ctx: Context, container: HeapObject) -> Cell:
    """A cell with the condition that `note` was called for `container`, from now on."""
    changed = ctx.cell(ir.const(False))
    ctx.watched.append((container, changed))
    return changed


def deque_check(ctx: Context, line: HeapObject) -> Callable[[], None]:
    """A check that raises, as Python's iterator does, if `line` has changed from now on."""
    changed = watch(ctx, line)
    return lambda: ctx.fail_if(ctx.read(changed), RuntimeError, "deque mutated during iteration")


def is_watched(ctx: Context, container: HeapObject) -> bool:
    return any(same_object(each, container).high for each, _ in ctx.watched)


def note(ctx: Context, container: HeapObject, condition: Node | None = None) -> None:
    """A deque gains or loses items, or a dict loses a key, where `condition` holds."""
    for each, changed in ctx.watched:
        same = same_object(each, container)
        if same.high and ctx.path.sees(changed):
            now = same if condition is None else ir.and_(same, condition)
            ctx.write(changed, ir.or_(ctx.read(changed), now))
