"""Measuring the work that Python code does, and stopping it if it never ends."""

import contextlib
import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any


class Stuck(BaseException):
    """The code ran for too long. No `except Exception` catches it."""


def lines_run(work: Callable[[], Any]) -> int:
    """Do `work`, and count the lines of Python that it takes."""
    count, outer = 0, sys.gettrace()

    def trace(frame: Any, event: str, argument: Any) -> Any:
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(outer)
    return count


@contextlib.contextmanager
def interrupted_after(seconds: float) -> Iterator[None]:
    """Raise `Stuck` in the block. Unlike a signal, this works in any thread."""
    arguments = ctypes.c_ulong(threading.get_ident()), ctypes.py_object(Stuck)
    timer = threading.Timer(seconds, ctypes.pythonapi.PyThreadState_SetAsyncExc, arguments)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
