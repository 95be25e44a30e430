"""Strings. One that depends on the run is one of a few known strings, or else unusable."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.heap.values import (
    Array,
    Scalar,
    Unusable,
    Value,
    is_known,
    options_of,
    rebuild_tuple,
    scalar,
)
from gymjax._compiler.rules import native
from gymjax._compiler.rules.context import MAX_CASES, Context
from gymjax._compiler.rules.registry import lowers
from gymjax._compiler.rules.text_methods import run_for_effect
from gymjax._core.quiet import quietly

_MAX_COMBINATIONS = 64
NOT_KNOWN = "Text that depends on run-time values cannot be compiled."


def _cases(ctx: Context, value: Value) -> list[tuple[ir.Node, Value]] | None:
    """The few known values that `value` can have, with their conditions."""
    cases = []
    for guard, option in options_of(ctx.resolve(value)):
        if isinstance(option, Scalar) and option.node.dtype.kind in "biu" and option.node.runtime:
            low, high = ctx.bounds(option.node)
            if high - low >= MAX_CASES:
                return None
            numbers = [ir.const(n, option.node.dtype) for n in range(low, high + 1)]
            cases += [
                (ir.and_(guard, ir.equal(option.node, n)), scalar(n, option.type)) for n in numbers
            ]
        elif is_known(option):
            cases.append((guard, option))
        else:
            return None
    return cases


def make_text(ctx: Context, function: Callable[..., Any], values: Sequence[Value]) -> Value:
    """`function(*values)`, for a function that only formats."""
    try:
        return native.NativeCall(ctx).run(function, tuple(values), {})
    except native.NotKnown:
        pass
    lost = next((value for value in values if isinstance(value, Unusable)), None)
    choices = [_cases(ctx, value) for value in values]
    combinations = math.prod(len(each or ()) for each in choices)
    if lost or None in choices or combinations > _MAX_COMBINATIONS:
        _raise_as_formatting_would(ctx, function, values)
        return Unusable(lost.reason) if lost else ctx.unusable(NOT_KNOWN)

    def expand(chosen: tuple) -> Value:
        if len(chosen) == len(values):
            return ctx.attempt(function, *chosen)
        cases = choices[len(chosen)] or []
        return ctx.cases([(guard, lambda v=value: expand((*chosen, v))) for guard, value in cases])

    return expand(())


def _raise_as_formatting_would(
    ctx: Context, function: Callable[..., Any], values: Sequence[Value]
) -> None:
    """Whether a format suits a value depends on its type alone, so an example tells."""

    def try_with(chosen: tuple) -> None:
        if len(chosen) < len(values):
            ctx.each(values[len(chosen)], lambda option: try_with((*chosen, option)))
            return
        with contextlib.suppress(native.NotKnown):
            examples = [_example(each) for each in chosen]
            with quietly():
                ctx.attempt(function, *examples)

    if math.prod(len(options_of(ctx.resolve(value))) for value in values) <= _MAX_COMBINATIONS:
        try_with(())


def _example(value: Value) -> Any:
    if isinstance(value, Scalar):
        return value.type(1)
    if isinstance(value, Array) and not value.extents:
        return np.ones(value.shape, value.dtype)
    if isinstance(value, tuple):
        return rebuild_tuple(type(value), map(_example, value))
    if not is_known(value):
        raise native.NotKnown
    return value


def concatenate(ctx: Context, parts: Sequence[Value]) -> Value:
    return make_text(ctx, lambda *texts: "".join(texts), parts)


def _formatter(function: Callable[..., Any]) -> None:
    @lowers(function, pure=False)
    def rule(ctx: Context, *args: Value, **kwargs: Value) -> Value:
        if function in (str.__mod__, bytes.__mod__) and isinstance(args[1], tuple):
            run_for_effect(ctx, function, args[1])
            return make_text(ctx, lambda template, *values: template % values, (args[0], *args[1]))
        run_for_effect(ctx, function, (*args, *kwargs.values()))

        def call(*values: Any) -> Any:
            return function(
                *values[: len(args)], **dict(zip(kwargs, values[len(args) :], strict=True))
            )

        return make_text(ctx, call, (*args, *kwargs.values()))


for _function in (str, repr, ascii, format, str.format, str.__mod__, bytes.__mod__):
    _formatter(_function)


@lowers(str.join, pure=False)
def _join(ctx: Context, separator: str, parts: Value) -> Value:
    items = ctx.call(tuple, parts)
    if not isinstance(items, tuple):
        return make_text(ctx, str.join, (separator, items))
    return make_text(ctx, lambda *texts: separator.join(texts), items)
