"""Replacing what the whole process shares, for one thread only."""

import contextlib
import threading
import types
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any


class PerThread:
    """Acts as `ours` in the thread that made it, and as `theirs` in any other."""

    def __init__(self, ours: Any, theirs: Any) -> None:
        object.__setattr__(self, "_sides", (threading.get_ident(), ours, theirs))

    def __getattribute__(self, name: str) -> Any:
        return getattr(in_this_thread(self), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(in_this_thread(self), name, value)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return in_this_thread(self)(*args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        value = in_this_thread(self)
        bind = getattr(type(value), "__get__", None)
        return value if bind is None else bind(value, instance, owner)

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, in_this_thread(self))


def in_this_thread(value: Any) -> Any:
    """What a `PerThread` stands for here. Any other value is itself."""
    if type(value) is not PerThread:
        return value
    thread, ours, theirs = object.__getattribute__(value, "_sides")
    return ours if threading.get_ident() == thread else theirs


class _Overlays(threading.local):
    by_module: Mapping[types.ModuleType, Mapping[str, Any]] = {}


_overlays = _Overlays()
_users: list[tuple[types.ModuleType, type]] = []
_users_lock = threading.Lock()


class _Overlaid(types.ModuleType):
    def __getattribute__(self, name: str) -> Any:
        names = _overlays.by_module.get(self, {})
        return names[name] if name in names else super().__getattribute__(name)


@contextlib.contextmanager
def overlaid(module: types.ModuleType, names: Mapping[str, Any]) -> Iterator[None]:
    """This thread finds `names` in `module`. Other threads find the very objects that it has."""
    outer = _overlays.by_module
    with _users_lock:
        user = next((each for each in _users if each[0] is module), (module, type(module)))
        _users.append(user)
        module.__class__ = _Overlaid
    _overlays.by_module = {**outer, module: names}
    try:
        yield
    finally:
        _overlays.by_module = outer
        with _users_lock:
            _users.remove(user)
            if user not in _users:
                module.__class__ = user[1]


@contextlib.contextmanager
def setting(variable: ContextVar, value: Any) -> Iterator[Any]:
    """Within this, the context variable has `value`, which is also yielded."""
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)
