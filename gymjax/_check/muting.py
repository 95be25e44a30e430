"""Running the original quietly, but with the warnings that the user has made errors."""

import contextlib
import re
import time
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from gymjax._compiler.driver.program import Program
from gymjax._process.per_thread import PerThread, overlaid
from gymjax._process.quiet import silenced

T = TypeVar("T")
_ANY_TEXT, _NO_TEXT = re.compile(""), re.compile("(?!)")
# Compiled code leaves out Gymnasium's own warnings, whatever the filters.
_GYMNASIUM_ADVICE = ("ignore", None, Warning, re.compile(r"gym(nasium)?\."), 0)
_NUMPY_WARNINGS = ("ignore", None, RuntimeWarning, None, 0)
_ignores_numpy = ContextVar("gymjax_ignores_numpy", default=False)


class _Unheeded(BaseException):
    """NumPy's warning was only an error by a filter that the compiler does not go by."""


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """Drop this thread's prints, warnings and sleep, and undo its `np.seterr`. Errors raise."""
    entries = [_GYMNASIUM_ADVICE, *[_NUMPY_WARNINGS] * _ignores_numpy.get(), *warnings.filters]
    with silenced(), np.errstate(), contextlib.ExitStack() as undo:
        undo.enter_context(overlaid(time, {"sleep": lambda seconds: None}))
        if any(action == "error" for action, *_ in entries):
            filters: Any = warnings.filters
            for action, text, *rest in reversed(entries):
                pattern = re.compile(re.escape(text)) if isinstance(text, str) else text
                here = PerThread(pattern or _ANY_TEXT, _NO_TEXT)
                filters.insert(0, ("error" if action == "error" else "ignore", here, *rest))
                undo.callback(_discard, filters, filters[0])
        yield


def _discard(filters: list, entry: tuple) -> None:
    with contextlib.suppress(ValueError):  # The env may have reset the filters.
        filters.remove(entry)


def allowing_for_test_runners(work: Callable[[], T]) -> T:
    """Do `work`, and again without NumPy's warnings if `note_exception` asks for that.

    A filter that makes every warning an error, as a test runner's does, changes a compiled env
    only where its code expects NumPy's warnings to raise.
    """
    try:
        return work()
    except _Unheeded:
        token = _ignores_numpy.set(True)
    try:
        return work()
    finally:
        _ignores_numpy.reset(token)


def note_exception(error: Exception, program: Program) -> None:
    """Call this with what the original raises."""
    if type(error) is not RuntimeWarning or _ignores_numpy.get():
        return
    categories = [category for action, _, category, *_ in warnings.filters if action == "error"]
    kinds = [failure.kind for failure in list(program.failures.values())]
    if Warning in categories and RuntimeWarning not in (*categories, *kinds):
        raise _Unheeded
