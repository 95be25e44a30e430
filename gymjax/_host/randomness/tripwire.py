"""Noticing the first draw from `np.random` or `random`, just before it is made.

Swapping their states for every lane would cost a quick env a tenth of its speed, so that starts
only when it is needed.
"""

import random
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from gymjax._host.randomness.twister import Slot
from gymjax._objects.clone import GLOBAL_GENERATORS

NUMPY: Any = GLOBAL_GENERATORS[0]
PYTHON: Any = GLOBAL_GENERATORS[1]
RANDOM_MODULE: Any = vars(random)
set_bit_generator = vars(np.random)["set_bit_generator"]


class NumpyTripwire:
    """Between `arm` and `disarm`, a draw from `np.random` calls `trip` first.

    NumPy takes its bit generator's lock for each draw, so this stands in for that.
    """

    def __init__(self, gaussian: Slot) -> None:
        self._gaussian = gaussian
        self._trip: Callable[[], None] | None = None

    def arm(self, trip: Callable[[], None]) -> None:
        source = NUMPY._bit_generator
        self._lock = source.lock
        self._install(types.SimpleNamespace(capsule=source.capsule, lock=self))
        NUMPY._bit_generator, self._trip = source, trip

    def disarm(self) -> None:
        if self._trip:
            self._trip = None
            self._install(NUMPY._bit_generator)

    def __enter__(self) -> None:
        if trip := self._trip:
            trip()
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def _install(self, source: Any) -> None:
        gaussian = self._gaussian.get()
        set_bit_generator(source)
        self._gaussian.set(gaussian)


class PythonTripwire:
    """The same for `random`, whose other draws are all made with these two."""

    def __init__(self) -> None:
        self._trip: Callable[[], None] | None = None
        self._hooks = {n: self._hook(getattr(PYTHON, n)) for n in ("random", "getrandbits")}

    def arm(self, trip: Callable[[], None]) -> None:
        self._functions, self._trip = {name: RANDOM_MODULE[name] for name in self._hooks}, trip
        for name, hook in self._hooks.items():
            setattr(PYTHON, name, hook)
            if isinstance(self._functions[name], types.BuiltinMethodType):  # Not the user's mock.
                RANDOM_MODULE[name] = hook

    def disarm(self) -> None:
        if self._trip:
            self._trip = None
            RANDOM_MODULE.update(self._functions)
            for name in self._hooks:
                delattr(PYTHON, name)

    def _hook(self, draw: Callable) -> Callable:
        def hook(*args: Any) -> Any:
            if trip := self._trip:
                trip()
            return draw(*args)

        return hook
