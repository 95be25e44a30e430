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
import time
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_POLL_SECONDS = 0.1
_SECONDS_BETWEEN_LOOKS = 0.02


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
        self._next_look = 0.0
        self._busy: int | None = None
        self._has_watchdog, self._lock = False, threading.Lock()
        api = ctypes.pythonapi
        self._empty_set = ctypes.cast(api.PySet_Clear, ctypes.c_void_p)
        signature = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object)
        self._call_in_main = signature(("Py_AddPendingCall", api))

    def is_due(self) -> bool:
        """A look takes a system call. While the main thread waits, putting it off loses nothing."""
        return not self._main_is_waiting or time.monotonic() >= self._next_look

    def unhandled_interrupt(self) -> bool:
        """Whether SIGINT has come since the last look, with the main thread waiting throughout."""
        signals, self._next_look = b"", time.monotonic() + _SECONDS_BETWEEN_LOOKS
        with contextlib.suppress(BlockingIOError):
            signals = os.read(self.reader, 1 << 16)
        if self._main_is_waiting:
            return signal.SIGINT in signals
        self._main_is_waiting.add(True)
        if self._call_in_main(self._empty_set, self._main_is_waiting) != 0:
            self._main_is_waiting.clear()
        return False

    def watched(self, function: Callable[[], T]) -> T:
        """`function()` in this thread, which a watchdog interrupts."""
        with self._lock:
            if not self._has_watchdog:
                _Watchdog(target=self._watch_busy, name="gymjax watchdog", daemon=True).start()
            self._busy, self._has_watchdog = threading.get_ident(), True
        try:
            return function()
        finally:
            with self._lock:
                self._busy = None

    def _watch_busy(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            with self._lock:
                if self._busy is None:
                    self._has_watchdog = False
                    return
                try:
                    raise_if_interrupted()
                except KeyboardInterrupt:
                    _interrupt(self._busy)


_watch: _Watch | None = None
_this_thread = threading.local()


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
    if _watch is None or not _watch.is_due() or in_main_thread():
        return
    # A helper leaves that to the thread that waits for it.
    if isinstance(threading.current_thread(), _Helper) or not _watch.unhandled_interrupt():
        return
    # A handler of the user's own may mean to let the run finish.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        raise KeyboardInterrupt


def interruptibly(function: Callable[[], T], may_wait: bool) -> T:
    """`function()`, which Ctrl-C ends even while it is blocked, as on a simulator that has hung.

    Only in the main thread does a signal end a blocked call. Any other hands a function that
    `may_wait` over to a thread that it can leave behind. That costs as much as dozens of steps.
    """
    # A thread of the user's own is not one that Ctrl-C would interrupt in plain Python.
    if _watch is None or not isinstance(threading.current_thread(), threading._DummyThread):
        return function()
    if not hasattr(_this_thread, "is_kept"):
        # Python would otherwise build and free a state for XLA's thread at every callback.
        _this_thread.is_kept = ctypes.pythonapi.PyGILState_Ensure()
    if not may_wait:
        return _watch.watched(function)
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
        """Interrupt the job, and then end."""
        _interrupt(self.ident or 0)
        self.jobs.put(None)


class _Watchdog(threading.Thread):
    """Looks for Ctrl-C on behalf of a thread that is busy computing."""


_idle_helpers: list[_Helper] = []


def _interrupt(thread: int) -> None:
    """Raise KeyboardInterrupt in `thread`, as soon as it runs Python code."""
    error = ctypes.py_object(KeyboardInterrupt)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), error)


def has_company() -> bool:
    """Whether a thread of the user's, other than this one, may be running."""
    if not in_main_thread():
        return True
    ours = _Helper, _Watchdog, threading._DummyThread
    return sum(not isinstance(thread, ours) for thread in threading.enumerate()) > 1


def in_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def _stop_watching() -> None:
    global _watch
    _idle_helpers.clear()
    previous = signal.set_wakeup_fd(-1)
    if _watch is None or previous != _watch.writer:
        signal.set_wakeup_fd(previous)
    _watch = None
