"""Seeds from the key, for the generators that would get theirs from the operating system."""

import hashlib
import random
import types
import weakref
from typing import Any

import numpy as np

from gymjax._host.randomness.twister import has_short_seed
from gymjax._objects.reach import Reach

GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
_TWISTER_BITS = 624 * 32

_seed_python = random.Random.seed
_seeded_by_us: "weakref.WeakSet[random.Random]" = weakref.WeakSet()
_written_seeds: set[int] = set()


class Entropy:
    """What one instance has in place of the system's randomness. `count` is how often it asked."""

    def __init__(self, seed: int, count: int = 0) -> None:
        self.seed, self.count = seed, count

    def bits(self, size: int) -> int:
        self.count += 1
        digest = hashlib.shake_128(f"{self.seed} {self.count}".encode()).digest((size + 7) // 8)
        return int.from_bytes(digest) >> -size % 8

    def reseed(self, generator: Any) -> None:
        """Start `generator` afresh, as if it had been made without a seed."""
        if isinstance(generator, random.Random):
            _seed_python(generator, self.bits(_TWISTER_BITS))
            _seeded_by_us.add(generator)
        elif isinstance(generator, np.random.RandomState):
            generator.set_state(generator.get_state(legacy=False) | {"has_gauss": 0})
        elif isinstance(generator, np.random.BitGenerator):
            fresh = type(generator)(self.bits(128)).__getstate__()
            generator.__setstate__(fresh)  # pyright: ignore[reportAttributeAccessIssue]
        elif isinstance(generator, np.random.SeedSequence):
            generator.__init__(self.bits(128))


def seed_python(
    generator: random.Random, entropy: Entropy | None, *args: Any, **kwargs: Any
) -> None:
    """`generator.seed(...)`, with `entropy` in place of the system's."""
    if entropy is not None and (args[0] if args else kwargs.get("a")) is None:
        entropy.reseed(generator)
    else:
        _seed_python(generator, *args, **kwargs)
        if entropy is not None:
            _seeded_by_us.discard(generator)


def note_written_seeds(reach: Reach) -> None:
    """A long seed looks like one from the system, unless the env's code has the number."""
    scopes = [*(f.__globals__ for f in reach.functions), *map(vars, reach.namespaces)]
    values = [scope[name] for scope in scopes for name in scope.keys() & reach.names]
    for function in reach.functions:
        values += (function.__code__, *(function.__defaults__ or ()))
    for value in values:
        if type(value) is types.CodeType:
            values += value.co_consts
        elif type(value) is int and value >= 2**64:
            _written_seeds.add(value)


def is_from_entropy(value: Any) -> bool:
    """Whether `value` is a generator that is known to have been given no seed."""
    if isinstance(value, random.Random):
        return value in _seeded_by_us
    if isinstance(value, np.random.RandomState):
        value = value._bit_generator
    if isinstance(value, np.random.BitGenerator):
        value = value.seed_seq
    if not isinstance(value, np.random.SeedSequence):
        return False
    seed = value.entropy
    return isinstance(seed, int) and seed >= 2**64 and seed not in _written_seeds


def is_unseeded(value: Any) -> bool:
    """`is_from_entropy`, also for a twister that the user has made. This takes milliseconds."""
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return not has_short_seed(random.Random.getstate(value)[1])
    if isinstance(value, np.random.MT19937) and value.seed_seq is None:
        return not has_short_seed(value.state["state"]["key"].tolist())
    return is_from_entropy(value)
