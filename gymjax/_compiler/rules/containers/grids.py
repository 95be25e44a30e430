"""`grid[row][column]` in a list of lists that changes: one gather or scatter, not one per row."""

from typing import Any, NamedTuple

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.heap.to_tree import holds_objects, to_padded
from gymjax._compiler.ir import Node, ops
from gymjax._compiler.rules.context import Context
from gymjax._compiler.values import unify
from gymjax._compiler.values.abstract import (
    GuardedUnion,
    ListObject,
    UnrolledSequence,
    Value,
    is_immutable,
    number_type,
    options_of,
)
from gymjax._compiler.values.trees import PaddedSequence, subtrees

# Fewer lists than this are told apart by selects, which vectorise better. So are short lists.
_LEAST_ROWS = 9


class GridRow(NamedTuple):
    """`row` is a copy of the one of `lists` at `position`. `table` has all their contents."""

    row: ListObject
    lists: list[ListObject]
    table: Any
    position: Node

    def write_back(self, ctx: Context) -> None:
        """Give the list that `row` stands for what `row` holds now."""
        changed = to_padded(ctx, ctx.read(self.row.cell))
        table = unify.with_row(self.table, len(self.lists), self.position, changed)
        contents = [unify.rows_at(table, ir.const(i, ir.INT)) for i in range(len(self.lists))]
        for each, content in zip(self.lists, contents, strict=True):
            ctx.write(each.cell, content)
        ctx.heap.tables[tuple(contents)] = table


def row_of_grid(ctx: Context, container: Value, index: Value) -> GridRow | None:
    """For one of many equally long lists of immutable items, indexed by a number; else None."""
    if type(container) is not GuardedUnion or not all(number_type(v) for _, v in options_of(index)):
        return None
    guards, lists = zip(*options_of(ctx.resolve(container)), strict=True)
    if len(lists) < _LEAST_ROWS or len(set(map(id, lists))) < len(lists):
        return None
    if not all(type(each) is ListObject and each.cls is list and not each.row for each in lists):
        return None
    contents = tuple(ctx.read(each.cell) for each in lists)
    table = ctx.heap.tables.get(contents) if type(contents[0]) is PaddedSequence else None
    if table is None:
        if not all(map(_is_flat, contents)) or len({each.capacity for each in contents}) > 1:
            return None
        ctx.spend(len(contents) * contents[0].capacity // 16)
        table = unify.stack([to_padded(ctx, content) for content in contents])
    position = _position(guards)
    row = ListObject(list, ctx.path.segment, unify.rows_at(table, position), None)
    return GridRow(row, list(lists), table, position)


def _is_flat(content: Any) -> bool:
    """Whether a list is long, has a fixed length, and has no item whose identity matters."""
    if type(content) not in (UnrolledSequence, PaddedSequence) or content.capacity <= ir.SMALL:
        return False
    if type(content) is UnrolledSequence:
        plain = all(map(is_immutable, content.items))
    else:
        plain = content.overflow is None and not any(map(holds_objects, subtrees(content)))
    return plain and content.length.is_const and content.length.low == content.capacity


def _position(guards: tuple[Node, ...]) -> Node:
    """Which of some exclusive conditions holds. Mostly they compare one index with constants."""
    tests = [sorted(guard.args, key=lambda arg: arg.is_const) for guard in guards]
    if all(guard.op is ops.EQUAL for guard in guards) and all(
        index is tests[0][0] and index.dtype == ir.INT and value.is_const for index, value in tests
    ):
        values = np.array([value.low for _, value in tests])
        if np.array_equal(values, values[0] + np.arange(len(values))):
            return ir.assume_range(ir.subtract(tests[0][0], int(values[0])), 0, len(guards) - 1)
    position = ir.const(0, ir.INT)
    for number, guard in enumerate(guards):
        position = ir.select(guard, number, position)
    return position
