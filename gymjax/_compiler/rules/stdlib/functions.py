"""What `functools` and `operator` make of functions."""

import collections
import functools
import inspect
import operator
import types
from typing import Any, NoReturn

from gymjax._compiler.heap.initial_heap import IMMUTABLE
from gymjax._compiler.rules import const_eval
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.language import attributes, hashing
from gymjax._compiler.rules.registry import lowers, polyfill
from gymjax._compiler.values.abstract import (
    OUTSIDE,
    AccessPath,
    Instance,
    Value,
    is_immutable,
    number_type,
    options_of,
    type_of,
)

_ASK_FOR_TYPES = frozenset({"isinstance", "type", "str", "repr"})


@polyfill(functools.partial, pure=False)
def _partial(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return lambda *more, **others: function(*args, *more, **{**kwargs, **others})


@lowers(functools.partial.__call__, pure=False)
def _call_partial(ctx: Context, partial: Instance, /, *args: Value, **kwargs: Value) -> Value:
    function, first, named = (
        attributes.get_attribute(ctx, partial, k) for k in ("func", "args", "keywords")
    )
    return ctx.call(function, *first, *args, **(ctx.read(named.cell).items | kwargs))


@polyfill(operator.itemgetter, pure=False)
def _itemgetter(first: Any, *more: Any) -> Any:
    return lambda x: (x[first], *[x[key] for key in more]) if more else x[first]


@polyfill(operator.attrgetter, pure=False)
def _attrgetter(first: str, *more: str) -> Any:
    def get(x: Any, path: str) -> Any:
        for name in path.split("."):
            x = getattr(x, name)
        return x

    return lambda x: tuple(get(x, path) for path in (first, *more)) if more else get(x, first)


@polyfill(functools.wraps, pure=False)
def _wraps(wrapped: Any) -> Any:
    # A closure's name and docstring are unusable in any case.
    return lambda wrapper: wrapper


@lowers(type(functools.cache(len)).__call__, pure=False)
def _call_cached(ctx: Context, cached: Instance, /, *args: Value, **kwargs: Value) -> Value:
    """Calls the function afresh, which is the same as long as it only maps values to values."""
    function = cached.source.__wrapped__
    if not is_immutable((*args, *kwargs.values())):
        _refuse_cache(ctx, function, "gets an object that may change")
    if hashing.has_own_hash((*args, *kwargs.values())):
        _refuse_cache(ctx, function, "gets a value with its own `__eq__` or `__hash__`")
    if _may_confuse_types(ctx, cached.source, (*args, *kwargs.values())):
        _refuse_cache(ctx, function, "tells apart numbers that its cache takes for equal")
    slots = ctx.random_slots
    with ctx.tracking() as (read, written):
        result = ctx.call(function, *args, **kwargs)
    if ctx.random_slots != slots or any(cell.home == OUTSIDE for cell in written):
        _refuse_cache(ctx, function, "has side effects")
    if not read.isdisjoint(ctx.heap.written_at):
        _refuse_cache(ctx, function, "reads a variable that changes")
    if _sees_objects(function, set()):
        _refuse_cache(ctx, function, "reads an object that may change")
    if not is_immutable(result):
        _refuse_cache(ctx, function, "returns an object that its callers share")
    return result


def _may_confuse_types(ctx: Context, cached: Any, values: tuple) -> bool:
    """Whether a function that asks for types gets, say, 1 and 1.0, which share an entry."""
    code = getattr(cached.__wrapped__, "__code__", None)
    if cached.cache_parameters()["typed"] or not _ASK_FOR_TYPES & set(
        code.co_names if code else ()
    ):
        return False
    seen = ctx.heap.tables.setdefault(cached, collections.defaultdict(set))
    for position, value in enumerate(values):
        seen[position].update(filter(None, (number_type(each) for _, each in options_of(value))))
    return any(len(kinds) > 1 for kinds in seen.values())


def _sees_objects(function: Any, seen: set) -> bool:
    """Whether a function, or one that it names, has a mutable global or free variable."""
    function = inspect.unwrap(function)
    if not isinstance(function, types.FunctionType) or const_eval.is_library(function):
        return not isinstance(function, (*IMMUTABLE, types.BuiltinFunctionType, tuple))
    if function in seen:
        return False
    seen.add(function)
    found = inspect.getclosurevars(function)
    return any(_sees_objects(each, seen) for each in {**found.globals, **found.nonlocals}.values())


def _refuse_cache(ctx: Context, function: Any, fault: str) -> NoReturn:
    ctx.refuse(
        f"`{function.__name__}` is cached and {fault}, so its results depend on earlier calls.",
        'Remove the cache, or pass backend="host".',
    )


_GENERIC_CODE = getattr(functools.singledispatch(print), "__code__", None)


def is_generic(function: Any) -> bool:
    return isinstance(function, types.FunctionType) and function.__code__ is _GENERIC_CODE


def call_generic(ctx: Context, function: Any, args: tuple, kwargs: dict) -> Value:
    """Call the implementation that is registered for the type of the first argument."""
    if not args:
        ctx.throw(TypeError, f"{function.__name__} requires at least 1 positional argument")
    first = ctx.usable(args[0])
    chosen = function.dispatch(type_of(first))
    place = AccessPath(function, function.__name__).attribute("registry").item(type_of(first))
    return ctx.call(ctx.heap.value(chosen, place), first, *args[1:], **kwargs)
