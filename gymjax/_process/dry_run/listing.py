"""`os.scandir` as a dry run sees it. `glob` and `os.walk` are built on that."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from gymjax._process.dry_run.scratch import Scratch


def scan(scratch: Scratch, real: Any, path: Any = ".") -> Any:
    if not (scratch.intervened and isinstance(path, str | os.PathLike)):
        return real(path)
    names, entries = scratch.names_in(path), {}
    for folder in filter(os.path.isdir, (path, scratch.twin_of(path))):
        entries |= {entry.name: entry for entry in real(folder)}
    return _Listing(_Entry(entries[name], path) for name in names if name in entries)


class _Entry:
    """An `os.DirEntry` whose path is in `folder`, wherever it really lies."""

    def __init__(self, entry: os.DirEntry, folder: Any) -> None:
        self._entry, self.path = entry, os.path.join(folder, entry.name)

    def __fspath__(self) -> str:
        return self.path

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)


class _Listing(contextlib.AbstractContextManager, Iterator):
    def __init__(self, entries: Iterator[_Entry]) -> None:
        self._entries = entries

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __exit__(self, *_: Any) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())
