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

from gymjax._host.interrupts import has_company
from gymjax._host.randomness.bystanders import DIVERSION
from gymjax._host.randomness.entropy import GENERATORS, Entropy, note_written_seeds, seed_python
from gymjax._host.randomness.shared_generators import (
    binding_slot,
    generator_bindings,
    is_space,
    shared_generators,
    slots_of,
)
from gymjax._host.randomness.tripwire import (
    NUMPY,
    PYTHON,
    RANDOM_MODULE,
    NumpyTripwire,
    PythonTripwire,
    set_bit_generator,
)
from gymjax._host.randomness.twister import Slot, gaussian_slot, numpy_slot, python_slot
from gymjax._objects.clone import Cloner
from gymjax._objects.reach import Reach
from gymjax._objects.variables import bind, namespace_of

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
    """One instance's randomness. Each state is None until it is first needed."""

    def __init__(self, seed: int) -> None:
        self.entropy = Entropy(seed)
        # The bit generator behind `np.random`, the state of ours, and the Gaussian that waits.
        self.numpy: Any = None
        # The state of `random`, and its Gaussian.
        self.python: Any = None
        self.others: Any = None

    def copy(self, cloner: Cloner) -> "Draws":
        """These draws, for the copy that `cloner` has made of their instance."""
        cloner.record(_globals().source, _globals().source)
        for state in (*(self.numpy or ()), *(self.python or ())):
            if type(state) is memoryview:
                cloner.record(state, _writable(state.tobytes()))
        return cloner.copy(self)


def _writable(state: Any) -> Any:
    return memoryview(bytearray(state)) if isinstance(state, bytes) else state


class _Globals(NamedTuple):
    """The slots of `np.random`, once it draws from `source`, and of `random`."""

    source: np.random.MT19937
    gaussian: Slot
    numpy: Slot
    python: Slot
    numpy_wire: NumpyTripwire
    python_wire: PythonTripwire


@functools.cache
def _globals() -> _Globals:
    source, gaussian = np.random.MT19937(0), gaussian_slot(NUMPY)
    wires = NumpyTripwire(gaussian), PythonTripwire()
    return _Globals(source, gaussian, numpy_slot(source), python_slot(PYTHON), *wires)


class _Loan:
    """The user's own states, while those of instances are in force."""

    def __init__(self, draws: Draws) -> None:
        self._draws = draws
        self._stand_ins: dict[Any, Any] = {}

    def stand_ins(self) -> dict[Any, Any]:
        """For other threads, generators that go on where the user's own stand."""
        if not self._stand_ins:
            source, _, gaussian = self._draws.numpy
            numpy = np.random.RandomState(source)
            gaussian_slot(numpy).set(gaussian)
            python: Any = random.Random(0)
            state, python.gauss_next = self._draws.python
            python_slot(python).set(state)
            self._stand_ins = {np.random: numpy, random: python}
        return self._stand_ins

    def draws(self) -> Draws:
        if self._stand_ins:
            numpy, python = self._stand_ins.values()
            self._draws.numpy = *self._draws.numpy[:2], gaussian_slot(numpy).get()
            self._draws.python = python_slot(python).get(), python.gauss_next
        return self._draws


