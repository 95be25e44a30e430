"""Files that were opened for writing before a dry run, such as a log."""

import contextlib
import functools
import gc
import io
import itertools
import os
import stat
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from gymjax._process.dry_run.scratch import Scratch, current, for_real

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
    descriptors = _users_descriptors()
    # A file that was closed and opened again has the same descriptor, and another object.
    if descriptors is None or not all(
        _is_open_for_writing(each()) for each in _search(descriptors)
    ):
        _search.cache_clear()
    return [file for each in _search(descriptors) if (file := each()) is not None]


def _users_descriptors() -> frozenset | None:
    """What identifies the stored files that are open, or None where that cannot be listed."""
    try:
        numbers = [int(name) for name in os.listdir("/dev/fd")]
    except OSError:
        return None
    return frozenset((n, os.fstat(n).st_ino) for n in numbers if _is_stored_and_writable(n))


def _is_stored_and_writable(descriptor: int) -> bool:
    # A file that has no name is a temporary one.
    if not (is_users_file(descriptor) and os.fstat(descriptor).st_nlink):
        return False
    import fcntl  # Only systems with /dev/fd have it.

    return fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY


# Going over every object takes seconds in a large process, so it is done once for the same files.
@functools.lru_cache(maxsize=1)
def _search(descriptors: frozenset | None) -> list[weakref.ref]:
    objects = [] if descriptors == frozenset() else gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if _is_file_type(kind)}
    found = itertools.compress(objects, map(kinds.__contains__, map(type, objects)))
    return list(map(weakref.ref, filter(_is_open_for_writing, found)))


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
