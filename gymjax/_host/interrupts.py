"""Letting Ctrl-C stop a jitted run.

Python acts on a signal only when its main thread runs Python code. During a jitted call that
thread mostly waits in XLA while other threads run the callbacks, so they must notice the signal.
"""

import _thread
import contextlib
import ctypes
import os
import queue
import signal
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_POLL_SECONDS = 0.1


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, on its way out of a callback in the main thread.

    XLA keeps only the text of an exception. When it drops this one, the signal is pending again,
    so that the caller gets a real KeyboardInterrupt, which `except Exception` cannot swallow.
    """

    __del__ = staticmethod(_thread.interrupt_main)


class _Watch:
    """Reads the numbers of signals from a pipe, to which the interpreter's own handler writes."""

    def __init__(self) -> None:
        self.reader, self.writer = os.pipe()
        os.set_blocking(self.reader, False)
        os.set_blocking(self.writer, False)
        # Emptied when the main thread next runs Python code, which is when it handles signals.
        self._main_is_waiting: set[bool] = set()
        api = ctypes.pythonapi
        self._empty_set = ctypes.cast(api.PySet_Clear, ctypes.c_void_p)
        signature = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object)
        self._call_in_main = signature(("Py_AddPendingCall", api))

    def unhandled_interrupt(self) -> bool:
        """Whether SIGINT has come since the last look, with the main thread waiting throughout."""
        signals = b""
        with contextlib.suppress(BlockingIOError):
            signals = os.read(self.reader, 1 << 16)
        if self._main_is_waiting:
            return signal.SIGINT in signals
        self._main_is_waiting.add(True)
        if self._call_in_main(self._empty_set, self._main_is_waiting) != 0:
            self._main_is_waiting.clear()
        return False


_watch: _Watch | None = None


def start_watching() -> None:
    """Take the process's signal wakeup descriptor, unless something else has it."""
    global _watch
    if os.name != "posix" or not in_main_thread():
        return
    if _watch is None:
        _watch = _Watch()
        os.register_at_fork(after_in_child=_stop_watching)
    previous = signal.set_wakeup_fd(_watch.writer, warn_on_full_buffer=False)
    if previous not in (-1, _watch.writer):
        signal.set_wakeup_fd(previous)


def raise_if_interrupted() -> None:
    """In another thread, raise for a Ctrl-C that the main thread cannot act on yet."""
    # A helper leaves that to the thread that waits for it.
    if _watch is None or in_main_thread() or isinstance(threading.current_thread(), _Helper):
        return
    if not _watch.unhandled_interrupt():
        return
    # A handler of the user's own may mean to let the run finish.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        raise KeyboardInterrupt


def interruptibly(function: Callable[[], T]) -> T:
    """`function()`, which Ctrl-C ends even while it is blocked, as on a simulator that has hung.

    Only in the main thread does a signal end a blocked call. Any other hands the call over to a
    thread that it can leave behind.
    """
    # A thread of the user's own is not one that Ctrl-C would interrupt in plain Python.
    if _watch is None or not isinstance(threading.current_thread(), threading._DummyThread):
        return function()
    helper = _idle_helpers.pop() if _idle_helpers else _Helper()
    helper.jobs.put(function)
    try:
        while not helper.finished.acquire(timeout=_POLL_SECONDS):
            raise_if_interrupted()
    except KeyboardInterrupt:
        helper.abandon()
        raise
    (result, error), helper.outcome = helper.outcome, (None, None)
    _idle_helpers.append(helper)
    if error is not None:
        raise error
    return result


class _Helper(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="gymjax host env", daemon=True)
        self.jobs: queue.SimpleQueue[Callable | None] = queue.SimpleQueue()
        self.outcome: tuple[Any, BaseException | None] = None, None
        self.finished = threading.Lock()
        self.finished.acquire()
        self.start()

    def run(self) -> None:
        with contextlib.suppress(KeyboardInterrupt):
            while (job := self.jobs.get()) is not None:
                try:
                    self.outcome = job(), None
                except BaseException as error:  # The waiting thread raises it.
                    self.outcome = None, error
                del job
                self.finished.release()

    def abandon(self) -> None:
        """Interrupt the job as soon as it runs Python code again, and then end."""
        thread, error = ctypes.c_ulong(self.ident or 0), ctypes.py_object(KeyboardInterrupt)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)
        self.jobs.put(None)


_idle_helpers: list[_Helper] = []


def has_company() -> bool:
    """Whether a thread of the user's, other than this one, may be running."""
    if not in_main_thread():
        return True
    ours = _Helper, threading._DummyThread
    return sum(not isinstance(thread, ours) for thread in threading.enumerate()) > 1


def in_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def _stop_watching() -> None:
    _idle_helpers.clear()
    previous = signal.set_wakeup_fd(-1)
    if _watch is None or previous != _watch.writer:
        signal.set_wakeup_fd(previous)
