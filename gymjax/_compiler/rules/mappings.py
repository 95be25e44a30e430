"""Dicts and sets. A set is a dict whose values are None."""

import collections
import functools
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.heap import merge
from gymjax._compiler.heap.values import (
    MISSING,
    NUMBER_DTYPES,
    Array,
    DictObject,
    Entries,
    Instance,
    ListObject,
    Slots,
    Union,
    Unusable,
    Value,
    guard_of,
    is_immutable,
    is_known,
    node_of,
    number_type,
    scalar,
    type_of,
    without_missing,
)
from gymjax._compiler.heap.world import DICT_TYPES
from gymjax._compiler.ir import Node
from gymjax._compiler.rules import iteration, lists, sequences, watching
from gymjax._compiler.rules.context import Context, Split
from gymjax._compiler.rules.registry import intrinsic, lowers

OrderedDict = collections.OrderedDict
_MAX_GRID = 1_000_000


class _SetInOrder(Entries):
    """The items of a real set, in the order in which it gave them."""


def new_set(ctx: Context, members: set | frozenset, in_order: bool) -> DictObject:
    """A set of known items. With `in_order`, Python would iterate over it in just this order."""
    made = new_dict(ctx, [(member, None) for member in members], set)
    if not made.keyed and members:
        kind = _SetInOrder if in_order else Entries
        ctx.write(made.cell, kind(ctx.read(made.cell).items, False))
    return made


