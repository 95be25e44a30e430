"""Noticing the first draw from `np.random` or `random`, just before it is made.

Swapping their states for every lane would cost a quick env a tenth of its speed, so that starts
only when it is needed.
"""

import random
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from gymjax._core.clone import GLOBAL_GENERATORS
from gymjax._host.twister import Slot

_NUMPY: Any = GLOBAL_GENERATORS[0]
_PYTHON: Any = GLOBAL_GENERATORS[1]
# Every other draw of `random` is made with these.
_SOURCES = ("random", "getrandbits")


class Tripwire:
    """Between `arm` and `disarm`, any draw calls `trip` first, and is otherwise as ever."""

    def __init__(self, gaussian: Slot) -> None:
        self._gaussian = gaussian
        self._trip: Callable[[], None] | None = None
        self._hooks = {name: self._hook(getattr(_PYTHON, name)) for name in _SOURCES}

    def arm(self, trip: Callable[[], None]) -> None:
        # NumPy takes its bit generator's lock for each draw, so we stand in for that.
        source = _NUMPY._bit_generator
        self._lock = source.lock
        self._install(types.SimpleNamespace(capsule=source.capsule, lock=self))
        _NUMPY._bit_generator = source
        self._functions = {name: vars(random)[name] for name in _SOURCES}
        for name, hook in self._hooks.items():
            setattr(_PYTHON, name, hook)
            if isinstance(self._functions[name], types.BuiltinMethodType):  # Not the user's mock.
                vars(random)[name] = hook
        self._trip = trip

    def disarm(self) -> None:
        self._trip = None
        self._install(_NUMPY._bit_generator)
        vars(random).update(self._functions)
        for name in _SOURCES:
            delattr(_PYTHON, name)

    def __enter__(self) -> None:
        if trip := self._trip:
            trip()
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def _install(self, source: Any) -> None:
        gaussian = self._gaussian.get()
        np.random.set_bit_generator(source)
        self._gaussian.set(gaussian)

    def _hook(self, draw: Callable) -> Callable:
        def hook(*args: Any) -> Any:
            if trip := self._trip:
                trip()
            return draw(*args)

        return hook
