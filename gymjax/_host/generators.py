"""Giving each instance its own state of the generators that all instances share.

Those are `np.random` and `random`, whether or not the env seems to use them, and any that its code
finds in a global, a class attribute or a closure.
"""

import contextlib
import copy
import functools
import random
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.random import bit_generator

from gymjax._core.clone import GLOBAL_GENERATORS, Cloner
from gymjax._host.bystanders import diversion
from gymjax._host.entropy import GENERATORS, Entropy, seed_python
from gymjax._host.interrupts import in_main_thread
from gymjax._host.reach import Reach, bind, namespace_of
from gymjax._host.twister import Slot, gaussian_slot, numpy_slot, python_slot

_NUMPY: Any = GLOBAL_GENERATORS[0]
_PYTHON: Any = GLOBAL_GENERATORS[1]
# Swaps that overlapped would leave an instance's state in force for ever.
_IN_FORCE = threading.RLock()
_SEEDING_NAMES = frozenset({"seed", "Random", "RandomState", "MT19937"})


class Draws:
    """One instance's state of the shared generators."""

    __slots__ = ("entropy", "gaussians", "numpy", "others", "python", "source")

    entropy: Entropy
    # The bit generator behind `np.random`, which an env can replace.
    source: Any
    numpy: Any
    python: Any
    gaussians: tuple
    others: list

    def copy(self, cloner: Cloner) -> "Draws":
        """These draws, for the copy that `cloner` has made of their instance."""
        twin = copy.copy(self)
        twin.entropy, twin.others = copy.copy(self.entropy), cloner.copy(self.others)
        if self.source is not _globals().source:
            twin.source = cloner.copy(self.source)
        return twin


class _Globals:
    """The slots of `np.random`, once it draws from `source`, and of `random`."""

    def __init__(self) -> None:
        self.source = np.random.MT19937(0)
        self.numpy, self.gaussian = numpy_slot(self.source), gaussian_slot(_NUMPY)
        self.python = python_slot(_PYTHON)


_globals = functools.cache(_Globals)


class Generators:
    """The generators that the instances of one env share. `aliases` are known to be among them."""

    def __init__(self, reach: Reach, aliases: Sequence[Any] = ()) -> None:
        found = {id(value): value for value in (*shared_generators(reach), *aliases)}
        self.shared = list(found.values())
        self._slots = [slot for generator in self.shared for slot in _slots_of(generator)]
        self._bindings = _generator_bindings(reach)
        self._slots += [_binding_slot(*binding) for binding in self._bindings]
        self._may_seed = not _SEEDING_NAMES.isdisjoint(reach.names) or any(
            isinstance(value, type) and issubclass(value, random.Random | np.random.RandomState)
            for value in reach.shared
        )
        ours = _globals()
        self._source = ours.source
        self._get_numpy, self._set_numpy = ours.numpy
        self._get_gaussian, self._set_gaussian = ours.gaussian
        self._get_python, self._set_python = ours.python
        self._entropy = Entropy(0)

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """Instances can draw within this, and afterwards every generator is as the user left it."""
        with _IN_FORCE:
            outer, bystanders = Draws(), diversion()
            drawer, system = bystanders.drawer, vars(bit_generator)["randbits"]
            stand_ins = functools.cache(lambda: _stand_ins(outer))
            with bystanders.lock:
                self.save(outer)
                self.draw_in_this_thread()
                if drawer is None and (threading.active_count() > 1 or not in_main_thread()):
                    bystanders.start(stand_ins)
            seeders = random.Random.seed, vars(random)["seed"]
            try:
                np.random.set_bit_generator(self._source)
                vars(bit_generator)["randbits"] = functools.partial(self._bits, system)
                if self._may_seed:
                    self._put_seeders(*self._seeders)
                yield
            finally:
                vars(bit_generator)["randbits"] = system
                if self._may_seed:
                    self._put_seeders(*seeders)
                with bystanders.lock:
                    if stand_ins.cache_info().currsize:
                        _take_back(outer, stand_ins())
                    np.random.set_bit_generator(outer.source)
                    self._load_states(outer)
                    if drawer is None:
                        bystanders.stop()
                    bystanders.drawer = drawer

    def draw_in_this_thread(self) -> None:
        """Say which thread runs the instances, if not the one that has borrowed the generators."""
        diversion().drawer = threading.get_ident()

    def seed(self, seed: int) -> Draws:
        """Put in force the draws of an instance that is about to be reset with `seed`."""
        draws = Draws()
        draws.entropy = self._entropy = entropy = Entropy(seed)
        np.random.set_bit_generator(self._source)
        # An env that gives `seed` to a twister of its own must not find the same numbers in these.
        global_seed = Entropy(seed, count=-2).bits(32) if self._may_seed else seed
        _NUMPY.seed(global_seed)
        seed_python(_PYTHON, None, global_seed)
        for generator in self.shared:
            if _is_space(generator):
                generator._np_random = None  # It seeds itself on first use.
            else:
                entropy.reseed(generator)
        for owner, name, first in self._bindings:
            if isinstance(namespace_of(owner).get(name), GENERATORS):
                bind(owner, name, first)
        return draws

    def load(self, draws: Draws) -> None:
        """Put an instance's draws in force."""
        self._entropy = draws.entropy
        if _NUMPY._bit_generator is not draws.source:
            np.random.set_bit_generator(draws.source)
        self._load_states(draws)

    def save(self, draws: Draws) -> None:
        """Store what is in force in `draws`."""
        draws.source = _NUMPY._bit_generator
        draws.numpy, draws.python = self._get_numpy(), self._get_python()
        draws.gaussians = self._get_gaussian(), _PYTHON.gauss_next
        draws.others = self._slots and [slot.get() for slot in self._slots]

    def _load_states(self, draws: Draws) -> None:
        gaussian, _PYTHON.gauss_next = draws.gaussians
        self._set_gaussian(gaussian)
        self._set_numpy(draws.numpy)
        self._set_python(draws.python)
        if self._slots:
            for slot, state in zip(self._slots, draws.others, strict=True):
                slot.set(state)

    def _own_entropy(self) -> Entropy | None:
        return self._entropy if diversion().drawer == threading.get_ident() else None

    def _bits(self, system: Any, size: int) -> int:
        entropy = self._own_entropy()
        return system(size) if entropy is None else entropy.bits(size)

    @property
    def _seeders(self) -> tuple[Any, Any]:
        def seed(generator: random.Random, *args: Any, **kwargs: Any) -> None:
            seed_python(generator, self._own_entropy(), *args, **kwargs)

        return seed, functools.partial(seed, _PYTHON)

    @staticmethod
    def _put_seeders(method: Any, function: Any) -> None:
        random.Random.seed, vars(random)["seed"] = method, function


