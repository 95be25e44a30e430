"""Two keys are one only if they are equal and so are their hashes."""

import collections
import dataclasses
import enum
import functools
import math
import typing

import attrs
import numpy as np
import pytest

from gymjax import CompileError
from tests.compiler.env_support import Scalar, compiled, play, play_python
from tests.compiler.harness import agrees, assert_matches_python, run_compiled


class Point:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __eq__(self, other):
        return self.x == other.x and self.y == other.y

    def __hash__(self):
        return hash((self.x, self.y))


class ByIdentity(Point):
    __hash__ = object.__hash__


class ById(Point):
    def __hash__(self):
        return id(self)


class HashesMore(Point):
    def __eq__(self, other):
        return self.x % 2 == other.x % 2

    def __hash__(self):
        return self.x % 2 * 31 + self.y


class Tolerant(Point):
    def __eq__(self, other):
        return abs(self.x - other.x) < 2

    def __hash__(self):
        return hash(self.x / 1)


class Unhashable(Point):
    __hash__ = None


class Raising(Point):
    def __hash__(self):
        return 6 // self.x


class Unordered(Point):
    def __eq__(self, other):
        return self.x + self.y == other.x + other.y and self.x * self.y == other.x * other.y

    def __hash__(self):
        return hash(("end", self.x)) ^ hash(("end", self.y))


@dataclasses.dataclass(frozen=True)
class Frozen:
    x: int
    y: int


@attrs.frozen
class Attrs:
    x: int
    y: int


@dataclasses.dataclass(frozen=True)
class Labelled:
    x: int = dataclasses.field(compare=False, hash=True)
    y: int = dataclasses.field(compare=False)


class Pair(typing.NamedTuple):
    x: int
    y: int


class LoosePair(Pair):
    def __eq__(self, other):
        return True

    __hash__ = tuple.__hash__


@pytest.mark.parametrize(
    "make",
    [
        *(Point, ByIdentity, ById, HashesMore, Tolerant, Unhashable, Raising, Unordered),
        *(Frozen, Attrs, Labelled, Pair, LoosePair),
        lambda x, y: Frozen(x, [y] if y > 2 else y),
        lambda x, y: (x, [y] if y > 2 else y),
    ],
)
def test_keys_match_as_in_python(make):
    def program(a, b):
        first, second = make(a, b), make(b, a)
        counts = collections.Counter([first, second])
        return len(counts), counts[first], make(a, b) in counts, "name" in counts

    assert_matches_python(program, (0, 0), (1, 1), (1, 2), (1, 3), (-1, -2))


class Name:
    def __init__(self, text):
        self.text = text

    def __eq__(self, other):
        return self.text == getattr(other, "text", other)

    def __hash__(self):
        return hash(self.text)


class Colour(enum.Enum):
    RED, BLUE = 0, 1


PRICES = {Name("tea"): 2, Name("rum"): 5, Colour.RED: 7}
LEVELS = {0.1: 1, 0.5: 2}


@agrees()
def test_an_object_can_match_a_plain_key(a, b):
    found = PRICES["tea"], PRICES.get("rum" if a > b else Colour(a % 2))
    return found, Name("x") in frozenset(["x", "y"])


@agrees(np.float32(0.1), np.float32(0.5))
def test_a_narrow_float_only_matches_its_exact_value(x):
    return LEVELS.get(x, 0)


class Counting(Point):
    def __hash__(self):
        self.y += 1
        return self.x


def test_a_hash_with_side_effects_is_refused():
    with pytest.raises(CompileError, match="side effects"):
        run_compiled(lambda n: len({Counting(n, 0)}), 1)


@dataclasses.dataclass(unsafe_hash=True)
class Position:
    x: int
    visits: int = dataclasses.field(default=0, compare=False)


class Walking(Scalar):
    def __init__(self, key):
        self.key = key

    def reset(self, *, seed=None, options=None):
        self.position, self.visited = Position(0), set()
        return super().reset(seed=seed)

    def move(self, action):
        self.position.x += action - 1
        key = self.key(self.position)
        bonus = float(key not in self.visited)
        self.visited.add(key)
        key.visits += 1
        return bonus


def test_a_key_that_is_changed_in_place_is_refused():
    with pytest.raises(CompileError, match="changes the hash"):
        compiled(Walking(lambda position: position))


def shifted(position):
    made = Position(position.x)
    made.x += 1
    return made


@pytest.mark.slow
def test_other_objects_of_its_class_may_change():
    class Copying(Walking):
        def move(self, action):
            self.position.x += action - 1
            key = shifted(self.position)
            bonus = float(key not in self.visited)
            self.visited.add(key)
            return bonus

    actions = [2, 2, 0, 1, 0, 0]
    for original in (Copying(None), Walking(lambda position: Position(position.x))):
        _, steps = play(compiled(original, capacities={"*": 8}), actions)
        original.reset()
        assert steps.reward.tolist() == play_python(original, actions)[1].tolist()


class Rates:
    current = 1


@functools.cache
def price(amount):
    return amount * Rates.current


@functools.cache
def is_whole(amount, unit):
    return isinstance(amount, int)


def test_a_cache_that_takes_a_float_for_an_integer_is_refused():
    assert run_compiled(lambda n: is_whole(n, 1), 1) == [True]
    with pytest.raises(CompileError, match="several types"):
        run_compiled(lambda n: (is_whole(n, 1), is_whole(float(n), 1)), 1)


@functools.cache
def pushed(speed, by):
    return math.copysign(by[0], speed)


def test_a_cache_that_takes_one_zero_for_the_other_fails_only_where_that_matters():
    cases = (-2.0, 3.0), (-2.0, 0.0), (-0.0, 3.0)
    usual, harmless, stale = run_compiled(lambda x, y: pushed(x, by=(y,)), *cases)
    assert (usual, harmless) == (-3, 0) and "tells 0.0 from -0.0" in str(stale)


class Inflating(Scalar):
    def move(self, action):
        paid = price(action)
        Rates.current += 1
        return float(paid)


def test_a_cache_of_something_that_changes_is_refused():
    with pytest.raises(CompileError, match="reads a variable that changes"):
        compiled(Inflating())
    with pytest.raises(CompileError, match="its own `__eq__`"):
        run_compiled(lambda n: price(LoosePair(n, n)), 1)
