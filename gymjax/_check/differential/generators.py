"""Real generators for the original, which the seed of the check decides and nothing else uses."""

import contextlib
import pickle
from collections.abc import Callable, Iterator
from random import Random, SystemRandom  # These names must survive the substitution.
from typing import Any

import numpy as np

from gymjax._check.differential.swap_generators import class_like, substituting
from gymjax._objects.variables import Undo
from gymjax._process.per_thread import PerThread, in_this_thread

_GLOBAL: Any = np.random.uniform.__self__  # pyright: ignore


class OwnGenerators:
    """A newly seeded generator for each one that the env has.

    Lanes run one after another and go on drawing from them, so no two get the same numbers.
    """

    def __init__(self, seed: int) -> None:
        self._entropy = entropy = Random(seed)
        self._made: dict[int, tuple[Any, Any]] = {}
        self._seeds: dict[bytes, int] = {}

        class Reproducible(Random):
            def seed(self, a: Any = None, version: int = 2) -> None:
                super().seed(entropy.getrandbits(128) if a is None else a, version)

        self._random = Reproducible
        legacy = self.substitute(_GLOBAL)
        self._functions = {
            id(Random): class_like(Random, Reproducible),
            id(SystemRandom): class_like(SystemRandom, lambda x=None: Reproducible()),
            id(np.random.seed): legacy.seed,
            id(np.random.sample): legacy.random_sample,
            id(np.random.ranf): legacy.random_sample,
        }

    def substitute(self, value: Any) -> Any:
        """Ours for a generator, or for a function that reaches one. None for anything else."""
        value = in_this_thread(value)
        if type(value) in (Random, SystemRandom, np.random.Generator, np.random.RandomState):
            return self._own(value)
        return self._functions.get(id(value))

    @contextlib.contextmanager
    def in_force(self, env: Any) -> Iterator[None]:
        """Also replace the generators that copies of `env` share, and the system's entropy."""
        seeds: Any = np.random.bit_generator
        with Undo() as undo:
            undo.bind(seeds, "randbits", PerThread(self._entropy.getrandbits, seeds.randbits))
            with substituting(env, self.substitute, {("rv_generic", "rvs"): self._rvs}):
                yield

    def _own(self, real: Any) -> Any:
        if id(real) not in self._made:
            own = self._make(real)
            self._made |= {id(real): (real, own), id(own): (own, own)}
        return self._made[id(real)][1]

    def _make(self, real: Any) -> Any:
        if isinstance(real, SystemRandom):
            return self._random()
        if isinstance(real, Random):
            return self._random(self._seed_for(real.getstate()))
        if isinstance(real, np.random.BitGenerator):
            return type(real)(self._seed_for(real.state))
        # Generators over one bit generator take turns at it.
        return type(real)(self._own(getattr(real, "bit_generator", None) or real._bit_generator))

    def _seed_for(self, state: Any) -> int:
        """Generators that would repeat each other's numbers go on doing so."""
        return self._seeds.setdefault(pickle.dumps(state), self._entropy.getrandbits(128))

    def _rvs(self, real: Callable) -> Callable:
        def rvs(distribution: Any, *args: Any, random_state: Any = None, **kwargs: Any) -> Any:
            source = distribution.random_state if random_state is None else random_state
            source = _GLOBAL if source is np.random else source
            return real(
                distribution, *args, random_state=self.substitute(source) or source, **kwargs
            )

        return rvs
