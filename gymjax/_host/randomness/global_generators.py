"""Lending `np.random` and `random` to the instances of an env.

Swapping their states for every lane would cost a quick env a tenth of its speed, so a tripwire
first waits for a draw. While one is lent, other threads get a stand-in with the user's state.
"""

import abc
import functools
import random
import threading
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from gymjax._host.randomness.entropy import seed_python
from gymjax._host.randomness.twister import gaussian_slot, numpy_slot, python_slot
from gymjax._objects.clone import GLOBAL_GENERATORS

NUMPY: Any = GLOBAL_GENERATORS[0]
PYTHON: Any = GLOBAL_GENERATORS[1]
RANDOM_MODULE: Any = vars(random)
# The identifier of the thread that runs the instances.
DRAWER = types.SimpleNamespace(thread=None)

_set_bit_generator = vars(np.random)["set_bit_generator"]


class GlobalGenerator(abc.ABC):
    """The generator of the class `kind` whose methods are the functions of `module`."""

    def __init__(self, module: types.ModuleType, kind: type) -> None:
        self._module, self._lock = module, threading.RLock()
        self._trip: Callable[[], None] | None = None
        # The user's state, and then that of each env which is running another.
        self._loans: list[Any] = []
        self._stand_in: tuple[Any, Callable[[], Any]] | None = None
        members = {name: self._diverted(name) for name in module.__all__ if hasattr(kind, name)}
        self._diverting_class: Any = type("module", (types.ModuleType,), members)

    @abc.abstractmethod
    def get(self) -> Any: ...

    @abc.abstractmethod
    def set(self, state: Any) -> None: ...

    @abc.abstractmethod
    def seed(self, seed: int) -> None: ...

    @abc.abstractmethod
    def arm(self, trip: Callable[[], None]) -> None:
        """Until `disarm`, call `trip` just before each draw."""

    @abc.abstractmethod
    def disarm(self) -> None: ...

    @abc.abstractmethod
    def _resumed(self, state: Any) -> tuple[Any, Callable[[], Any]]:
        """Another generator that goes on from `state`, and a function that reads its state."""

    def borrow(self, has_company: bool) -> None:
        with self._lock:
            self._loans.append(self.get())
            if has_company and len(self._loans) == 1 and type(self._module) is types.ModuleType:
                self._module.__class__ = self._diverting_class

    def give_back(self) -> None:
        with self._lock:
            state = self._loans.pop()
            if not self._loans and self._stand_in:
                state, self._stand_in = self._stand_in[1](), None
            self.set(state)
            if not self._loans and type(self._module) is self._diverting_class:
                self._module.__class__ = types.ModuleType

    def _diverted(self, name: str) -> property:
        entries, this_thread = vars(self._module), threading.get_ident

        def call(*args: Any, **kwargs: Any) -> Any:
            with self._lock:
                if not self._loans or this_thread() == DRAWER.thread:
                    return entries[name](*args, **kwargs)
                self._stand_in = self._stand_in or self._resumed(self._loans[0])
                return getattr(self._stand_in[0], name)(*args, **kwargs)

        return property(
            lambda _: entries[name] if this_thread() == DRAWER.thread else call,
            lambda _, value: entries.update({name: value}),
        )


class _Numpy(GlobalGenerator):
    """A state is a bit generator, the words of the one that lanes share, and a waiting Gaussian.

    NumPy takes its bit generator's lock for each draw, so the tripwire stands in for that.
    """

    def __init__(self) -> None:
        super().__init__(np.random, np.random.RandomState)
        self.source = np.random.MT19937(0)
        self._get_words, self._set_words = numpy_slot(self.source)
        self._get_gaussian, self._set_gaussian = gaussian_slot(NUMPY)

    def get(self) -> Any:
        return NUMPY._bit_generator, self._get_words(), self._get_gaussian()

    def set(self, state: Any) -> None:
        source, words, gaussian = state
        if NUMPY._bit_generator is not source:
            _set_bit_generator(source)
        self._set_words(words)
        self._set_gaussian(gaussian)

    def seed(self, seed: int) -> None:
        _set_bit_generator(self.source)
        NUMPY.seed(seed)

    def arm(self, trip: Callable[[], None]) -> None:
        source = NUMPY._bit_generator
        self._draw_lock = source.lock
        self._install(types.SimpleNamespace(capsule=source.capsule, lock=self))
        NUMPY._bit_generator, self._trip = source, trip

    def disarm(self) -> None:
        if self._trip:
            self._trip = None
            self._install(NUMPY._bit_generator)

    def __enter__(self) -> None:
        if trip := self._trip:
            trip()
        self._draw_lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._draw_lock.release()

    def _install(self, source: Any) -> None:
        gaussian = self._get_gaussian()
        _set_bit_generator(source)
        self._set_gaussian(gaussian)

    def _resumed(self, state: Any) -> tuple[Any, Callable[[], Any]]:
        source, words, gaussian = state
        slot = gaussian_slot(generator := np.random.RandomState(source))
        slot.set(gaussian)
        return generator, lambda: (source, words, slot.get())


class _Python(GlobalGenerator):
    """A state is the twister's words, and a waiting Gaussian."""

    def __init__(self) -> None:
        super().__init__(random, random.Random)
        self._get_words, self._set_words = python_slot(PYTHON)
        # All other draws are made with these two.
        self._hooks = {n: self._hook(getattr(PYTHON, n)) for n in ("random", "getrandbits")}

    def get(self) -> Any:
        return self._get_words(), PYTHON.gauss_next

    def set(self, state: Any) -> None:
        words, PYTHON.gauss_next = state
        self._set_words(words)

    def seed(self, seed: int) -> None:
        seed_python(PYTHON, None, seed)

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

    def _resumed(self, state: Any) -> tuple[Any, Callable[[], Any]]:
        generator: Any = random.Random(0)
        words, generator.gauss_next = state
        (slot := python_slot(generator)).set(words)
        return generator, lambda: (slot.get(), generator.gauss_next)


@functools.cache
def global_generators() -> tuple[_Numpy, _Python]:
    return _Numpy(), _Python()
