"""Giving each instance its own state of the generators that all instances share.

Those are `np.random` and `random`, whether or not the env seems to use them, and any that its code
finds in a global, a class attribute or a closure.
"""

import functools
import random
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import bit_generator

from gymjax._core.clone import GLOBAL_GENERATORS, Cloner
from gymjax._host.bystanders import DIVERSION
from gymjax._host.entropy import GENERATORS, Entropy, seed_python
from gymjax._host.interrupts import in_main_thread
from gymjax._host.reach import Reach, bind, namespace_of
from gymjax._host.shared_generators import (
    binding_slot,
    generator_bindings,
    is_space,
    shared_generators,
    slots_of,
)
from gymjax._host.tripwire import Tripwire
from gymjax._host.twister import Slot, gaussian_slot, numpy_slot, python_slot

_NUMPY: Any = GLOBAL_GENERATORS[0]
_PYTHON: Any = GLOBAL_GENERATORS[1]
# Swaps that overlapped would leave an instance's state in force for ever.
_IN_FORCE = threading.RLock()
_NUMPY_SEEDING = vars(bit_generator)
_SEEDING_NAMES = frozenset({"seed", "Random", "RandomState", "MT19937"})
# These reach the global generators without a draw, and so without the tripwire.
_STATE_NAMES = frozenset(
    {"get_state", "set_state", "getstate", "setstate", "get_bit_generator", "set_bit_generator"}
)
_entered: list["Generators"] = []


class States(NamedTuple):
    """Those of all the shared generators. `source` is the bit generator behind `np.random`."""

    source: Any
    numpy: Any
    gaussian: Any
    python: Any
    python_gaussian: Any
    others: list


class Draws:
    """One instance's randomness. It has no `states` until they are first needed."""

    def __init__(self, seed: int) -> None:
        self.entropy = Entropy(seed)
        self.states: tuple | None = None

    def copy(self, cloner: Cloner) -> "Draws":
        """These draws, for the copy that `cloner` has made of their instance."""
        cloner.record(_globals().source, _globals().source)
        twin = Draws(self.entropy.seed)
        twin.entropy.count, twin.states = self.entropy.count, cloner.copy(self.states)
        return twin


class _Globals(NamedTuple):
    """The slots of `np.random`, once it draws from `source`, and of `random`."""

    source: np.random.MT19937
    gaussian: Slot
    numpy: Slot
    python: Slot
    tripwire: Tripwire


@functools.cache
def _globals() -> _Globals:
    source, gaussian = np.random.MT19937(0), gaussian_slot(_NUMPY)
    return _Globals(source, gaussian, numpy_slot(source), python_slot(_PYTHON), Tripwire(gaussian))


class _Loan:
    """The user's own states, while those of instances are in force."""

    def __init__(self, states: tuple) -> None:
        self._states = States(*states)
        self._stand_ins: dict[Any, Any] = {}

    def stand_ins(self) -> dict[Any, Any]:
        """For other threads, generators that go on where the user's own stand."""
        if not self._stand_ins:
            states = self._states
            numpy, python = np.random.RandomState(states.source), random.Random(0)
            gaussian_slot(numpy).set(states.gaussian)
            python_slot(python).set(states.python)
            python.gauss_next = states.python_gaussian
            self._stand_ins = {np.random: numpy, random: python}
        return self._stand_ins

    def states(self) -> States:
        if not self._stand_ins:
            return self._states
        numpy, python = self._stand_ins.values()
        return self._states._replace(
            gaussian=gaussian_slot(numpy).get(),
            python=python_slot(python).get(),
            python_gaussian=python.gauss_next,
        )


