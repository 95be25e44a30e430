"""Files that were opened for writing before a dry run, such as a log."""

import contextlib
import gc
import io
import itertools
import os
import stat
import sys
from collections.abc import Callable, Iterator
from typing import Any

from gymjax._core.dry_run.members import current, for_real
from gymjax._core.dry_run.scratch import Scratch

_BUFFERED = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
_METHODS = ("write", "writelines", "flush", "truncate", "seek", "close", "fileno")


@contextlib.contextmanager
def muting_open_files(scratch: Scratch) -> Iterator[None]:
    """The members of a dry run write to such files in vain.

    Each layer is muted, since `csv.writer` holds on to the real `write` of the outermost.
    """
    with for_real():
        files = [file for file in _open_files() if "write" not in vars(file)]
        buffered = [file for file in files if isinstance(file, _BUFFERED)]
        _flush(buffered)
    with open(os.devnull, "wb") as sink:
        for file in files:
            vars(file).update({name: _muted(file, name, sink, scratch) for name in _METHODS})
        try:
            yield
        finally:
            _flush(buffered)  # Into the muted layer below.
            for file, name in itertools.product(files, _METHODS):
                vars(file).pop(name, None)


def is_users_file(descriptor: int) -> bool:
    """Whether `descriptor` is that of a stored file, to which the process does not print."""
    try:
        status = os.fstat(descriptor)
    except OSError:
        return False
    return stat.S_ISREG(status.st_mode) and not any(
        os.path.samestat(status, other) for other in _standard_streams()
    )


def _muted(file: Any, name: str, sink: Any, scratch: Scratch) -> Callable:
    real, flush = getattr(file, name), file.flush

    def method(*args: Any) -> Any:
        if current() is None:
            result = real(*args)
            if name.startswith("write") and isinstance(file, _BUFFERED):
                flush()  # Or it would be dropped with what the run has left in the buffer.
            return result
        if name == "fileno":
            return sink.fileno()
        scratch.intervened = True
        if name == "write":
            return len(args[0]) if isinstance(args[0], str) else memoryview(args[0]).nbytes
        return real(*args) if name == "seek" and file.readable() else None

    return method


def _flush(files: list[Any]) -> None:
    for file in files:
        with contextlib.suppress(ValueError):  # Another thread has closed it.
            type(file).flush(file)


def _open_files() -> list[Any]:
    # Going over every object is slow, and mostly there is nothing to find.
    with contextlib.suppress(OSError):
        if not any(is_users_file(int(name)) for name in os.listdir("/dev/fd")):
            return []
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if _is_file_type(kind)}
    found = itertools.compress(objects, map(kinds.__contains__, map(type, objects)))
    return list(filter(_is_open_for_writing, found))


def _is_file_type(kind: type) -> bool:
    return any(base.__name__ == "_IOBase" for base in kind.__mro__)


def _is_open_for_writing(file: Any) -> bool:
    try:
        return file.writable() and is_users_file(file.fileno())
    except Exception:  # It is closed, or not a file at all.
        return False


def _standard_streams() -> Iterator[os.stat_result]:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            yield os.fstat(stream.fileno())  # pyright: ignore[reportOptionalMemberAccess]
