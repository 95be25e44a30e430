"""A folder that takes the place of whatever a dry run changes, and the threads that use it."""

import contextlib
import errno
import io
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# The threads that are in a dry run.
members: dict[threading.Thread, "Scratch"] = {}


class _Exemption(threading.local):
    holds = False


_exemption = _Exemption()


def current() -> "Scratch | None":
    """The scratch folder to which this thread's writes go, or None."""
    if not members or _exemption.holds:
        return None
    thread = threading.get_ident()
    return next((scratch for each, scratch in list(members.items()) if _is(each, thread)), None)


@contextlib.contextmanager
def for_real(holds: bool = True) -> Iterator[None]:
    """Within this, the thread sees the real files. With False, it is back in the dry run."""
    outer, _exemption.holds = _exemption.holds, holds
    try:
        yield
    finally:
        _exemption.holds = outer


def _is(thread: threading.Thread, ident: int) -> bool:
    # The number of a thread that has ended is given out again.
    return thread.ident == ident and thread in threading.enumerate()


class Scratch:
    """Each changed path has a twin under `root`, where a missing twin means that it was removed.

    The methods that take a path are called `for_real`.
    """

    def __init__(self) -> None:
        self.root = os.path.realpath(tempfile.mkdtemp(prefix="gymjax-"))
        # Whether a write was diverted or worse, and whether one may have failed.
        self.intervened = self.prevented = False
        self.descriptors: set[int] = set()
        self._changed: set[str] = set()
        self._own = {self.root}
        self._files: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()

    def may_have_caused(self, error: BaseException) -> bool:
        """Whether the code might not have raised `error` in a real run."""
        # A library in C does not find a file that the run has written.
        is_about_files = isinstance(error, OSError) or "file" in str(error).lower()
        return self.prevented or (self.intervened and is_about_files)

    @contextlib.contextmanager
    def joined(self) -> Iterator[None]:
        """Make this thread part of the run."""
        thread = threading.current_thread()
        outer, members[thread] = members.get(thread), self
        try:
            yield
        finally:
            members.pop(thread, None)
            if outer is not None:
                members[thread] = outer

    def adopt(self, path: Any) -> None:
        """Use `path` itself: it is a temporary file that the run has made."""
        self._own.add(_absolute(path))

    def to_read(self, path: Any) -> Any:
        """Where the run finds `path`."""
        if not self._changed or self._changed.isdisjoint(_lineage(real := _absolute(path))):
            return path
        return self._twin(real)

    def to_write(self, path: Any, content: bool = True) -> Any:
        """Where the run changes `path`. Without `content`, a file starts empty there."""
        real = _absolute(path)
        is_stored = os.path.isfile(real) or os.path.isdir(real)
        is_own = not self._own.isdisjoint(_lineage(real))
        if is_own or (os.path.exists(real) and not is_stored):  # Such as /dev/null.
            return path
        self.intervened = True
        twin = self._twin(real)
        if self.to_read(real) == twin:
            return twin
        if not os.path.isdir(os.path.dirname(real)):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
        os.makedirs(os.path.dirname(twin), exist_ok=True)
        if is_stored:
            self._copy(real, content)
        self._changed.add(real)
        return twin

    def names_in(self, folder: Any) -> list[str]:
        """`os.listdir`, as the run sees it."""
        real = _absolute(folder)
        names = set(os.listdir(self.to_read(real)))
        names.update(os.path.basename(p) for p in self._changed if os.path.dirname(p) == real)
        return [name for name in names if os.path.lexists(self.to_read(os.path.join(real, name)))]

    def twin_of(self, path: Any) -> str:
        return self._twin(_absolute(path))

    def track(self, file: Any, path: Any) -> None:
        """Note a file that the run has opened for writing, which may outlive it."""
        if self.to_read(path) is not path:
            self._files[file] = _absolute(path)

    def close(self) -> None:
        for thread, joined in list(members.items()):
            if joined is self:
                members.pop(thread, None)
        for file, path in list(self._files.items()):
            with contextlib.suppress(ValueError, OSError):  # It is closed or detached.
                file.flush()
                _return_to(path, file)
        shutil.rmtree(self.root, ignore_errors=True)

    def _twin(self, real: str) -> str:
        return os.path.join(self.root, os.path.splitdrive(real)[1].lstrip(os.sep))

    def _copy(self, real: str, content: bool) -> None:
        twin = self._twin(real)
        if os.path.isdir(real):
            os.makedirs(twin, exist_ok=True)
            for child in (os.path.join(real, name) for name in os.listdir(real)):
                if child not in self._changed and child != self.root:
                    self._copy(child, content and not os.path.islink(child))
        elif content and os.path.isfile(real):
            shutil.copyfile(real, twin)
        else:
            Path(twin).touch()


def _return_to(path: str, file: Any) -> None:
    """Make the next write to `file`, such as a log that opens on first use, reach `path`."""
    buffer = getattr(file, "buffer", file)
    raw = getattr(buffer, "raw", buffer)
    reference, mode = weakref.ref(raw), "ab" if "a" in raw.mode else "wb"

    def write(data: Any) -> int:
        raw: Any = reference()
        with for_real():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, mode) as real:
                os.dup2(real.fileno(), raw.fileno(), inheritable=False)
        del raw.write
        return io.FileIO.write(raw, data)

    if "+" not in raw.mode:
        raw.write = write


def _absolute(path: Any) -> str:
    return os.path.realpath(os.fsdecode(path))


def _lineage(path: str) -> Iterator[str]:
    yield path
    yield from map(str, Path(path).parents)
