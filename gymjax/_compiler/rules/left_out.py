"""Calls whose result cannot be compiled. One is left out only if it is known when it raises.

That holds for a function that raises for some types and shapes, whatever the values: a call on
examples then shows what every call would do, and what kind of value it gives.
"""

import datetime
import operator
import uuid
from collections.abc import Mapping
from typing import Any

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.errors import CompileError, Kind
from gymjax._compiler.heap.initial_heap import IMMUTABLE, class_attribute
from gymjax._compiler.heap.memory import read_array
from gymjax._compiler.rules.context import Context
from gymjax._compiler.values.abstract import (
    MISSING,
    NUMBER_DTYPES,
    Array,
    BoundMethod,
    ListObject,
    Poison,
    Scalar,
    UnrolledSequence,
    Value,
    is_known,
    rebuild_tuple,
    type_of,
)
from gymjax._process.quiet import quietly

_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_OPERATORS = (*_COMPARISONS, operator.add, operator.sub, operator.mul, operator.neg, len)
_TEXT_MAKERS = (np.array2string, np.array_str, np.array_repr, np.format_float_positional)
_JOINS = (np.append, np.concatenate, np.hstack, np.vstack, np.column_stack)
# Neither their errors nor the shapes of their results depend on the values in an array.
_BY_SHAPE = (
    *(np.partition, np.argpartition, np.corrcoef, np.cov, np.gradient, np.unwrap, np.angle),
    *(np.nanmean, np.nanmedian, np.nanstd, np.nanvar, np.nanmin, np.nanmax, np.sinc, np.i0),
    *(np.fft.fft, np.fft.rfft, np.ndarray.tobytes, bin, hex, oct),
)
# The same for errors, as long as the values are finite.
_IF_FINITE = (
    *(np.roots, np.linalg.eig, np.linalg.eigh, np.linalg.eigvals, np.linalg.eigvalsh),
    *(np.linalg.svd, np.linalg.pinv, np.linalg.cond, np.linalg.matrix_rank),
)
# What raises for no short sequence raises for no longer one.
_AT_ANY_LENGTH = (*_JOINS, np.array, np.mean, np.std, np.var, np.sum, float, round, format)
_CLOCK_METHODS = ("strftime", "isoformat", "timestamp", "total_seconds", "date", "time")
_TEXT_METHODS_THAT_RAISE = ("index", "rindex", "format", "format_map", "encode", "decode")
_DATA = (str, bytes, uuid.UUID, datetime.date, datetime.time, datetime.timedelta, np.generic)


def call(
    ctx: Context,
    reason: CompileError,
    function: Any,
    args: tuple,
    kwargs: Mapping[str, Value] | None = None,
) -> Value:
    """What stands for the result of a pure call that `reason` keeps from being compiled.

    Raises `reason` if the call might raise in some runs only.
    """
    if is_vouched_for(ctx, reason, function):
        return Poison(reason)
    examples = _Examples(ctx, reason, any_length=function in _TEXT_MAKERS)
    real_args = examples.of(args)
    real_kwargs = {name: examples.of(value) for name, value in (kwargs or {}).items()}
    if function in _IF_FINITE and not (examples.unusable or ctx.handlers):
        for node in (node for node in examples.numbers if node.dtype.kind == "f"):
            finite = ir.reduce(np.logical_and, ir.ufunc(np.isfinite, node), tuple(range(node.ndim)))
            ctx.require(finite, f"`{function.__name__}` is not compiled for NaN or infinity.")
    elif not _raises_by_type(ctx, function, examples):
        raise reason
    with np.errstate(all="ignore"), quietly():
        result = ctx.call_concrete(function, *real_args, **real_kwargs)
    if function in _IF_FINITE:
        return Poison(reason, inert=False)
    if isinstance(result, np.ndarray) and result.dtype.kind in "biuf" and not examples.unusable:
        return ctx.new_array(ctx.unknown(reason, result.dtype, result.shape))
    return like(ctx, reason, result)


def is_vouched_for(ctx: Context, reason: CompileError, function: Any = None) -> bool:
    """Whether work on a value can be skipped, since another compilation has its errors."""
    return reason._kind is Kind.HYPOTHETICAL and (not ctx.handlers or function in _AT_ANY_LENGTH)


