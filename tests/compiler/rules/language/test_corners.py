"""Corners of Python's object model and containers, in which it is easy to be quietly wrong."""

import collections
import copy
import enum
import itertools
import typing

import numpy as np
import pytest

from gymjax import CompileError
from tests.compiler.harness import agrees, assert_matches_python, run_compiled


class Truthy:
    def __init__(self, value):
        self.value = value

    def __bool__(self):
        return self.value


class Returning:
    def __init__(self, value):
        return value


def assign_to_a_slice(n):
    collections.deque([1, 2])[0:1] = [n]


def join_a_list(n):
    members = {1}
    members |= [n]


def grow_while_iterating(n):
    line = collections.deque([1, 2])
    for _ in line:
        line.append(n)


@pytest.mark.parametrize(
    "program",
    [
        *(assign_to_a_slice, join_a_list, grow_while_iterating),
        lambda n: bool(Truthy(n)),
        lambda n: Returning(n),
        lambda n: collections.deque([n], maxlen=-1),
        lambda n: min(n, 2, default=0),
        lambda n: {**[(1, n)]},
        lambda n: [1].insert(None, n),
        lambda n: [n].index(n, None),
    ],
)
def test_misuse_raises(program):
    assert isinstance(assert_matches_python(program, 1)[0], Exception)


class Order(enum.Enum):
    WAIT, GO = 0, 1

    @classmethod
    def _missing_(cls, value):
        return cls.GO if value > 3 else super()._missing_(value)


class Seven:
    def __get__(self, instance, owner):
        return 7 if instance is None else 8


class Lucky:
    number = Seven()
    hook = None


def doubled(self):
    return self.number * 2


class Tracing:
    def __enter__(self):
        return self

    def __exit__(self, kind, error, trace):
        self.failed = trace is not None
        return True


@agrees()
def test_hooks_run(a, b):
    with Tracing() as block:
        _ = 1 // b
    Lucky.hook = doubled
    return Order(a), Lucky.number, Lucky().hook(), block.failed, len(collections.Counter(None))


@agrees()
def test_an_intersection_keeps_the_item_that_python_keeps(a, b):
    return sorted({1.0, 2.0} & {a}), sorted({1.0} & {a, b})


@agrees()
def test_a_deep_copy_keeps_shared_items_shared(a, b):
    row = [a]
    rows = copy.deepcopy([row for _ in range(b % 3 + 2)])
    rows[0].append(1)
    return len(rows[1])


class Unequal:
    def __eq__(self, other):
        return False


class Keyed(collections.namedtuple("Keyed", "x y")):
    def __getitem__(self, name):
        return getattr(self, name)


MODE = "train"


@agrees()
def test_identity_counts_where_it_does_in_python(a, b):
    first, second, mode = Unequal(), Unequal(), "train"
    return (first if a > b else second) in [first], MODE is mode, Keyed(a, b)["y"]


@agrees()
def test_an_error_number_picks_the_class(a, b):
    try:
        raise OSError(2, "gone")
    except FileNotFoundError:
        return a


class Cost:
    def __init__(self):
        self.value = 1

    def __radd__(self, other):
        return other + self.value


COSTS = np.array([Cost(), Cost()])


def add_changed_objects(n):
    COSTS[0].value = n
    return np.sum(COSTS, initial=0)


def change_before_iterating(n):
    items = [1, 2]
    pairs = itertools.zip_longest(items, [1])
    items.append(3)
    return list(pairs)


class Mortal:
    def __del__(self):
        pass


class Large(type):
    def __instancecheck__(cls, number):
        return number > 1


@typing.runtime_checkable
class Valued(typing.Protocol):
    value: int


def replace_a_method(n):
    Truthy.__bool__ = doubled


def sort_by_itself(n):
    items = [3, n]
    items.sort(key=items.index)


Big = Large("Big", (), {})


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        (lambda n: Mortal(), "__del__"),
        (lambda n: isinstance(n, Big), "is a `Big`"),
        (lambda n: isinstance(Truthy(n), Valued), "is a `Valued`"),
        (replace_a_method, "Replacing the method"),
        (sort_by_itself, "being sorted"),
        (add_changed_objects, "objects that change"),
        (change_before_iterating, "iterator over it"),
    ],
)
def test_what_cannot_be_followed_is_refused(program, cause):
    with pytest.raises(CompileError, match=cause):
        run_compiled(program, 1)


def test_unpacking_does_not_use_up_an_iterator_unnoticed():
    def program(n):
        numbers = iter([n, 2, 3, 4])
        try:
            _, _ = numbers
        except ValueError:
            return next(numbers, 0)

    assert isinstance(run_compiled(program, 1)[0], NotImplementedError)
