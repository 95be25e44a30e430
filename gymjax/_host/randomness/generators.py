"""Giving each instance its own state of the generators that all instances share.

Those are `np.random` and `random`, whether or not the env seems to use them, and any that its code
finds in a global, a class attribute or a closure.
"""

import functools
import random
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import bit_generator

from gymjax._host.interrupts import has_company
from gymjax._host.randomness.entropy import Entropy, note_written_seeds, seed_python
from gymjax._host.randomness.global_generators import (
    DRAWER,
    PYTHON,
    RANDOM_MODULE,
    GlobalGenerator,
    global_generators,
)
from gymjax._host.randomness.shared_generators import SharedGenerators
from gymjax._objects.clone import Cloner
from gymjax._objects.reach import Reach

# Swaps that overlapped would leave an instance's state in force for ever.
_IN_FORCE = threading.RLock()
_NUMPY_SEEDING: Any = vars(bit_generator)
_SEEDING_NAMES = frozenset({"seed", "Random", "RandomState", "MT19937"})
# These reach the global generators without a draw, and so without the tripwire.
_STATE_NAMES = frozenset({"seed"}) | (
    {"get_state", "set_state", "getstate", "setstate", "get_bit_generator", "set_bit_generator"}
)
_entered: list["Generators"] = []


class Draws:
    """One instance's randomness. `states` has an entry for each generator that it has needed."""

    def __init__(self, seed: int) -> None:
        self.entropy = Entropy(seed)
        self.states: dict[Any, Any] = {}

    def copy(self, cloner: Cloner) -> "Draws":
        """These draws, for the copy that `cloner` has made of their instance."""
        for shared in (*self.states, global_generators()[0].source):
            cloner.record(shared, shared)
        return cloner.copy(self)


class Generators:
    """The generators that the instances of one env share. `aliases` are known to be among them.

    Instances can draw inside a `with` block, after which every generator is as the user left it.
    The states of `np.random` and `random` are swapped from the first draw on, or from the start if
    the env's code could go round the tripwire.
    """

    def __init__(self, reach: Reach, aliases: Sequence[Any] = (), eager: bool = False) -> None:
        note_written_seeds(reach)
        self._others = SharedGenerators(reach, aliases)
        self.shared = self._others.generators
        self._may_seed = not _SEEDING_NAMES.isdisjoint(reach.names) or any(
            isinstance(value, type) and issubclass(value, random.Random | np.random.RandomState)
            for value in reach.shared
        )
        numpy, self._python = global_generators()
        self.swapped: list[Any] = [self._others] if self._others.slots else []
        if eager or not _STATE_NAMES.isdisjoint(reach.names):
            self.swapped += numpy, self._python
        elif any(value is PYTHON for value in (*reach.held, *reach.shared)):
            self.swapped.append(self._python)
        # The global generators that are not swapped yet, each with what its tripwire calls.
        waiting = [each for each in (numpy, self._python) if each not in self.swapped]
        self._waiting: dict = {each: functools.partial(self._trip, each) for each in waiting}
        # These take whatever is in force while no instance runs.
        self.draws = self._nobody = Draws(0)

    def __enter__(self) -> None:
        _IN_FORCE.acquire()
        for outer in _entered:  # An env that uses another host env.
            for trip in list(outer._waiting.values()):
                trip()
        _entered.append(self)
        self._outer = DRAWER.thread, _NUMPY_SEEDING["randbits"]
        self._has_company = has_company()
        self.draw_in_this_thread()
        _NUMPY_SEEDING["randbits"] = functools.partial(self._bits, self._outer[1])
        for generator in self.swapped:
            generator.borrow(self._has_company)
        for generator, trip in self._waiting.items():
            generator.arm(trip)
        self._python_before = self._python.get()
        if self._may_seed:
            self._seeders = random.Random.seed, RANDOM_MODULE["seed"]
            random.Random.seed = lambda *args, **kwargs: self._seed_python(*args, **kwargs)
            RANDOM_MODULE["seed"] = functools.partial(self._seed_python, PYTHON)

    def __exit__(self, *_: object) -> None:
        try:
            if self._may_seed:
                random.Random.seed, RANDOM_MODULE["seed"] = self._seeders
            for generator in self._waiting:
                generator.disarm()
            for generator in self.swapped:
                self.draws.states[generator] = generator.get()
                generator.give_back()
        finally:
            DRAWER.thread, _NUMPY_SEEDING["randbits"] = self._outer
            self.draws = self._nobody
            _entered.pop()
            _IN_FORCE.release()

    def draw_in_this_thread(self) -> None:
        """Say which thread runs the instances, if not the one that has entered."""
        DRAWER.thread = threading.get_ident()

    def drew_unnoticed(self) -> bool:
        """Whether code has gone round the tripwire, with a method of `random` that it had kept."""
        if self._python not in self._waiting or self._python.get() == self._python_before:
            return False
        if not self._has_company:  # Otherwise the draw may have been another thread's.
            self._python.set(self._python_before)
        self._trip(self._python)
        return not self._has_company

    def seed(self, seed: int) -> Draws:
        """Put in force the draws of an instance that is about to be reset with `seed`."""
        self.switch(draws := Draws(seed))
        return draws

    def switch(self, draws: Draws) -> None:
        """Store the states in force with their instance, and put `draws` in force.

        While nothing is `swapped`, it is enough to set `self.draws`.
        """
        old, new, self.draws = self.draws.states, draws.states, draws
        for generator in self.swapped:
            old[generator] = generator.get()
            if generator in new:
                generator.set(new[generator])
            else:
                self._start(generator)

    def _start(self, generator: Any) -> None:
        entropy = self.draws.entropy
        if generator is self._others:
            generator.seed(entropy)
        elif self._may_seed:
            # An env that gives its seed to a twister of its own must get other numbers here.
            generator.seed(Entropy(entropy.seed, count=-2).bits(32))
        else:
            generator.seed(entropy.seed)

    def _trip(self, generator: GlobalGenerator) -> None:
        if DRAWER.thread == threading.get_ident() and self._waiting.pop(generator, None):
            generator.disarm()
            generator.borrow(self._has_company)
            self.swapped.append(generator)
            self._start(generator)

    def _own_entropy(self) -> Entropy | None:
        return self.draws.entropy if DRAWER.thread == threading.get_ident() else None

    def _bits(self, system: Any, size: int) -> int:
        entropy = self._own_entropy()
        return system(size) if entropy is None else entropy.bits(size)

    def _seed_python(self, generator: random.Random, *args: Any, **kwargs: Any) -> None:
        seed_python(generator, self._own_entropy(), *args, **kwargs)
