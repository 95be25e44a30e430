"""Finding a key, known or not, among those of a dict or a set."""

import operator
from typing import Any

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.heap.values import (
    NUMBER_DTYPES,
    Array,
    DictObject,
    Entries,
    Instance,
    ListObject,
    Slots,
    Union,
    Value,
    guard_of,
    is_known,
    node_of,
    number_type,
    scalar,
    type_of,
)
from gymjax._compiler.ir import Node
from gymjax._compiler.rules import lists, searching, sequences
from gymjax._compiler.rules.context import Context

# Which part of each (key, value) pair is meant.
KEYS = 0
VALUES = 1
ITEMS = None
_MAX_GRID = 1_000_000


def is_fixed_key(ctx: Context, key: Value) -> bool:
    """Whether a key can be looked up by Python itself; TypeError if it cannot be hashed."""
    if isinstance(key, tuple):
        # Every part is looked at, since any of them may raise.
        verdicts = [is_fixed_key(ctx, part) for part in key]
        return all(verdicts)
    if isinstance(key, Array | DictObject) or (
        isinstance(key, ListObject) and key.cls is not tuple
    ):
        ctx.throw(TypeError, f"unhashable type: '{type_of(key).__name__}'")
    if isinstance(key, Instance):
        ctx.need_identity(key)
        by_identity = key.cls.__eq__ is object.__eq__ and key.place is not None
        if not by_identity and key.cls.__hash__ is None:
            ctx.throw(TypeError, f"unhashable type: '{key.cls.__name__}'")
        return by_identity
    return is_known(key)


def _same(ctx: Context, a: Value, b: Value) -> Node:
    """Whether two keys are one. Unlike `==`, this never spreads a NumPy number over a tuple."""

    def same(x: Value, y: Value) -> Value:
        if any(number_type(p) and lists.is_sequence(q) for p, q in ((x, y), (y, x))):
            return False
        return ctx.call(bool, ctx.call(operator.eq, x, y))

    if not any(guard_of(each, lists.is_sequence).high for each in (a, b)):
        return node_of(same(a, b))
    return node_of(ctx.each(a, lambda x: ctx.each(b, lambda y: same(x, y))))


def locate(ctx: Context, entries: Entries, key: Value) -> tuple[Node, Node]:
    """Whether a run-time key is among those of `entries`, and its position."""
    keys = list(entries.items)
    if len(keys) > 1 and _is_made_of_integers(key) and all(_is_like(each, key) for each in keys):
        grid = np.array([_parts(each) for each in keys], ir.INT)
        if np.prod(np.ptp(grid, axis=0) + 1.0) <= _MAX_GRID:
            return _locate_in_grid(grid, [ir.cast(node_of(part), ir.INT) for part in _parts(key)])
    return searching.find(ctx, Slots.of(keys), key, lambda a, b: _same(ctx, a, b))


def _parts(key: Value) -> tuple:
    return key if isinstance(key, tuple) else (key,)


def _is_made_of_integers(key: Value) -> bool:
    kinds = map(number_type, _parts(key))
    return all(kind and NUMBER_DTYPES[kind].kind in "bi" for kind in kinds)


def _is_like(known: Any, key: Value) -> bool:
    """Whether a known key is made of integers, in the same form as `key`."""
    if isinstance(known, tuple) != isinstance(key, tuple):
        return False
    parts = _parts(known)
    return len(parts) == len(_parts(key)) and all(isinstance(p, int | np.integer) for p in parts)


def _locate_in_grid(keys: np.ndarray, parts: list[Node]) -> tuple[Node, Node]:
    """Keys made of integers index a dense table of their positions."""
    lowest, highest = keys.min(axis=0), keys.max(axis=0)
    table = np.full(highest - lowest + 1, -1, ir.INT)
    table[tuple((keys - lowest).T)] = np.arange(len(keys))
    inside, flat = [], ir.const(0, ir.INT)
    for part, low, high in zip(parts, lowest.tolist(), highest.tolist(), strict=True):
        inside += [ir.less_equal(low, part), ir.less_equal(part, high)]
        offset = ir.subtract(ir.bounded(part, low, high), low)
        flat = ir.add(ir.multiply(flat, high - low + 1), offset)
    position = ir.take(ir.const(table), flat)
    return ir.and_(*inside, ir.less_equal(0, position)), ir.bounded(position, 0, len(keys) - 1)


def find_pair(ctx: Context, pairs: sequences.Content, key: Value) -> tuple[Node, Node]:
    keys = component(pairs, KEYS)
    return searching.find(ctx, keys, key, lambda a, b: _same(ctx, a, b))


def component(pairs: sequences.Content, which: int) -> sequences.Content:
    """The keys, or the values, of a sequence of pairs."""
    if isinstance(pairs, Slots):
        return Slots(tuple(pair[which] for pair in pairs.items), pairs.length)
    rows: Any = pairs.item
    return sequences.Column(rows and rows.children[which], pairs.length, pairs.capacity)


def for_each_option(ctx: Context, key: Value, action: Any) -> Value:
    """`action(key)`, for each option of a key that is one of several known values."""
    key = ctx.resolve(key)
    if isinstance(key, Union):
        return ctx.each(key, action)
    return action(scalar(ctx.settled(key.node), key.type) if hasattr(key, "node") else key)
