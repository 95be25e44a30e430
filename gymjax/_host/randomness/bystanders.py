"""Letting other threads draw from `np.random` and `random` while those hold a lane's state."""

import random
import threading
import types
from collections.abc import Callable
from typing import Any

import numpy as np


class Diversion:
    """While it lasts, every thread but `drawer` gets the methods of `stand_ins()[module]`."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.drawer: int | None = None
        self._stand_ins: Callable[[], dict[types.ModuleType, Any]] | None = None
        self._kinds = {
            module: self._kind_for(module, generator)
            for module, generator in ((np.random, np.random.RandomState), (random, random.Random))
        }

    def start(self, stand_ins: Callable[[], dict[types.ModuleType, Any]]) -> None:
        self._stand_ins = stand_ins
        for module, kind in self._kinds.items():
            if type(module) is types.ModuleType:
                module.__class__ = kind

    def stop(self) -> None:
        self._stand_ins = None
        for module, kind in self._kinds.items():
            if type(module) is kind:
                module.__class__ = types.ModuleType

    def _kind_for(self, module: types.ModuleType, generator: type) -> type:
        names = (name for name in module.__all__ if hasattr(generator, name))
        return type("module", (types.ModuleType,), {n: self._property(module, n) for n in names})

    def _property(self, module: types.ModuleType, name: str) -> property:
        entries, this_thread = vars(module), threading.get_ident

        def diverted(*args: Any, **kwargs: Any) -> Any:
            with self.lock:
                if self._stand_ins is None or this_thread() == self.drawer:
                    return entries[name](*args, **kwargs)
                return getattr(self._stand_ins()[module], name)(*args, **kwargs)

        def find(_: Any) -> Any:
            is_ours = this_thread() == self.drawer or self._stand_ins is None
            return entries[name] if is_ours else diverted

        return property(find, lambda _, value: entries.update({name: value}))


DIVERSION = Diversion()
