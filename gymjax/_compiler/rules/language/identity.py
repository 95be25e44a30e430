"""The `is` operator."""

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.heap import merge
from gymjax._compiler.ir import Node
from gymjax._compiler.rules.context import Context
from gymjax._compiler.values.abstract import (
    MISSING,
    Array,
    GuardedUnion,
    HeapObject,
    Poison,
    Value,
    guard_of,
    is_known,
    node_of,
    number_type,
    options_of,
    same_object,
    scalar,
    type_of,
)


def identical(ctx: Context, left: Value, right: Value) -> Node:
    """`left is right`."""
    pairs = [
        (ir.and_(g, h), scalar(_identical(ctx, a, b), bool))
        for g, a in options_of(ctx.resolve(left))
        for h, b in options_of(ctx.resolve(right))
    ]
    if all(isinstance(same, bool) for _, same in pairs):
        return guard_of(GuardedUnion(tuple(pairs)), bool)
    return node_of(merge.first_of(pairs))


def _identical(ctx: Context, a: Value, b: Value) -> Node:
    for value in (a, b):
        if isinstance(value, Poison):
            is_something = value.example is not MISSING and (a is None or b is None)
            return ir.const(False) if is_something else ctx.unknown(value.reason)
    if type_of(a) is not type_of(b):
        return ir.const(False)
    if type_of(a) in (bool, np.bool_):
        return ir.equal(node_of(a), node_of(b))
    if a is not b and isinstance(a, Array):
        return _one_array(ctx, a, b)
    if a is not b and isinstance(a, HeapObject):
        return _one_object(ctx, a, b)
    # Whether two equal values are one object depends on how Python came by them.
    is_value = number_type(a) or isinstance(a, tuple | str | bytes)
    if a is not b and is_value and (not is_known((a, b)) or a == b):
        cause = "`is` between numbers, strings or tuples is not compiled."
        return ir.poison(ctx.error(cause, "Use == instead."))
    return ir.const(a is b)


def _one_object(ctx: Context, a: HeapObject, b: HeapObject) -> Node:
    ctx.need_identity(a)
    ctx.need_identity(b)
    return same_object(a, b)


def _one_array(ctx: Context, a: Array, b: Array) -> Node:
    if (a.shape, a.strides) != (b.shape, b.strides) and not (a.extents or b.extents):
        return ir.const(False)
    same_memory = _one_object(ctx, a.buffer, b.buffer)
    if not (a.may_be_view or b.may_be_view):
        return same_memory
    alike = ir.and_(same_memory, ir.equal(a.offset, b.offset))
    ctx.require(ir.not_(alike), "Whether two equal views of an array are one object is not known.")
    return ir.const(False)
