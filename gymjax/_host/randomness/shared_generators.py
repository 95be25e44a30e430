"""The generators that an env's code finds in a global, a class attribute or a closure."""

import functools
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from gymjax._host.randomness.entropy import GENERATORS, Entropy
from gymjax._host.randomness.global_generators import NUMPY, PYTHON
from gymjax._host.randomness.twister import Slot, gaussian_slot, numpy_slot, python_slot
from gymjax._objects.reach import Reach
from gymjax._objects.variables import bind, namespace_of


class SharedGenerators:
    """All of them as one generator, which is lent to instances as the global ones are."""

    def __init__(self, reach: Reach, aliases: Sequence[Any]) -> None:
        self.generators = list({id(g): g for g in (*shared_generators(reach), *aliases)}.values())
        self._bindings = _generator_bindings(reach)
        self.slots = [slot for generator in self.generators for slot in _slots_of(generator)]
        self.slots += [_binding_slot(*binding) for binding in self._bindings]

    def get(self) -> list[Any]:
        return [slot.get() for slot in self.slots]

    def set(self, states: list[Any]) -> None:
        for slot, state in zip(self.slots, states, strict=True):
            slot.set(state)

    def seed(self, entropy: Entropy) -> None:
        for generator in self.generators:
            if is_space(generator):
                generator._np_random = None  # It seeds itself on first use.
            else:
                entropy.reseed(generator)
        for owner, name, first in self._bindings:
            if isinstance(namespace_of(owner).get(name), GENERATORS):
                bind(owner, name, first)

    def borrow(self, has_company: bool) -> None:
        self._loan = self.get()

    def give_back(self) -> None:
        self.set(self._loan)


def shared_generators(reach: Reach) -> list[Any]:
    """Those that the env's code finds outside the env, with the spaces that it may sample."""
    may_sample = not reach.names.isdisjoint({"sample", "np_random"})
    # A space's generator is swapped as a whole, or not used.
    inner = [getattr(v, "_np_random", None) for v in reach.shared if is_space(v)]
    inner += [getattr(generator, "_bit_generator", None) for generator in inner]
    excluded = set(map(id, (*inner, NUMPY, PYTHON, NUMPY._bit_generator)))
    return [
        value
        for value in reach.shared
        if (isinstance(value, GENERATORS) or (may_sample and is_space(value)))
        and not isinstance(value, random.SystemRandom)
        and id(value) not in excluded
    ]


def is_space(value: Any) -> bool:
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
        return [Slot(generator.__getstate__, generator.__setstate__)]  # pyright: ignore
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
