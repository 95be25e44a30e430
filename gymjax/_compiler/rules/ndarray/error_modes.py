"""What NumPy does about a floating-point error, by `np.seterr`, `np.errstate` and warning filters.

By default it does nothing that a result can show, and then no check is compiled.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.ir import Node
from gymjax._compiler.rules.context import Context, Directive
from gymjax._compiler.rules.language import warning_filters
from gymjax._compiler.rules.registry import lowers
from gymjax._compiler.values.abstract import Value
from gymjax._process.quiet import overheard

# Each kind of error, by NumPy's words for it.
KINDS = {
    "divide by zero": "divide",
    "overflow": "over",
    "underflow": "under",
    "invalid value": "invalid",
}
# The functions that these modules stand in for use no ufuncs, although their polyfills do.
_NOT_UFUNCS = tuple(
    f"gymjax._compiler.rules.{name}" for name in ("random", "scipy", "stdlib.mathematics")
)
_CALLS_BACK = (
    "NumPy would call the function given to `np.seterrcall` here, which compiled code cannot do. "
    'Pass backend="host".'
)


class _Errstate(Directive):
    def __init__(self, ctx: Context, modes: dict[str, str]) -> None:
        self.home, self.modes = ctx.path.segment, modes


@lowers(np.errstate, pure=False)
def _errstate(ctx: Context, *, call: Value = None, **modes: Value) -> Value:
    known = {kind: ctx.known(mode, "The mode") for kind, mode in modes.items()}
    with np.errstate():
        ctx.call_concrete(np.seterr, **known)
    chosen = {kind: known.get(kind) or known.get("all") for kind in KINDS.values()}
    return _Errstate(ctx, {kind: mode for kind, mode in chosen.items() if mode})


def _modes(ctx: Context) -> dict[str, Any]:
    if ctx.calls and (ctx.calls[-1].module or "").startswith(_NOT_UFUNCS):
        return dict.fromkeys(KINDS.values(), "ignore")
    blocks = (each.modes for each in ctx.directives if isinstance(each, _Errstate))
    return functools.reduce(operator.or_, blocks, dict(np.geterr()))


def are_noticed(ctx: Context) -> bool:
    """Whether some error may change what the env does here."""
    modes = _modes(ctx).values()
    return any(mode in ("raise", "call", "log") for mode in modes) or (
        "warn" in modes and True in warning_filters.outcomes(ctx, RuntimeWarning, None)
    )


def report(ctx: Context, words: str, operation: str, happened: Callable[[], Node]) -> None:
    """Do what NumPy does in the lanes where an error `happened`. `words` are a key of `KINDS`."""
    mode, message = _modes(ctx)[KINDS[words]], f"{words} encountered in {operation}"
    if mode == "raise":
        ctx.fail_if(happened(), FloatingPointError, message)
    elif mode == "warn":
        warn(ctx, message, happened)
    elif mode in ("call", "log"):
        ctx.require(ir.not_(happened()), _CALLS_BACK)


def warn(ctx: Context, message: str, happened: Callable[[], Node]) -> None:
    """A RuntimeWarning of NumPy's, in the lanes where its cause `happened`."""
    if warning_filters.is_error(ctx, RuntimeWarning, message):
        ctx.fail_if(happened(), RuntimeWarning, message)


@contextlib.contextmanager
def in_force(ctx: Context, operation: str) -> Iterator[None]:
    """Run real NumPy code quietly, then report its errors in the compiled program."""
    errors: list[str] = []
    with np.errstate(all="call", call=lambda words, _: errors.append(words)), overheard() as heard:
        yield
    for message in dict.fromkeys(heard):
        warn(ctx, message, lambda: ir.const(True))
    for words in dict.fromkeys(errors):
        report(ctx, words, operation, lambda: ir.const(True))