class Generators:
    """The generators that the instances of one env share. `aliases` are known to be among them.

    Instances can draw inside a `with` block, after which every generator is as the user left it.
    """

    def __init__(self, reach: Reach, aliases: Sequence[Any] = ()) -> None:
        found = {id(value): value for value in (*shared_generators(reach), *aliases)}
        self.shared = list(found.values())
        self._slots = [slot for generator in self.shared for slot in slots_of(generator)]
        self._bindings = generator_bindings(reach)
        self._slots += [binding_slot(*binding) for binding in self._bindings]
        self._may_seed = not _SEEDING_NAMES.isdisjoint(reach.names) or any(
            isinstance(value, type) and issubclass(value, random.Random | np.random.RandomState)
            for value in reach.shared
        )
        # Whether each instance's states are swapped in. Until then, a tripwire waits for a draw.
        self.swaps = bool(
            self._slots
            or self._may_seed
            or not _STATE_NAMES.isdisjoint(reach.names)
            or any(value is _PYTHON or value is random for value in (*reach.held, *reach.shared))
        )
        self._source, self._gaussian, self._numpy, self._python, self._tripwire = _globals()
        self._is_armed = False
        self.draws = Draws(0)

    def __enter__(self) -> None:
        _IN_FORCE.acquire()
        for outer in _entered:  # An env that uses another host env.
            outer.trip()
        _entered.append(self)
        self._outer = DIVERSION.drawer, _NUMPY_SEEDING["randbits"]
        self._has_company = threading.active_count() > 1 or not in_main_thread()
        self.draw_in_this_thread()
        _NUMPY_SEEDING["randbits"] = functools.partial(self._bits, self._outer[1])
        if self.swaps:
            self._borrow()
        else:
            self._python_before = self._python.get()
            self._tripwire.arm(self.trip)
            self._is_armed = True

    def __exit__(self, *_: object) -> None:
        try:
            if self._is_armed:
                self._tripwire.disarm()
            else:
                self._give_back()
        finally:
            DIVERSION.drawer, _NUMPY_SEEDING["randbits"] = self._outer
            self._is_armed = False
            _entered.pop()
            _IN_FORCE.release()

    def draw_in_this_thread(self) -> None:
        """Say which thread runs the instances, if not the one that has entered."""
        DIVERSION.drawer = threading.get_ident()

    def trip(self) -> None:
        """Start swapping, with the instance that is running."""
        if self._is_armed and DIVERSION.drawer == threading.get_ident():
            self._tripwire.disarm()
            self._is_armed, self.swaps = False, True
            self._borrow()
            self.load(self.draws)

    def drew_unnoticed(self) -> bool:
        """Whether code has gone round the tripwire, with a method of `random` that it had kept."""
        if not self._is_armed or self._has_company or self._python.get() == self._python_before:
            return False
        self._python.set(self._python_before)
        self.trip()
        return True

    def seed(self, seed: int) -> Draws:
        """Put in force the draws of an instance that is about to be reset with `seed`."""
        self.load(draws := Draws(seed))
        return draws

    def load(self, draws: Draws) -> None:
        """Put an instance's draws in force. Unless this `swaps`, it only sets `draws`."""
        self.draws = draws
        if self.swaps:
            self._restore(draws.states) if draws.states else self._start(draws.entropy)

    def save(self, draws: Draws) -> None:
        """Store what is in force in `draws`."""
        if self.swaps:
            draws.states = self._states()

    def _start(self, entropy: Entropy) -> None:
        np.random.set_bit_generator(self._source)
        # An env that gives its seed to a twister of its own must not find the same numbers here.
        seed = Entropy(entropy.seed, count=-2).bits(32) if self._may_seed else entropy.seed
        _NUMPY.seed(seed)
        seed_python(_PYTHON, None, seed)
        for generator in self.shared:
            if is_space(generator):
                generator._np_random = None  # It seeds itself on first use.
            else:
                entropy.reseed(generator)
        for owner, name, first in self._bindings:
            if isinstance(namespace_of(owner).get(name), GENERATORS):
                bind(owner, name, first)

    def _states(self) -> tuple:
        """A `States`, which as a plain tuple is quicker to make."""
        others = self._slots and [slot.get() for slot in self._slots]
        numpy = _NUMPY._bit_generator, self._numpy.get(), self._gaussian.get()
        return *numpy, self._python.get(), _PYTHON.gauss_next, others

    def _restore(self, states: tuple) -> None:
        source, numpy, gaussian, python, _PYTHON.gauss_next, others = states
        if _NUMPY._bit_generator is not source:
            np.random.set_bit_generator(source)
        self._gaussian.set(gaussian)
        self._numpy.set(numpy)
        self._python.set(python)
        if others:
            for slot, state in zip(self._slots, others, strict=True):
                slot.set(state)

    def _borrow(self) -> None:
        with DIVERSION.lock:
            self._loan = _Loan(self._states())
            if self._has_company and _entered == [self]:
                DIVERSION.start(self._loan.stand_ins)
        if self._may_seed:
            self._seeders = random.Random.seed, vars(random)["seed"]
            random.Random.seed = lambda *args, **kwargs: self._seed_python(*args, **kwargs)
            vars(random)["seed"] = functools.partial(self._seed_python, _PYTHON)

    def _give_back(self) -> None:
        if self._may_seed:
            random.Random.seed, vars(random)["seed"] = self._seeders
        with DIVERSION.lock:
            self._restore(self._loan.states())
            if _entered == [self]:
                DIVERSION.stop()

    def _own_entropy(self) -> Entropy | None:
        return self.draws.entropy if DIVERSION.drawer == threading.get_ident() else None

    def _bits(self, system: Any, size: int) -> int:
        entropy = self._own_entropy()
        return system(size) if entropy is None else entropy.bits(size)

    def _seed_python(self, generator: random.Random, *args: Any, **kwargs: Any) -> None:
        seed_python(generator, self._own_entropy(), *args, **kwargs)
