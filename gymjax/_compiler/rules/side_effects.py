"""Output, clocks, UUIDs and waiting: what a compiled env leaves out, and says so in `explain`."""

import datetime
import logging
import pprint
import time
import uuid
import warnings
from typing import Any

import numpy as np

from gymjax._compiler.heap.values import Place, Value
from gymjax._compiler.rules.context import Context, Scope
from gymjax._compiler.rules.registry import lowers
from gymjax._compiler.rules.text_methods import run_for_effect

_LEVELS = ("debug", "info", "warning", "error", "exception", "critical", "log")
_ROOT_LOGGER = Place(logging.root, "logger")
_CLOCKS = ("time", "perf_counter", "monotonic", "process_time")


def leave_out(what: str, *callables: Any) -> None:
    """Compile calls of `callables` to nothing."""

    @lowers(*callables, pure=False)
    def rule(ctx: Context, *args: Value, **kwargs: Value) -> None:
        _note(ctx, what)


def _note(ctx: Context, what: str) -> None:
    ctx.world.notes[f"{what} at {ctx.locations()[-1]}"] = None


@lowers(print, pure=False)
def _print(ctx: Context, *values: Value, **options: Value) -> None:
    for value in values:
        run_for_effect(ctx, str, [value])
    _note(ctx, "printing")


leave_out("printing", pprint.pprint)
leave_out("a warning", warnings.warn)
leave_out(
    "logging", *(getattr(owner, level) for owner in (logging, logging.Logger) for level in _LEVELS)
)
leave_out("waiting", time.sleep)
lowers(logging.getLogger, pure=False)(
    lambda ctx, name=None: ctx.world.value(logging.root, _ROOT_LOGGER)
)


@lowers(np.errstate, pure=False)
def _errstate(ctx: Context, **modes: Value) -> Value:
    if {"raise", "call"} & {ctx.known(mode) for mode in modes.values()}:
        ctx.refuse(
            "Floating-point errors cannot raise in compiled code.", "Test the values instead."
        )
    return Scope()


@lowers(
    *(getattr(time, name + suffix) for name in _CLOCKS for suffix in ("", "_ns")),
    *(datetime.datetime.now, datetime.datetime.today, datetime.date.today),
    pure=False,
)
def _clock(ctx: Context, *args: Value) -> Value:
    reading = ctx.unusable(
        "Compiled code has no clock.", hint='Count steps instead, or pass backend="host".'
    )
    ctx.world.clock_readings.add(reading.reason)
    return reading


@lowers(uuid.uuid4, pure=False)
def _new_uuid(ctx: Context) -> Value:
    return ctx.unusable(
        "Compiled code has no UUIDs.", hint='Count with an integer, or pass backend="host".'
    )
