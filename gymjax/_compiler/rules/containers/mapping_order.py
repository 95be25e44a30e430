"""The order in which Python would iterate over a dict or a set, where it can be told."""

import numpy as np

from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.registry import intrinsic
from gymjax._compiler.values.abstract import MISSING, DictObject, Entries, Value, is_known


class SetInOrder(Entries):
    """The items of a real set, in the order in which it gave them."""


def set_order(members: DictObject, entries: Entries) -> list | None:
    """The items that a set may hold in Python's order, if that can be told.

    It follows from the hash table, and so from all that was ever added and removed.
    """
    keys = [key for key, value in entries.items.items() if value is not MISSING]
    outside = members.place is not None
    if len(keys) < 2 or type(entries) is SetInOrder:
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


def key_order(mapping: DictObject, entries: Entries) -> list | None:
    if mapping.cls is set:
        return set_order(mapping, entries)
    return list(entries.items) if entries.ordered else None


@intrinsic
def forget_order(ctx: Context, mapping: DictObject) -> Value:
    """Note that the order in which we filled `mapping` says nothing about Python's."""
    content = ctx.read(mapping.cell)
    if isinstance(content, Entries):
        ctx.write(mapping.cell, Entries(content.items, False))
    return mapping
