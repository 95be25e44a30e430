"""Bringing under the key the randomness that `reset(seed=...)` does not reach."""

import random
import threading
from typing import Any

import numpy as np
from gymnasium import spaces

# Swaps that overlapped would leave an instance's state in force for ever.
_IN_FORCE = threading.RLock()


class GlobalGenerators:
    """One instance's own state of `np.random` and `random`, in force inside a `with` block."""

    def __init__(self, seed: int) -> None:
        self._states = np.random.RandomState(seed).get_state(), random.Random(seed).getstate()

    def __enter__(self) -> None:
        _IN_FORCE.acquire()
        self._swap()

    def __exit__(self, *_: object) -> None:
        try:
            self._swap()
        finally:
            _IN_FORCE.release()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, GlobalGenerators):
            return NotImplemented
        ours, theirs = self._states, other._states
        return ours[1] == theirs[1] and all(map(np.array_equal, ours[0], theirs[0]))

    def _swap(self) -> None:
        outside = np.random.get_state(), random.getstate()
        np.random.set_state(self._states[0])
        random.setstate(self._states[1])
        self._states = outside


def is_unseeded(value: Any) -> bool:
    """Whether `value` is a generator, or a space, whose seed comes from the operating system."""
    if isinstance(value, spaces.Space):
        return getattr(value, "_np_random", False) is None
    if isinstance(value, np.random.BitGenerator):
        entropy = getattr(value.seed_seq, "entropy", None)
        return isinstance(entropy, int) and entropy >= 2**64
    return False


def seed_all(unseeded: list[Any], seed: int) -> None:
    """Give each its own stream. Copies of one env would otherwise all draw the same numbers."""
    for index, value in enumerate(unseeded):
        sequence = np.random.SeedSequence(seed, spawn_key=(index,))
        if isinstance(value, spaces.Space):
            value._np_random = np.random.default_rng(sequence)
        else:
            value.state = type(value)(sequence).state
