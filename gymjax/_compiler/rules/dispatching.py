"""Functions made by `functools.singledispatch`."""

import functools
import types
from typing import Any

from gymjax._compiler.heap.values import Place, Value, type_of
from gymjax._compiler.rules.context import Context

_GENERIC_CODE = getattr(functools.singledispatch(print), "__code__", None)


def is_generic(function: Any) -> bool:
    return isinstance(function, types.FunctionType) and function.__code__ is _GENERIC_CODE


def call_generic(ctx: Context, function: Any, args: tuple, kwargs: dict) -> Value:
    """Call the implementation that is registered for the type of the first argument."""
    if not args:
        ctx.throw(TypeError, f"{function.__name__} requires at least 1 positional argument")
    first = ctx.usable(args[0])
    chosen = function.dispatch(type_of(first))
    place = Place(function, function.__name__).attribute("registry").item(type_of(first))
    return ctx.call(ctx.world.value(chosen, place), first, *args[1:], **kwargs)