def set_order(members: DictObject, entries: Entries) -> list | None:
    """The items that a set may hold in Python's order, if that can be told.

    It follows from the hash table, and so from all that was ever added and removed.
    """
    keys = [key for key, value in entries.items.items() if value is not MISSING]
    outside = members.place is not None
    if len(keys) < 2 or type(entries) is _SetInOrder:
        return keys
    if outside and entries is members.cell.initial:
        return keys
    certain = sum(value is None for value in entries.items.values())
    # The table has 8 slots or a larger power of two, and is never more than 3/5 full.
    slots = max(8, 1 << (certain * 5 // 3).bit_length())
    if all(isinstance(key, int | np.integer) and 0 <= key < slots for key in entries.items):
        return sorted(keys)
    only_added_to = entries.ordered and not outside and certain == len(entries.items)
    return list(set(keys)) if only_added_to and is_known(tuple(keys)) else None


def new_dict(
    ctx: Context, pairs: Iterable[tuple[Value, Value]], cls: type = dict, factory: Any = None
) -> DictObject:
    keyed = ctx.site in ctx.knowledge.keyed
    pairs = list(pairs)
    plain = not keyed and all(is_known(key) for key, _ in pairs)
    content = Slots.of(()) if keyed else Entries(ctx.attempt(dict, pairs) if plain else {})
    mapping = ctx.create(DictObject(cls, ctx.path.segment, content, factory, keyed))
    for key, value in () if plain else pairs:
        set_item(ctx, mapping, key, value)
    return mapping


def _is_fixed_key(ctx: Context, key: Value) -> bool:
    """Whether a key can be looked up by Python itself; TypeError if it cannot be hashed."""
    if isinstance(key, tuple):
        return False not in [_is_fixed_key(ctx, part) for part in key]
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


def _locate(ctx: Context, entries: Entries, key: Value) -> tuple[Node, Node]:
    """Whether a run-time key is among those of `entries`, and its position."""
    keys = list(entries.items)
    parts = key if isinstance(key, tuple) else (key,)
    kinds = [number_type(part) for part in parts]
    if len(keys) > 1 and all(kind and NUMBER_DTYPES[kind].kind in "bi" for kind in kinds):
        rows = [k if isinstance(k, tuple) else (k,) for k in keys]
        alike = all(isinstance(k, tuple) == isinstance(key, tuple) for k in keys)
        if alike and all(
            len(r) == len(parts) and all(isinstance(p, int | np.integer) for p in r) for r in rows
        ):
            grid = np.array(rows, ir.INT)
            if np.prod(np.ptp(grid, axis=0) + 1.0) <= _MAX_GRID:
                return _locate_in_grid(grid, [ir.cast(node_of(part), ir.INT) for part in parts])
    return lists.find(ctx, Slots.of(keys), key, lambda a, b: _same(ctx, a, b))


def _locate_in_grid(keys: np.ndarray, parts: list[Node]) -> tuple[Node, Node]:
    """Keys made of integers index a dense table of their positions."""
    lowest, highest = keys.min(axis=0), keys.max(axis=0)
    table = np.full(highest - lowest + 1, -1, ir.INT)
    table[tuple((keys - lowest).T)] = np.arange(len(keys))
    inside, flat = [], ir.const(0, ir.INT)
    for part, low, high in zip(parts, lowest.tolist(), highest.tolist(), strict=True):
        inside += [ir.less_equal(low, part), ir.less_equal(part, high)]
        flat = ir.add(
            ir.multiply(flat, high - low + 1), ir.subtract(ir.bounded(part, low, high), low)
        )
    position = ir.take(ir.const(table), flat)
    return ir.and_(*inside, ir.less_equal(0, position)), ir.bounded(position, 0, len(keys) - 1)


def _find_pair(ctx: Context, pairs: sequences.Content, key: Value) -> tuple[Node, Node]:
    keys = _component(ctx, pairs, 0)
    return lists.find(ctx, keys, key, lambda a, b: _same(ctx, a, b))


def _component(ctx: Context, pairs: sequences.Content, which: int) -> sequences.Content:
    """The keys, or the values, of a sequence of pairs."""
    if isinstance(pairs, Slots):
        return Slots(tuple(pair[which] for pair in pairs.items), pairs.length)
    rows: Any = pairs.item
    return sequences.Column(rows and rows.children[which], pairs.length, pairs.capacity)


def _keys_of(ctx: Context, key: Value, action: Any) -> Value:
    """`action(key)`, for each option of a key that is one of several known values."""
    key = ctx.resolve(key)
    if isinstance(key, Union):
        return ctx.each(key, action)
    return action(scalar(ctx.settled(key.node), key.type) if hasattr(key, "node") else key)


def lookup(ctx: Context, mapping: DictObject, key: Value) -> tuple[Node, Value]:
    """Whether `key` is present, and its value where it is."""
    content = ctx.read(mapping.cell)

    def one(key: Value) -> Value:
        lost = next((v for v in (content, key) if isinstance(v, Unusable)), None)
        if lost:
            return scalar(ir.poison(lost.reason), bool), Unusable(lost.reason, inert=False)
        fixed = _is_fixed_key(ctx, key)
        if not (content.length.high if mapping.keyed else content.items):
            return False, MISSING
        if mapping.keyed:
            found, position = _find_pair(ctx, content, key)
            value = sequences.item(ctx, content, position)[1]
        elif fixed:
            found, value = ir.const(True), content.items.get(key, MISSING)
        else:
            found, position = _locate(ctx, content, key)
            value = sequences.pick(ctx, list(content.items.values()), position, content)
        return scalar(ir.and_(found, guard_of(value, lambda v: v is not MISSING)), bool), value

    found, value = _keys_of(ctx, key, one)
    return node_of(found), without_missing(value)


def get_item(ctx: Context, mapping: DictObject, key: Value) -> Value:
    found, value = lookup(ctx, mapping, key)
    if mapping.cls is collections.Counter:
        return merge.merge(found, value, 0)
    if mapping.factory is None:
        ctx.fail_if(ir.not_(found), KeyError, repr(key) if is_known(key) else "no such key")
        return value

    def default() -> Value:
        made = ctx.call(mapping.factory)
        set_item(ctx, mapping, key, made)
        return made

    return ctx.branch(found, lambda: value, default)


@lists.changes
def set_item(ctx: Context, mapping: DictObject, key: Value, value: Value) -> None:
    """Store `value`; storing `MISSING` removes the key."""
    if value is MISSING and watching.is_watched(ctx, mapping):
        watching.note(ctx, mapping, lookup(ctx, mapping, key)[0])
    _keys_of(ctx, key, lambda each: ctx.write(mapping.cell, _with_entry(ctx, mapping, each, value)))


def _with_entry(ctx: Context, mapping: DictObject, key: Value, value: Value) -> Any:
    content = ctx.read(mapping.cell)
    if isinstance(key, Unusable):
        return Unusable(key.reason, inert=False)
    fixed = _is_fixed_key(ctx, key)
    if mapping.keyed:
        return _with_pair(ctx, content, key, value)
    items = dict(content.items)
    if fixed and mapping.cls is set and value is MISSING:
        # What a set once held bears on its order.
        return Entries(items | {key: MISSING}, False) if key in items else content
    if fixed:
        absent = ctx.decide(guard_of(items.get(key, MISSING), lambda v: v is MISSING))
        if absent or value is MISSING:
            items.pop(key, None)
        ordered = absent is not None or value is MISSING or next(reversed(items)) == key
        return Entries(
            items if value is MISSING else items | {key: value}, content.ordered and ordered
        )
    if value is not MISSING and not ctx.decide(lookup(ctx, mapping, key)[0]):
        _make_keyed(ctx, mapping)
        ctx.refuse("This dict or set cannot take a key that is only known at run time.")
    found, position = _locate(ctx, content, key) if items else (ir.const(False), ir.const(0))
    for i, (known, old) in enumerate(content.items.items()):
        items[known] = merge.merge(ir.and_(found, ir.equal(position, i)), value, old)
    return Entries(items, content.ordered and mapping.cls is not set)


def _make_keyed(ctx: Context, mapping: DictObject) -> None:
    """Start over with `mapping` as a sequence of pairs, unless that has been tried."""
    origins = mapping.sites or ([str(mapping.place)] if mapping.place else [])
    ctx.learn(ctx.knowledge.keyed, origins)


def _with_pair(ctx: Context, pairs: sequences.Content, key: Value, value: Value) -> Any:
    found, position = _find_pair(ctx, pairs, key) if pairs.length.high else (ir.const(False), None)
    cell = ctx.cell(pairs)

    def replace() -> None:
        assert position is not None
        if value is MISSING:
            return ctx.write(cell, sequences.without(ctx, pairs, position))
        kept = sequences.item(ctx, pairs, position)[0]
        ctx.write(cell, sequences.with_item(ctx, pairs, position, (kept, value)))

    def add() -> None:
        if value is not MISSING:
            ctx.write(cell, sequences.appended(ctx, pairs, (key, value)))

    ctx.branch(found, replace, add)
    return ctx.read(cell)


def delete_item(ctx: Context, mapping: DictObject, key: Value) -> None:
    if mapping.cls is not collections.Counter:
        ctx.fail_if(ir.not_(lookup(ctx, mapping, key)[0]), KeyError, "no such key")
    set_item(ctx, mapping, key, MISSING)


def size(ctx: Context, mapping: DictObject) -> Node:
    content = ctx.read(mapping.cell)
    if not isinstance(content, Entries):
        return (
            ir.poison(content.reason, ir.INT) if isinstance(content, Unusable) else content.length
        )
    present = [guard_of(value, lambda v: v is not MISSING) for value in content.items.values()]
    return ir.count(ir.pack(present, (len(present),), ir.BOOL))


def pairs_of(ctx: Context, mapping: DictObject, any_order: bool = False) -> sequences.Content:
    """The (key, value) pairs, in the order in which Python iterates over them."""
    content: Any = sequences.content_of(ctx, mapping)
    keys = None if mapping.keyed else _key_order(mapping, content)
    if keys is None and not any_order and (mapping.cls is set or not mapping.keyed):
        if mapping.cls is not set:
            _make_keyed(ctx, mapping)
        ctx.refuse(
            f"The order of this {mapping.cls.__name__} depends on how it came about.",
            'Iterate over sorted(...) of it, or pass backend="host".',
        )
    if mapping.keyed:
        return content
    pairs = [(key, content.items[key]) for key in (content.items if keys is None else keys)]
    if not any(_absent(value).high for _, value in pairs):
        return Slots.of(pairs)
    cell = ctx.cell(Slots.of(()))

    def add(key: Value, value: Value) -> None:
        ctx.write(cell, sequences.appended(ctx, ctx.read(cell), (key, without_missing(value))))

    for key, value in pairs:
        ctx.when(ir.not_(_absent(value)), functools.partial(add, key, value))
    return ctx.read(cell)


def _absent(value: Value) -> Node:
    return guard_of(value, lambda v: v is MISSING)


def _key_order(mapping: DictObject, entries: Entries) -> list | None:
    if mapping.cls is set:
        return set_order(mapping, entries)
    return list(entries.items) if entries.ordered else None


def certain_pairs(ctx: Context, mapping: DictObject) -> list[tuple[Any, Value]]:
    """The pairs of a dict with known keys, compiled once for each choice of those present."""
    entries: Any = sequences.content_of(ctx, mapping)
    if not entries.ordered:
        return lists.all_items(ctx, pairs_of(ctx, mapping))
    pairs = []
    for key, value in entries.items.items():
        absent = ctx.decide(_absent(value))
        if absent is None:
            raise Split([_absent(value), ir.not_(_absent(value))])
        if not absent:
            pairs.append((key, without_missing(value)))
    return pairs


@intrinsic
def absorb(ctx: Context, target: DictObject, source: Value) -> bool:
    """`target.update(source)`, if both have known keys. It needs no order, and passes on none."""
    source = ctx.resolve(source)
    alike = isinstance(source, DictObject) and (source.cls is set) == (target.cls is set)
    if not alike or not all(isinstance(ctx.read(m.cell), Entries) for m in (target, source)):
        return False
    entries = ctx.read(source.cell)
    for key, value in entries.items.items():
        store = functools.partial(set_item, ctx, target, key, without_missing(value))
        ctx.when(ir.not_(_absent(value)), store)
    if not entries.ordered:
        forget_order(ctx, target)
    return True


@intrinsic
def forget_order(ctx: Context, mapping: DictObject) -> Value:
    """Note that the order in which we filled `mapping` says nothing about Python's."""
    content = ctx.read(mapping.cell)
    if isinstance(content, Entries):
        ctx.write(mapping.cell, Entries(content.items, False))
    return mapping


class View(iteration.Iterable):
    """The result of `keys()`, `values()` or `items()`."""

    def __init__(
        self, mapping: DictObject, part: int | None, home: int, any_order: bool = False
    ) -> None:
        self.mapping, self.part, self.home, self._any_order = mapping, part, home, any_order
        self.cls = type([{}.keys(), {}.values(), {}.items()][2 if part is None else part])

    def size_of(self, ctx: Context) -> Node:
        return size(ctx, self.mapping)

    def content(self, ctx: Context) -> sequences.Content:
        pairs = pairs_of(ctx, self.mapping, self._any_order)
        return pairs if self.part is None else _component(ctx, pairs, self.part)

    def iterator(self, ctx: Context, backwards: bool = False) -> iteration.Iterator:
        content, count, seen = self.content(ctx), self.size_of(ctx), ctx.read(self.mapping.cell)
        lost_a_key = watching.watch(ctx, self.mapping)

        def check() -> None:
            if ctx.read(self.mapping.cell) is not seen:
                message = f"{self.mapping.cls.__name__} changed size during iteration"
                ctx.fail_if(ir.not_(ir.equal(self.size_of(ctx), count)), RuntimeError, message)
                replaced = "Replacing keys while iterating over them is not compiled."
                ctx.require(ir.not_(ctx.read(lost_a_key)), replaced)

        def get(index: Node) -> Value:
            index = ir.subtract(ir.subtract(content.length, 1), index) if backwards else index
            if ctx.read(self.mapping.cell) is seen:
                return sequences.item(ctx, content, index)
            # The loop has changed the dict, and Python shows its new values.
            old = sequences.item(ctx, keys, index)
            value = lookup(ctx, self.mapping, old)[1]
            return (old, value) if self.part is None else (old, value)[self.part]

        keys = _component(ctx, pairs_of(ctx, self.mapping, self._any_order), 0)
        return iteration.Guarded(iteration.Indexed(ctx, lambda: content.length, get), check)


@intrinsic
def in_any_order(ctx: Context, iterable: Value) -> Value:
    """`iterable`, for a use that does not depend on the order of a dict or set."""
    iterable = ctx.single(iterable)
    if isinstance(iterable, DictObject | View):
        mapping, part = (
            (iterable, 0) if isinstance(iterable, DictObject) else (iterable.mapping, iterable.part)
        )
        return View(mapping, part, ctx.path.segment, any_order=True)
    return iterable


for _name, _part in (("keys", 0), ("values", 1), ("items", None)):
    lowers(getattr(dict, _name), getattr(OrderedDict, _name), pure=False)(
        lambda ctx, mapping, part=_part: View(mapping, part, ctx.path.segment)
    )


@lowers(dict.get, pure=False)
def _get(ctx: Context, mapping: DictObject, key: Value, default: Value = None) -> Value:
    found, value = lookup(ctx, mapping, key)
    verdict = ctx.decide(found)
    return merge.merge(found if verdict is None else ir.const(verdict), value, default)


@lowers(dict.clear, OrderedDict.clear, set.clear, pure=False)
def _clear(ctx: Context, mapping: DictObject) -> None:
    watching.note(ctx, mapping, ir.less(0, size(ctx, mapping)))
    ctx.write(mapping.cell, Slots.of(()) if mapping.keyed else Entries({}))


@lowers(*(cls.copy for cls in (*DICT_TYPES, set)), pure=False)
def _copy(ctx: Context, mapping: DictObject) -> Value:
    content = ctx.read(mapping.cell)
    copy = DictObject(mapping.cls, ctx.path.segment, content, mapping.factory, mapping.keyed)
    ctx.create(copy).sites |= mapping.sites or {str(mapping.place)}
    return forget_order(ctx, copy) if mapping.cls is set else copy


lowers(set.add, pure=False)(lambda ctx, items, item: set_item(ctx, items, item, None))
lowers(set.discard, pure=False)(lambda ctx, items, item: set_item(ctx, items, item, MISSING))
lowers(set.remove, pure=False)(delete_item)


@intrinsic
def empty(ctx: Context, cls: type, factory: Value = None) -> Value:
    """A new dict or set of class `cls`."""
    if not is_immutable(factory):
        ctx.refuse("The default factory of this dict must not use local variables.")
    return new_dict(ctx, (), cls, factory)
