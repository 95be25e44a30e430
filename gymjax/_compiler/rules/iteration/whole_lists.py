"""Shortcuts that let `sum`, `max`, `any`, `sorted` and the like take a whole list at once."""

from collections.abc import Callable

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.heap.to_tree import column_of
from gymjax._compiler.rules.containers import lists, sequences
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.language import attributes
from gymjax._compiler.rules.ndarray.shapes import Operand, anywhere, with_length
from gymjax._compiler.rules.registry import intrinsic
from gymjax._compiler.values.abstract import (
    PYTHON_NUMBERS,
    Array,
    Instance,
    ListObject,
    Value,
    guard_of,
)
from gymjax._compiler.values.trees import Aggregate, Known, Leaf, PaddedSequence, TaggedUnion


@intrinsic
def as_vector(ctx: Context, items: Value) -> Value:
    """A long or varying list of numbers of one type as an array; None for anything else."""
    items = ctx.resolve(items)
    if isinstance(items, Array):
        is_long = len(items.shape) == 1 and items.shape[0] > 8
        return items if is_long and items.dtype.kind in "biuf" else None
    if not lists.is_sequence(items) or lists.lost_content(ctx, items):
        return None
    content = sequences.any_content(ctx, items)
    is_long = content.capacity > 8 and not ctx.is_endless(content)
    found = sequences.plain_numbers(ctx, content) if is_long else None
    if found is None:
        return None
    capacity = min(content.capacity, content.length.high)
    vector = with_length(Operand(found[0]), 0, capacity, content.length)
    return ctx.new_array(vector.node, vector.extents)


@intrinsic
def like_items(ctx: Context, number: Value, items: Value) -> Value:
    """A NumPy scalar as the kind of number that `items` holds: Python's or NumPy's."""
    items = ctx.resolve(items)
    if isinstance(items, Array):
        return number
    found = sequences.plain_numbers(ctx, sequences.content_of(ctx, items))
    return ctx.call(found[1], number) if found and found[1] in PYTHON_NUMBERS else number


@intrinsic
def keys_for_sorting(ctx: Context, items: ListObject, key: Value) -> Value:
    """To its key function, a list that is being sorted looks empty."""
    held = ListObject(list, ctx.path.segment, ctx.read(items.cell))
    with ctx.tracking() as (read, written):
        keys = ctx.call(_keys, held, key)
    if items.cell in read | written:
        ctx.refuse("The key of this sort uses the list that is being sorted.", "Use `sorted`.")
    return keys


def _keys(items: list, key: Callable) -> list:
    return [key(item) for item in items]


@intrinsic
def sorting_order(ctx: Context, keys: ListObject, descending: Value) -> Value:
    """The stable order that sorts numbers, known strings, or tuples of those; else None."""
    content = sequences.content_of(ctx, keys)
    if not content.capacity:
        return ()
    if not all(_is_plain(each) for each in getattr(content, "items", ())):
        return None
    try:
        parts = _sort_keys(ctx, column_of(ctx, content).item)
    except _NeedsComparing:
        return None
    for part in parts:
        if part.dtype.kind == "f":
            unordered = anywhere(ir.ufunc(np.isnan, part), (content.length,))
            ctx.require(ir.not_(unordered), "Sorting NaN gives an order that is not compiled.")
    if ctx.known(descending):
        parts = [
            ir.ufunc(np.negative if part.dtype.kind == "f" else np.invert, part) for part in parts
        ]
    parts = parts or [ir.iota(content.capacity)]
    return ctx.new_array(ir.sort_order(parts, 0, content.length, may_hold_nan=False))


class _NeedsComparing(Exception):
    """The keys cannot be turned into columns of numbers."""


def _is_plain(value: Value) -> bool:
    """Whether a value holds no object, whose identity would be lost in a column."""
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return not guard_of(value, lambda each: isinstance(each, Instance)).high


def _sort_keys(ctx: Context, tree: object) -> list[ir.Node]:
    if isinstance(tree, Known) and isinstance(tree.value, str | bytes):
        return []
    if isinstance(tree, Leaf):
        return [tree.node]
    if isinstance(tree, Aggregate) and tree.key[0] in ("tuple", "sequence", ListObject):
        if tree.key[0] == "tuple" and attributes.defines_operators(tree.key[1]):
            raise _NeedsComparing
        return [part for child in tree.children.values() for part in _sort_keys(ctx, child)]
    if isinstance(tree, TaggedUnion):
        values = [option.value for option in tree.options.values() if isinstance(option, Known)]
        if len(values) == len(tree.options) and all(type(value) is str for value in values):
            ranks = [sorted(values).index(value) for value in values]
            return [ir.take(ir.const(np.array(ranks)), tree.tag)]
        merged = sequences.numbers_in(PaddedSequence(tree, tree.tag, 0), ir.FLOAT)
        if merged is not None and merged.ndim == 1:
            return [merged]
    raise _NeedsComparing
