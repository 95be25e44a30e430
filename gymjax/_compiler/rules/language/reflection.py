"""`getattr`, `hasattr`, `setattr` and `delattr`."""

from typing import Any

from gymjax._compiler import ir
from gymjax._compiler.heap.initial_heap import class_attribute
from gymjax._compiler.rules.context import Context, per_option
from gymjax._compiler.rules.iteration.iterables import Nothing
from gymjax._compiler.rules.language.attributes import (
    find_attribute,
    get_attribute,
    has_method,
    set_attribute,
)
from gymjax._compiler.rules.registry import lowers
from gymjax._compiler.values.abstract import (
    MISSING,
    Instance,
    Poison,
    Value,
    guard_of,
    is_missing,
    scalar,
    without_missing,
)


@per_option
def _catching(ctx: Context, value: Value, name: str) -> Value:
    """An attribute, or `MISSING` where reading it raises AttributeError."""
    computed = isinstance(value, Instance) and (
        isinstance(class_attribute(value.cls, name), property) or has_method(value, "__getattr__")
    )
    if not computed:
        return find_attribute(ctx, value, name)
    found = ctx.call(_or_absent, value, name)
    return ctx.each(found, lambda option: MISSING if option is Nothing else option)


def _or_absent(value: Any, name: str) -> Any:
    try:
        return getattr(value, name)
    except AttributeError:
        return Nothing


@lowers(getattr, pure=False)
def _getattr(ctx: Context, value: Value, name: Value, *default: Value) -> Value:
    name = ctx.known(name, "The attribute's name")
    if not default:
        return get_attribute(ctx, value, name)
    found = _catching(ctx, value, name)
    return ctx.branch(is_missing(found), lambda: default[0], lambda: without_missing(found))


@lowers(hasattr, pure=False)
def _hasattr(ctx: Context, value: Value, name: Value) -> Value:
    if isinstance(value, Poison):
        return value
    if guard_of(ctx.resolve(value), lambda v: isinstance(v, Poison)).high:
        return ctx.each(value, lambda each: _hasattr(ctx, each, name))
    found = _catching(ctx, value, ctx.known(name, "The attribute's name"))
    return scalar(ir.not_(is_missing(found)), bool)


@lowers(setattr, pure=False)
def _setattr(ctx: Context, target: Value, name: Value, value: Value) -> None:
    set_attribute(ctx, target, ctx.known(name, "The attribute's name"), value)


@lowers(delattr, pure=False)
def _delattr(ctx: Context, target: Value, name: Value) -> None:
    _setattr(ctx, target, name, MISSING)
