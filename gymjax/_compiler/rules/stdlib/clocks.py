"""Clocks, UUIDs and waiting: what a compiled env leaves out, and says so in `explain`."""

import datetime
import time
import uuid
from typing import Any

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.errors import Kind
from gymjax._compiler.rules import left_out
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.registry import lowers
from gymjax._compiler.values.abstract import Value, node_of, number_type

_TIMERS = ("time", "perf_counter", "monotonic", "process_time")
_CLOCKS = (
    *(getattr(time, name + suffix) for name in _TIMERS for suffix in ("", "_ns")),
    *(datetime.datetime.now, datetime.datetime.today, datetime.date.today),
)


@lowers(time.sleep, pure=False)
def _sleep(ctx: Context, seconds: Value, /) -> None:
    def check(value: Value) -> None:
        kind = number_type(ctx.usable(value))
        if kind is None:
            ctx.refuse("Waiting is only compiled for a number of seconds.")
        # Python takes only some types of number.
        ctx.call_concrete(time.sleep, kind(0))
        node = node_of(value)
        is_invalid = ir.not_(ir.less_equal(0, node))
        ctx.fail_if(is_invalid, ValueError, "sleep length must be non-negative")
        if node.dtype.kind == "f":
            ctx.fail_if(ir.ufunc(np.isinf, node), OverflowError, "the time is out of range")

    ctx.each(seconds, check)
    ctx.note_left_out("waiting")


@lowers(*_CLOCKS, pure=False, takes_target=True)
def _read_clock(ctx: Context, read: Any, /, *args: Value, **kwargs: Value) -> Value:
    def real(zone: Value) -> Any:
        return getattr(zone, "source", None) or ctx.known(zone)

    options = {name: real(option) for name, option in kwargs.items()}
    example = ctx.call_concrete(read, *map(real, args), **options)
    return left_out.like(ctx, left_out.no_clock(ctx), example)


@lowers(uuid.uuid4, pure=False)
def _new_uuid(ctx: Context) -> Value:
    hint = 'Count with an integer, or pass backend="host".'
    reason = ctx.error("Compiled code has no UUIDs.", hint, Kind.NEVER)
    return left_out.like(ctx, reason, uuid.UUID(int=1))