class Generators:
    """The generators that the instances of one env share. `aliases` are known to be among them.

    Instances can draw inside a `with` block, after which every generator is as the user left it.
    The states of `np.random` and `random` are swapped from the first draw on, for which a tripwire
    waits, or from the start if the env's code could go round that.
    """

    def __init__(self, reach: Reach, aliases: Sequence[Any] = (), eager: bool = False) -> None:
        note_written_seeds(reach)
        found = {id(value): value for value in (*shared_generators(reach), *aliases)}
        self.shared = list(found.values())
        self._slots = [slot for generator in self.shared for slot in slots_of(generator)]
        self._bindings = generator_bindings(reach)
        self._slots += [binding_slot(*binding) for binding in self._bindings]
        self._may_seed = not _SEEDING_NAMES.isdisjoint(reach.names) or any(
            isinstance(value, type) and issubclass(value, random.Random | np.random.RandomState)
            for value in reach.shared
        )
        eager = eager or not _STATE_NAMES.isdisjoint(reach.names)
        has_python = any(v is PYTHON for v in (*reach.held, *reach.shared))
        self._swaps_numpy, self._swaps_python = eager, eager or has_python
        # Whether `load` and `save` have more to do than to set `draws`.
        self.swaps = self._swaps_python or self._may_seed or bool(self._slots)
        self._source, gaussian, numpy, python, self._numpy_wire, self._python_wire = _globals()
        self._gaussian, self._numpy, self._python = (s.window() for s in (gaussian, numpy, python))
        self._loan: _Loan | None = None
        self.draws = Draws(0)

    def __enter__(self) -> None:
        _IN_FORCE.acquire()
        for outer in _entered:  # An env that uses another host env.
            outer._trip_numpy()
            outer._trip_python()
        _entered.append(self)
        self._outer = DIVERSION.drawer, _NUMPY_SEEDING["randbits"]
        self._has_company = has_company()
        self.draw_in_this_thread()
        _NUMPY_SEEDING["randbits"] = functools.partial(self._bits, self._outer[1])
        if self.swaps:
            self._borrow()
        if not self._swaps_numpy:
            self._numpy_wire.arm(self._trip_numpy)
        if not self._swaps_python:
            self._python_before = self._python.tobytes()
            self._python_wire.arm(self._trip_python)

    def __exit__(self, *_: object) -> None:
        try:
            self._numpy_wire.disarm()
            self._python_wire.disarm()
            if self._loan:
                self._give_back(self._loan)
        finally:
            DIVERSION.drawer, _NUMPY_SEEDING["randbits"] = self._outer
            self._loan = None
            _entered.pop()
            _IN_FORCE.release()

    def draw_in_this_thread(self) -> None:
        """Say which thread runs the instances, if not the one that has entered."""
        DIVERSION.drawer = threading.get_ident()

    def drew_unnoticed(self) -> bool:
        """Whether code has gone round the tripwire, with a method of `random` that it had kept."""
        if self._swaps_python or self._has_company or self._python.tobytes() == self._python_before:
            return False
        self._python[:] = self._python_before
        self._trip_python()
        return True

    def seed(self, seed: int) -> Draws:
        """Put in force the draws of an instance that is about to be reset with `seed`."""
        self.load(draws := Draws(seed))
        return draws

    def load(self, draws: Draws, everything: bool = False) -> None:
        """Put an instance's draws in force. This and `save` run for each lane at each step."""
        self.draws = draws
        if self._swaps_numpy or everything:
            if draws.numpy is None:
                self._seed_numpy()
            else:
                if NUMPY._bit_generator is not draws.numpy[0]:
                    set_bit_generator(draws.numpy[0])
                _, self._numpy[:], self._gaussian[:] = draws.numpy
        if self._swaps_python or everything:
            if draws.python is None:
                seed_python(PYTHON, None, self._global_seed())
            else:
                self._python[:], PYTHON.gauss_next = draws.python
        if self._slots:
            self._load_others(draws)

    def save(self, draws: Draws, everything: bool = False) -> None:
        """Store what is in force in `draws`."""
        if self._swaps_numpy or everything:
            state = draws.numpy and draws.numpy[1]
            if type(state) is memoryview:  # Allocating it anew takes longer than many a step.
                state[:] = self._numpy
            else:
                state = _writable(self._numpy.tobytes())
            draws.numpy = NUMPY._bit_generator, state, self._gaussian.tobytes()
        if self._swaps_python or everything:
            state = draws.python and draws.python[0]
            if type(state) is memoryview:
                state[:] = self._python
            else:
                state = _writable(self._python.tobytes())
            draws.python = state, PYTHON.gauss_next
        if self._slots:
            draws.others = [slot.get() for slot in self._slots]

    def _seed_numpy(self) -> None:
        set_bit_generator(self._source)
        NUMPY.seed(self._global_seed())

    def _load_others(self, draws: Draws) -> None:
        if draws.others is not None:
            for slot, state in zip(self._slots, draws.others, strict=True):
                slot.set(state)
            return
        for generator in self.shared:
            if is_space(generator):
                generator._np_random = None  # It seeds itself on first use.
            else:
                draws.entropy.reseed(generator)
        for owner, name, first in self._bindings:
            if isinstance(namespace_of(owner).get(name), GENERATORS):
                bind(owner, name, first)

    def _global_seed(self) -> int:
        # An env that gives its seed to a twister of its own must not find the same numbers here.
        seed = self.draws.entropy.seed
        return Entropy(seed, count=-2).bits(32) if self._may_seed else seed

    def _trip_numpy(self) -> None:
        if not self._swaps_numpy and DIVERSION.drawer == threading.get_ident():
            self._numpy_wire.disarm()
            self._borrow()
            self._swaps_numpy = True
            self._seed_numpy()

    def _trip_python(self) -> None:
        if not self._swaps_python and DIVERSION.drawer == threading.get_ident():
            self._python_wire.disarm()
            self._borrow()
            self._swaps_python = True
            seed_python(PYTHON, None, self._global_seed())

    def _borrow(self) -> None:
        if self._loan:
            return
        with DIVERSION.lock:
            self.save(users := Draws(0), everything=True)
            self.swaps, self._loan = True, _Loan(users)
            if self._has_company and _entered == [self]:
                DIVERSION.start(self._loan.stand_ins)
        if self._may_seed:
            self._seeders = random.Random.seed, RANDOM_MODULE["seed"]
            random.Random.seed = lambda *args, **kwargs: self._seed_python(*args, **kwargs)
            RANDOM_MODULE["seed"] = functools.partial(self._seed_python, PYTHON)

    def _give_back(self, loan: _Loan) -> None:
        if self._may_seed:
            random.Random.seed, RANDOM_MODULE["seed"] = self._seeders
        with DIVERSION.lock:
            self.load(loan.draws(), everything=True)
            if _entered == [self]:
                DIVERSION.stop()

    def _own_entropy(self) -> Entropy | None:
        return self.draws.entropy if DIVERSION.drawer == threading.get_ident() else None

    def _bits(self, system: Any, size: int) -> int:
        entropy = self._own_entropy()
        return system(size) if entropy is None else entropy.bits(size)

    def _seed_python(self, generator: random.Random, *args: Any, **kwargs: Any) -> None:
        seed_python(generator, self._own_entropy(), *args, **kwargs)
