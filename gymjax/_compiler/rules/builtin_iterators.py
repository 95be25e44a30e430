"""`range`, `enumerate`, `zip`, `reversed`, `iter` and `next`."""

import itertools

from gymjax._compiler import ir
from gymjax._compiler.heap.values import (
    DictObject,
    Instance,
    ListObject,
    Range,
    Value,
    is_known,
    node_of,
    scalar,
)
from gymjax._compiler.rules import attributes, items, iteration, lists, mappings, operands
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.iteration import Generator, Indexed, Iterator, Zipped, iterate
from gymjax._compiler.rules.models import iterables
from gymjax._compiler.rules.registry import lowers

_ENDLESS = 2**31 - 1


@lowers(range, pure=False)
def _range(ctx: Context, *args: Value) -> Value:
    parts = [scalar(ctx.settled(operands.index_node(ctx, arg)), int) for arg in args]
    if is_known(tuple(parts)) or not 0 < len(parts) < 4:
        return ctx.attempt(range, *parts)
    start, stop, step = (0, parts[0], 1) if len(parts) == 1 else (*parts, 1)[:3]
    ctx.fail_if(ir.equal(node_of(step), 0), ValueError, "range() arg 3 must not be zero")
    return Range(start, stop, step)


lowers(slice, pure=False)(lambda ctx, *args: ctx.attempt(slice, *args))


def _source(ctx: Context, iterable: Value) -> Value:
    iterable = ctx.resolve(iterable)
    return iteration.own_iterable(ctx, iterable) if isinstance(iterable, Instance) else iterable


@lowers(itertools.count, pure=False)
def _count(ctx: Context, start: Value = 0, step: Value = 1) -> Value:
    first, stride = (operands.index_node(ctx, each) for each in (start, step))
    endless = Indexed(
        ctx,
        lambda: ir.const(_ENDLESS, ir.INT),
        lambda i: scalar(ir.add(first, ir.multiply(i, stride)), int),
    )
    endless.has_next = lambda ctx: ir.const(True)
    endless.remaining = lambda ctx: (None, True)
    return endless


@lowers(enumerate, pure=False)
def _enumerate(ctx: Context, iterable: Value, start: Value = 0) -> Value:
    iterable = _source(ctx, iterable)
    if isinstance(iterable, Generator):
        return ctx.call(iterables.enumerate_generator, iterable, start)
    inner = iterate(ctx, iterable)
    return Zipped(ctx, [_count(ctx, start), inner])


@lowers(zip, pure=False)
def _zip(ctx: Context, *parts: Value, strict: Value = False) -> Value:
    parts = tuple(_source(ctx, part) for part in parts)
    if any(isinstance(part, Iterator) for part in parts) and len(set(map(id, parts))) < len(parts):
        ctx.refuse("`zip` over one iterator twice is not compiled.", "Use slices instead.")
    if ctx.known(strict):
        return ctx.call(iterables.zip_strictly, *parts)
    lazy = [position for position, part in enumerate(parts) if isinstance(part, Generator)]
    if lazy:
        others = [iterate(ctx, part) for position, part in enumerate(parts) if position != lazy[0]]
        return ctx.call(iterables.zip_generator, parts[lazy[0]], lazy[0], tuple(others))
    return Zipped(ctx, [iterate(ctx, part) for part in parts])


@lowers(reversed, pure=False)
def _reversed(ctx: Context, sequence: Value) -> Value:
    sequence = ctx.usable(sequence)
    if isinstance(sequence, ListObject):
        return iteration.Backwards(ctx, sequence)
    if isinstance(sequence, Instance) and attributes.has_method(sequence, "__reversed__"):
        return attributes.call_method(ctx, sequence, "__reversed__")
    if isinstance(sequence, mappings.View) or (
        isinstance(sequence, DictObject) and sequence.cls is not set
    ):
        return iteration.Backwards(ctx, ctx.new_list(lists.collect(ctx, sequence)))
    length = node_of(items.length(ctx, sequence))
    last = ir.subtract(length, 1)
    return Indexed(
        ctx,
        lambda: length,
        lambda i: items.get_item(ctx, sequence, scalar(ir.subtract(last, i), int)),
    )


@lowers(iter, pure=False)
def _iter(ctx: Context, iterable: Value) -> Value:
    iterable = _source(ctx, iterable)
    return iterable if isinstance(iterable, Generator) else iterate(ctx, iterable)


@lowers(next, pure=False)
def _next(ctx: Context, iterator: Value, *default: Value) -> Value:
    iterator = ctx.usable(iterator)
    if isinstance(iterator, Generator):
        return ctx.call(iterables.first_item, iterator, *default)
    if not isinstance(iterator, Iterator):
        if isinstance(iterator, Instance) and attributes.has_method(iterator, "__next__"):
            return ctx.call(iterables.next_of_object, iterator, *default)
        ctx.throw(TypeError, "the object is not an iterator")
    otherwise = (lambda: default[0]) if default else lambda: ctx.throw(StopIteration, "")
    return ctx.branch(iterator.has_next(ctx), lambda: iterator.next(ctx), otherwise)
