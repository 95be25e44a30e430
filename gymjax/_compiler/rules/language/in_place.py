"""Augmented assignment, which changes a mutable value where it is."""

import collections

from gymjax._compiler import ir
from gymjax._compiler.rules.containers import sequences, sets
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.iteration import mutation_guard
from gymjax._compiler.rules.language import attributes
from gymjax._compiler.rules.language.operator_table import BINARY, Operator
from gymjax._compiler.rules.language.operators import binary
from gymjax._compiler.rules.ndarray import operands, ufuncs
from gymjax._compiler.rules.ndarray.shapes import Operand
from gymjax._compiler.values.abstract import (
    Array,
    DictObject,
    Instance,
    ListObject,
    Poison,
    Value,
    is_immutable,
    type_of,
)


def in_place(ctx: Context, name: str, left: Value, right: Value) -> Value:
    """The value that `left op= right` stores."""
    left = ctx.resolve(left)
    if is_immutable(left):
        return binary(ctx, name, left, right)
    return ctx.each(left, lambda a: ctx.splitting(lambda: _in_place(ctx, BINARY[name], a, right)))


def _in_place(ctx: Context, op: Operator, a: Value, b: Value) -> Value:
    if isinstance(a, Poison) and not a.inert:
        raise a.reason
    if isinstance(a, Array):
        found = binary(ctx, op.name, a, b)
        if isinstance(found, Poison):
            return ufuncs.deliver(ctx, Operand(ir.poison(found.reason, a.dtype)), a)
        ctx.each(found, lambda each: ufuncs.deliver(ctx, operands.operand(ctx, each), a))
    elif isinstance(a, ListObject) and op.name == "add" and isinstance(ctx.split_union(b), Array):
        # Python asks the array first, so this makes a new array and leaves the list alone.
        return binary(ctx, op.name, a, b)
    elif isinstance(a, ListObject) and a.cls is not tuple and op.name == "add":
        ctx.call(a.cls.extend, a, b)
    elif isinstance(a, ListObject) and a.cls is not tuple:
        found = ctx.usable(binary(ctx, op.name, a, b))
        if not isinstance(found, ListObject):
            return found
        if a.cls is collections.deque:
            before, after = (sequences.content_of(ctx, each).length for each in (a, found))
            mutation_guard.note(ctx, a, ir.not_(ir.equal(before, after)))
        ctx.write(a.cell, ctx.read(found.cell))
    elif isinstance(a, DictObject) and a.cls is not collections.Counter and op.name == "or":
        if a.cls is set and type_of(ctx.usable(b)) not in (set, frozenset):
            return binary(ctx, op.name, a, b)
        ctx.call(attributes.get_attribute(ctx, a, "update"), b)
    elif isinstance(a, DictObject):
        ctx.call(sets.replace_content, a, binary(ctx, op.name, a, b))
    elif isinstance(a, Instance) and attributes.has_method(a, f"__i{op.name}__"):
        outcome = attributes.call_method(ctx, a, f"__i{op.name}__", b)
        return ctx.each(outcome, lambda v: binary(ctx, op.name, a, b) if v is NotImplemented else v)
    else:
        return binary(ctx, op.name, a, b)
    return a