def shared_generators(reach: Reach) -> list[Any]:
    """Those that the env's code finds outside the env, with the spaces that it may sample."""
    may_sample = not reach.names.isdisjoint({"sample", "np_random"})
    return [
        value
        for value in reach.shared
        if (isinstance(value, GENERATORS) or (may_sample and _is_space(value)))
        and not isinstance(value, random.SystemRandom)
        and not any(value is other for other in (*GLOBAL_GENERATORS, _NUMPY._bit_generator))
    ]


def _is_space(value: Any) -> bool:
    # The old `gym` package has spaces of its own.
    kind = type(value)
    return hasattr(kind, "sample") and isinstance(getattr(kind, "np_random", None), property)


def _slots_of(generator: Any) -> list[Slot]:
    if isinstance(generator, np.random.Generator):  # Its bit generator is listed too.
        return []
    if isinstance(generator, np.random.RandomState):
        return [gaussian_slot(generator)]
    if isinstance(generator, np.random.MT19937):
        return [numpy_slot(generator)]
    if isinstance(generator, np.random.BitGenerator):
        return [Slot(generator.__getstate__, generator.__setstate__)]
    if isinstance(generator, random.Random):
        return [python_slot(generator), _attribute_slot(generator, "gauss_next")]
    return [_attribute_slot(generator, "_np_random")]


def _attribute_slot(owner: Any, name: str) -> Slot:
    return Slot(lambda: getattr(owner, name, None), functools.partial(setattr, owner, name))


def _generator_bindings(reach: Reach) -> list[tuple[Any, str, Any]]:
    """The shared names to which the env may assign a generator, each with its present value."""
    found = {
        (id(owner), name): (owner, name, namespace_of(owner).get(name))
        for owner, name in reach.bindings
    }
    return [each for each in found.values() if each[2] is None or isinstance(each[2], GENERATORS)]


def _binding_slot(owner: Any, name: str, first: Any) -> Slot:
    """A generator under this name belongs to the instance that put it there. Nothing else does."""

    def get() -> Any:
        value = namespace_of(owner).get(name)
        return value if value is not first and isinstance(value, GENERATORS) else None

    def set(own: Any) -> None:
        if own is not None or get() is not None:
            bind(owner, name, first if own is None else own)

    return Slot(get, set)


def _stand_ins(outer: Draws) -> dict[Any, Any]:
    """Generators that go on where the user's own stand."""
    numpy, python = np.random.RandomState(outer.source), random.Random(0)
    gaussian, python.gauss_next = outer.gaussians
    gaussian_slot(numpy).set(gaussian)
    python_slot(python).set(outer.python)
    return {np.random: numpy, random: python}


def _take_back(outer: Draws, stand_ins: dict[Any, Any]) -> None:
    outer.python = python_slot(stand_ins[random]).get()
    outer.gaussians = gaussian_slot(stand_ins[np.random]).get(), stand_ins[random].gauss_next