def no_clock(ctx: Context) -> CompileError:
    """Why a reading of a clock cannot be compiled."""
    hint = 'Count steps instead, or pass backend="host".'
    return ctx.error("Compiled code has no clock.", hint, Kind.CLOCK)


def like(ctx: Context, reason: CompileError, example: Any) -> Value:
    """An unknown value of the same type as `example`."""
    if type(example) in NUMBER_DTYPES:
        return Scalar(ctx.unknown(reason, NUMBER_DTYPES[type(example)]), type(example))
    if isinstance(example, (*_DATA, tuple, np.ndarray)):
        return Poison(reason, not isinstance(example, np.ndarray), example)
    return Poison(reason, inert=False)


def attribute(ctx: Context, value: Poison, name: str) -> Value:
    if is_vouched_for(ctx, value.reason):
        return value
    if not isinstance(value.example, _DATA):
        raise value.reason
    member = class_attribute(type(value.example), name)
    if callable(member):
        return BoundMethod(member, value)
    found = getattr(value.example, name, MISSING)
    return found if found is MISSING else like(ctx, value.reason, found)


def item(ctx: Context, value: Poison, index: Value) -> Value:
    """`value[index]`. Only a slice is sure to lie within it."""
    first = index[0] if isinstance(index, tuple) and index else index
    at_an_end = type(first) is int and first in (0, -1)
    if is_vouched_for(ctx, value.reason) and (at_an_end or isinstance(first, slice)):
        return value
    if not isinstance(index, slice) or not is_known(index.step):
        raise value.reason
    if not isinstance(value.example, str | bytes | tuple):
        raise value.reason
    ctx.call_concrete(operator.getitem, value.example, _Examples(ctx, value.reason).of(index))
    return Poison(value.reason, value.inert, value.example)


def _raises_by_type(ctx: Context, function: Any, examples: "_Examples") -> bool:
    only_clocks = all(each.reason._kind is Kind.CLOCK for each in examples.unusable)
    # What a clock decides differs between two runs in Python too, but a handler can act on it.
    is_harmless = not ctx.handlers or getattr(function, "__name__", "") in _CLOCK_METHODS
    if examples.unusable and only_clocks and is_harmless and not examples.numbers:
        return True
    kinds = {type(each.example) for each in examples.unusable}
    if np.ndarray in kinds:
        return function in _JOINS
    if any(issubclass(kind, tuple) for kind in kinds):
        return function in (operator.add, len)
    if getattr(function, "__objclass__", None) in (str, bytes):
        return function.__name__ not in _TEXT_METHODS_THAT_RAISE
    if examples.unusable:
        return function in _OPERATORS
    return isinstance(function, np.ufunc) or function in (*_BY_SHAPE, *_TEXT_MAKERS)


class _Examples:
    """Makes real values with the types and shapes of run-time ones, and notes what it replaced."""

    def __init__(self, ctx: Context, reason: CompileError, any_length: bool = False) -> None:
        self._ctx = ctx
        self._reason = reason
        self._any_length = any_length
        self.numbers: list[ir.Node] = []
        self.unusable: list[Poison] = []

    def of(self, value: Value) -> Any:
        value = self._ctx.split_union(value)
        if isinstance(value, tuple):
            return rebuild_tuple(type(value), map(self.of, value))
        if isinstance(value, slice):
            return slice(*self.of((value.start, value.stop, value.step)))
        if isinstance(value, Scalar):
            self.numbers.append(value.node)
            return value.type(1)
        if isinstance(value, Array) and (self._any_length or not value.extents):
            self.numbers.append(read_array(self._ctx, value))
            return np.ones(value.shape, value.dtype)
        if isinstance(value, Poison) and value.example is not MISSING:
            self.unusable.append(value)
            return value.example
        content = self._ctx.read(value.cell) if isinstance(value, ListObject) else None
        if isinstance(content, UnrolledSequence) and content.length.is_const:
            return type_of(value)(map(self.of, content.items))
        # A function might be called, and do anything.
        if isinstance(value, IMMUTABLE) and (isinstance(value, type) or not callable(value)):
            return value
        raise self._reason
