"""What takes the place of `open`, `os.remove` and the like while a dry run lasts."""

import contextlib
import functools
import glob
import inspect
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

from gymjax._process.dry_run.handles import is_users_file
from gymjax._process.dry_run.processes import start_read_only
from gymjax._process.dry_run.scratch import WRITING, Scratch, current, for_real, members

_PATHS = (str, bytes, os.PathLike)


class _StandIn:
    """Calls `rule(scratch, real, ...)` in a dry run, and `real` in any other thread."""

    def __init__(self, real: Callable, rule: Callable) -> None:
        functools.update_wrapper(self, real)
        self.real, self._rule = real, rule

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (scratch := current()) is None:
            return self.real(*args, **kwargs)
        with for_real():
            return self._rule(scratch, self.real, *args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        binds = instance is not None and isinstance(self.real, types.FunctionType)
        return types.MethodType(self, instance) if binds else self

    # `os.supports_fd` and its like are sets of the real functions.
    def __eq__(self, other: object) -> bool:
        return other is self or other is self.real

    def __hash__(self) -> int:
        return hash(self.real)


def _open(
    scratch: Scratch, real: Any, file: Any, mode: str = "r", *args: Any, **kwargs: Any
) -> Any:
    if not isinstance(file, _PATHS):
        return real(file, mode, *args, **kwargs)
    own_opener = kwargs.pop("opener", None)

    # Through an opener the file keeps its name.
    def opener(path: Any, flags: int) -> int:
        if own_opener is None:
            return _open_descriptor(scratch, os.open, path, flags, 0o666)
        with for_real(False):
            return own_opener(path, flags)

    opened = real(file, mode, *args[:5], opener=opener, **kwargs)
    if own_opener is None and opened.writable():
        scratch.track(opened, file)
    return opened


def _open_descriptor(
    scratch: Scratch, real: Any, path: Any, flags: int, *args: Any, **kwargs: Any
) -> int:
    if flags & WRITING:
        _require_whole_paths(scratch, kwargs)
        is_nameless = os.path.isdir(path)
        path = path if is_nameless else scratch.to_write(path, content=not flags & os.O_TRUNC)
    elif kwargs.get("dir_fd") is None:
        path = scratch.to_read(path)
    descriptor = real(path, flags, *args, **kwargs)
    scratch.descriptors.add(descriptor)
    return descriptor


def _write(scratch: Scratch, real: Any, descriptor: int, data: Any) -> int:
    if descriptor in scratch.descriptors or not is_users_file(descriptor):
        return real(descriptor, data)
    scratch.intervened = True
    return len(data)


def _read(scratch: Scratch, real: Any, path: Any = ".", *args: Any, **kwargs: Any) -> Any:
    is_whole = isinstance(path, _PATHS) and kwargs.get("dir_fd") is None
    return real(scratch.to_read(path) if is_whole else path, *args, **kwargs)


def _list(scratch: Scratch, real: Any, path: Any = ".") -> Any:
    is_text = isinstance(path, str | os.PathLike)
    return scratch.names_in(path) if scratch.intervened and is_text else real(path)


def _scan(scratch: Scratch, real: Any, path: Any = ".") -> Any:
    """`os.scandir`, on which `glob` and `os.walk` are built."""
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


def _changing(count: int, content: bool) -> Callable:
    """The rule for a function that changes its first `count` arguments."""

    def rule(scratch: Scratch, real: Any, *args: Any, **kwargs: Any) -> Any:
        _require_whole_paths(scratch, kwargs)
        if args and isinstance(args[0], int):
            return real(*args, **kwargs) if args[0] in scratch.descriptors else None
        for name in kwargs.keys() & {"path", "src", "dst"}:
            kwargs[name] = scratch.to_write(kwargs[name], content)
        paths = [scratch.to_write(path, content) for path in args[:count]]
        return real(*paths, *args[count:], **kwargs)

    return rule


def _make_folder(scratch: Scratch, real: Any, path: Any, *args: Any, **kwargs: Any) -> None:
    _require_whole_paths(scratch, kwargs)
    found = scratch.to_read(path)
    real(found if os.path.exists(found) else scratch.to_write(path), *args, **kwargs)


def _link(scratch: Scratch, real: Any, src: Any, dst: Any, *args: Any, **kwargs: Any) -> None:
    # A write through a real link would reach the user's file, so the run gets a copy.
    _require_whole_paths(scratch, kwargs)
    source, target = scratch.to_read(src), scratch.to_write(dst)
    if os.path.isfile(source):
        shutil.copyfile(source, target)


def _connect(scratch: Scratch, real: Any, database: Any, *args: Any, **kwargs: Any) -> Any:
    if kwargs.get("uri") and str(database).startswith("file:"):
        path, mark, query = str(database).removeprefix("file:").partition("?")
        if path not in ("", ":memory:") and "mode=ro" not in query and "mode=memory" not in query:
            database = f"file:{scratch.to_write(path)}{mark}{query}"
    elif database not in ("", ":memory:"):
        database = scratch.to_write(database)
    return real(database, *args, **kwargs)


def _make_temporary(scratch: Scratch, real: Any, *args: Any, **kwargs: Any) -> Any:
    """What is made in the system's folder is not the user's, and a library in C may need it."""
    folder = inspect.signature(real).bind(*args, **kwargs).arguments.get("dir")
    if folder is not None and os.fsdecode(folder) != tempfile.gettempdir():
        with for_real(False):
            return real(*args, **kwargs)
    made = real(*args, **kwargs)
    scratch.adopt(made[1] if isinstance(made, tuple) else made)
    return made


def _start_thread(scratch: Scratch, real: Any, thread: threading.Thread) -> None:
    members[thread] = scratch
    real(thread)


def _start_process(scratch: Scratch, real: Any, process: Any, *args: Any, **kwargs: Any) -> None:
    scratch.intervened = scratch.prevented = True
    for name in ("stdout", "stderr"):
        stream: Any = kwargs.get(name)
        with for_real(False):
            kwargs[name] = stream.fileno() if hasattr(stream, "fileno") else stream
    # It would only complain of what it may not write.
    if len(args) < 6 and kwargs["stderr"] is None:
        kwargs["stderr"] = subprocess.DEVNULL
    kwargs = {name: value for name, value in kwargs.items() if value is not None}
    start_read_only(lambda: real(process, *args, **kwargs), scratch.root)


def _run_command(scratch: Scratch, real: Any, command: Any) -> int:
    with for_real(False):
        return subprocess.call(command, shell=True) << 8


def _require_whole_paths(scratch: Scratch, arguments: dict[str, Any]) -> None:
    if any(name.endswith("dir_fd") and value is not None for name, value in arguments.items()):
        scratch.intervened = scratch.prevented = True
        raise PermissionError(
            "gymjax is trying this env out, and lets it change no file meanwhile."
        )


_RULES: dict[Callable, Callable] = {
    open: _open,
    os.open: _open_descriptor,
    os.write: _write,
    os.listdir: _list,
    os.scandir: _scan,
    os.mkdir: _make_folder,
    os.system: _run_command,
    subprocess.Popen.__init__: _start_process,
    threading.Thread.start: _start_thread,
    **dict.fromkeys((os.stat, os.lstat, os.access), _read),
    **dict.fromkeys((os.remove, os.unlink, os.rmdir, shutil.rmtree), _changing(1, content=False)),
    **dict.fromkeys((os.chmod, os.utime, os.truncate), _changing(1, content=True)),
    **dict.fromkeys((os.rename, os.replace), _changing(2, content=True)),
    **dict.fromkeys((tempfile.mkdtemp, vars(tempfile)["_mkstemp_inner"]), _make_temporary),
    **dict.fromkeys((os.link, os.symlink), _link),
}
with contextlib.suppress(ImportError):  # Python can be built without it.
    import sqlite3

    _RULES[sqlite3.connect] = _connect
_STAND_INS = {id(real): _StandIn(real, rule) for real, rule in _RULES.items()}

_lock = threading.Lock()
_runs: list[object] = []
_replaced: list[tuple[Any, Any, _StandIn]] = []


@contextlib.contextmanager
def standing_in() -> Iterator[None]:
    """Put the stand-ins in place, also where code has said `from os import remove`."""
    with _lock:
        _runs.append(run := object())
        for owner, name, stand_in in list(_places()):
            _put(owner, name, stand_in)
            _replaced.append((owner, name, stand_in))
    try:
        yield
    finally:
        with _lock:
            _runs.remove(run)
            while _replaced and not _runs:
                owner, name, stand_in = _replaced.pop()
                if _entries(owner).get(name) is stand_in:
                    _put(owner, name, stand_in.real)


def _places() -> Iterator[tuple[Any, Any, _StandIn]]:
    # `vars` would make a lazy module load.
    modules = [m for m in list(sys.modules.values()) if issubclass(type(m), types.ModuleType)]
    owners: list[Any] = [object.__getattribute__(module, "__dict__") for module in modules]
    owners += [subprocess.Popen, threading.Thread]
    # A logging handler and NumPy's `savetxt` keep `open` for themselves.
    owners += filter(None, (handler() for handler in getattr(logging, "_handlerList", ())))
    openers = getattr(sys.modules.get("numpy.lib._datasource"), "_file_openers", None)
    owners.append(getattr(openers, "_file_openers", {}))
    # So does `Path.glob` with `scandir`, from Python 3.13 on.
    for kind in filter(inspect.isclass, vars(glob).values()):
        for name in vars(kind).keys() & {"scandir", "lstat"}:
            if (stand_in := _STAND_INS.get(id(getattr(kind, name)))) is not None:
                yield kind, name, stand_in
    for owner in owners:
        entries = _entries(owner)
        if not _STAND_INS.keys().isdisjoint(map(id, entries.values())):
            for name, value in list(entries.items()):
                if id(value) in _STAND_INS:
                    yield owner, name, _STAND_INS[id(value)]


def _entries(owner: Any) -> Any:
    return owner if isinstance(owner, dict) else vars(owner)


def _put(owner: Any, name: Any, value: Any) -> None:
    if isinstance(owner, dict):
        owner[name] = value
    else:
        setattr(owner, name, value)
