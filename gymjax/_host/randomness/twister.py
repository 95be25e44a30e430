"""The Mersenne Twister behind `random.Random` and `np.random.RandomState`.

Their own methods take 30 to 100 microseconds to swap a state, which is far more than a step of many
envs. So its bytes are copied, once they have been found where CPython and NumPy keep them.
"""

import ctypes
import functools
import operator
import random
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

_WORDS, _SHIFT = 624, 397
_MOST_TWISTS = 256
_set_item: Any = operator.setitem


class Slot(NamedTuple):
    """Reads and writes one part of the state of a generator."""

    get: Callable[[], Any]
    set: Callable[[Any], None]


def python_slot(generator: random.Random) -> Slot:
    *words, position = random.Random.getstate(generator)[1]
    content = struct.pack(f"i{_WORDS}I", position, *words)
    window = _window(generator, _offset_of(content, generator), len(content))
    return window or Slot(generator.getstate, generator.setstate)


def numpy_slot(generator: Any) -> Slot:
    state = generator.state["state"]
    content = struct.pack(f"{_WORDS}Ii", *state["key"], state["pos"])
    window = _window(generator, _offset_of(content, generator), len(content))
    return window or Slot(generator.__getstate__, generator.__setstate__)


def gaussian_slot(generator: np.random.RandomState) -> Slot:
    """A `RandomState` makes normal draws in pairs, and keeps the second outside its twister."""
    window = _window(generator, _gaussian_offset(), struct.calcsize("id"))
    return window or Slot(functools.partial(generator.get_state, legacy=False), generator.set_state)


def has_short_seed(words: Sequence[int]) -> bool:
    """Whether a twister was seeded by a program, and not with 624 words from the system.

    Neither kind of generator remembers that, so it is run backwards in search of a seeded state.
    """
    state = np.array(words[:_WORDS], np.uint32)
    for _ in range(_MOST_TWISTS):
        if _is_just_seeded(state):
            return True
        state = _half_a_twist_back(_half_a_twist_back(state))
    return False


def _is_just_seeded(state: np.ndarray) -> bool:
    def mixed(words: np.ndarray, factor: int) -> np.ndarray:
        return (words ^ (words >> 30)) * np.uint32(factor)

    index = np.arange(_WORDS, dtype=np.uint32)
    if np.array_equal(state[3:], mixed(state[2:-1], 1812433253) + index[3:]):  # init_genrand
        return True
    # The two passes of init_by_array, undone, leave the seed's words over and over.
    first_pass = (state[3:] + index[3:]) ^ mixed(state[2:-1], 1566083941)
    seed = first_pass[1:] - (_array_seeding_start()[4:] ^ mixed(first_pass[:-1], 1664525))
    return seed[0] in seed[1:]


def _half_a_twist_back(state: np.ndarray) -> np.ndarray:
    half = _WORDS // 2
    twisted = state[half - 1 :] ^ state[_SHIFT - half - 1 : _SHIFT]
    odd = twisted >> 31
    joined = ((twisted ^ (odd * np.uint32(0x9908B0DF))) << 1) | odd
    earlier = (joined[1:] & np.uint32(0x80000000)) | (joined[:-1] & np.uint32(0x7FFFFFFF))
    return np.concatenate([earlier, state[:half]])


@functools.cache
def _array_seeding_start() -> np.ndarray:
    return np.random.RandomState(19650218).get_state(legacy=False)["state"]["key"]


@functools.cache
def _gaussian_offset() -> int:
    generator, marker = np.random.RandomState(0), 0.123456789
    generator.set_state(generator.get_state(legacy=False) | {"has_gauss": 1, "gauss": marker})
    return _offset_of(struct.pack("id", 1, marker), generator)


def _offset_of(content: bytes, owner: Any) -> int:
    """Where `content` lies in the memory of `owner`, or -1."""
    return ctypes.string_at(id(owner), type(owner).__basicsize__).find(content)


def _window(owner: Any, offset: int, size: int) -> Slot | None:
    if offset < 0:
        return None
    memory: Any = (ctypes.c_char * size).from_address(id(owner) + offset)
    memory.owner = owner  # The memory must outlive the slot.
    view = memoryview(memory).cast("B")
    return Slot(view.tobytes, functools.partial(_set_item, view, slice(None)))
