"""Passing all that an env prints through the `Terminal`: from Python, from C and from workers."""

import contextlib
import ctypes
import io
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from gymjax._cli.terminal import Terminal

_STDOUT, _STDERR = 1, 2
_POLL_SECONDS = 0.05


@contextlib.contextmanager
def relaying_output() -> Iterator[Terminal]:
    """A terminal on standard error, which shows whatever the block writes to either stream."""
    with contextlib.ExitStack() as stack:
        terminal = Terminal(stack.enter_context(_kept_apart(sys.stderr)))
        stack.callback(terminal.clear)
        # A pipe would fill up and hang a C library that writes while it holds the GIL.
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        spool = stack.enter_context(Path(folder, "output").open("ab"))
        reader = stack.enter_context(
            open(spool.name, encoding="utf-8", errors="backslashreplace", newline="")
        )
        stack.enter_context(_following(reader, terminal))
        for descriptor in _STDOUT, _STDERR:
            stack.enter_context(_redirected(descriptor, spool.fileno()))
        # It stays open, since a logging handler may keep it.
        raw = io.FileIO(_STDERR, "w", closefd=False)
        stream = io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)
        stack.enter_context(contextlib.redirect_stdout(stream))
        stack.enter_context(contextlib.redirect_stderr(stream))
        yield terminal


def _kept_apart(stream: TextIO) -> contextlib.AbstractContextManager[TextIO]:
    """A stream that goes on leading where `stream` does now."""
    with contextlib.suppress(OSError):  # It has no descriptor.
        if stream.fileno() == _STDERR:
            return open(os.dup(_STDERR), "w", encoding=stream.encoding, errors="backslashreplace")
    return contextlib.nullcontext(stream)


@contextlib.contextmanager
def _redirected(descriptor: int, target: int) -> Iterator[None]:
    _flush()
    original = os.dup(descriptor)
    os.dup2(target, descriptor)
    try:
        yield
    finally:
        _flush()
        os.dup2(original, descriptor)
        os.close(original)


def _flush() -> None:
    for stream in filter(None, (sys.__stdout__, sys.__stderr__)):
        stream.flush()
    if os.name == "posix":
        ctypes.CDLL(None).fflush(None)  # C's `printf` has a buffer of its own.


@contextlib.contextmanager
def _following(reader: TextIO, terminal: Terminal) -> Iterator[None]:
    finished = threading.Event()

    def follow() -> None:
        is_last = False
        while not is_last:
            is_last = finished.wait(_POLL_SECONDS)
            if text := reader.read():
                terminal.write(text)

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
