"""Regressions: identity, iterators, patterns, handlers, and arrays made of lists."""

import math
import statistics
from collections import deque

import numpy as np
import pytest

from tests.compiler.env_support import Scalar, compiled, play, play_python
from tests.compiler.harness import agrees, assert_matches_python, run_compiled
from tests.generated.props import Heavy, Item

GRID = [(a, b) for a in range(3) for b in range(4)]


@agrees(*GRID)
def test_the_dtype_of_a_list_follows_the_items_in_use(a, b):
    long, short = [0.5 if i == b else 1 for i in range(a * 3 + 1)], [1, 0.5][: 1 + a % 2]
    return np.array(long), np.array(short)


@agrees(*GRID)
def test_items_beyond_the_end_of_a_list_do_not_raise(a, b):
    count = 1 + (a > 1)
    return np.array([1, b - 2][:count], np.uint8), np.array([[1, 2], [3]][: 1 + (b > 2)])


@agrees(*GRID)
def test_every_number_in_a_long_list_must_fit(a, b):
    rows = [(True, math.nan if i == b + 2 else 50.0 * b) for i in range(2 * a + 1)]
    return np.array(rows, np.int8)


@agrees(*GRID)
def test_the_largest_of_a_long_list_that_is_known(a, b):
    return max([3] * 12), max([3 for _ in range(a + 1)] + [3] * 9), min([2, 1][b % 2 :] * 9)


@agrees(*GRID)
def test_arrays_in_a_list_of_run_time_length_keep_their_identity(a, b):
    points = [np.array([i, b]) for i in range(a + 1)]
    first = points[0]
    others = sum(1 for point in points if point is not first)
    points.remove(points[0 if b else -1])
    return others, len(points)


@agrees(*GRID)
def test_iterators_see_what_python_shows_them(a, b):
    items, table = [1] * a if a < 3 else [], {0: 1, 1: 2}
    used_up, seen = iter(items), []
    for _ in used_up:
        pass
    items.append(b)
    for _, value in reversed(table.items()):
        table[0] = a
        seen.append(value)
    return list(used_up), seen


@agrees(*GRID)
def test_lists_are_summed_in_the_order_of_their_dict(a, b):
    parts = {"x": [1]} if a else {}
    parts["y"], parts["x"] = [b], [7]
    return sum(parts.values(), [])  # noqa: RUF017


@agrees(*GRID)
def test_methods_of_two_classes_in_a_list_of_run_time_length(a, b):
    methods = [(Heavy if i % 2 else Item)(i).bump for i in range(a + 1)]
    return methods[-1](b)


@agrees(*GRID)
def test_a_pattern_binds_whichever_kind_its_subject_has(a, b):
    match None if a == 0 else (a, b) if a == 1 else [b, 0.5, a]:
        case [first, *rest]:
            return first, rest
        case other:
            return other


@agrees(*GRID)
def test_each_way_into_a_handler_looks_up_its_class(a, b):
    wanted = ZeroDivisionError
    try:
        a //= a
        wanted = KeyError
        raise KeyError from (None if 1 // b else ValueError())
    except wanted:
        return a


class Shortfall(Item):
    def __len__(self):
        return self.value - 1


@agrees(0, 2)
def test_a_negative_length_raises(n):
    return len(Shortfall(n))


class Window(Scalar):
    def __init__(self):
        self.recent = deque(maxlen=3)

    def move(self, action):
        self.recent.extend([4, int(action)])
        return sum([*self.recent, 1])


def test_a_full_deque_can_be_extended_and_joined():
    original, actions = Window(), [0, 1, 2, 1]
    _, steps = play(compiled(original), actions)
    original.reset()
    assert steps.reward.tolist() == play_python(original, actions)[1].tolist()


def two_nans(n):
    return [math.nan, 1.0][n % 2] in [math.nan, n]


def two_views(n):
    grid = np.zeros((2, 2))
    first = grid[0]
    return (grid[1] if n else first) is first


def replaced_key(n):
    table = {0: 1}
    for key in table:
        if not n:
            table[key + 10] = table.pop(key)
    return True


def stop_in_a_generator(n):
    try:
        return all(next(iter([1] * (n % 2))) for _ in range(2))
    except StopIteration:
        return False


@pytest.mark.parametrize("program", [two_nans, two_views, replaced_key, stop_in_a_generator])
def test_what_cannot_be_followed_fails_only_its_own_lane(program):
    failed, fine = run_compiled(program, 0, 1)
    assert isinstance(failed, NotImplementedError) and fine == program(1)


def test_an_array_that_need_not_be_copied_is_not():
    def program(row):
        np.array(row, copy=None, ndmin=2)[0, 0] = 7
        np.array(row, copy=False)[1] = 8
        try:
            return np.array(row, np.float32, copy=False)
        except ValueError:
            return row, np.array([row[0]], copy=None, ndmin=2)

    assert_matches_python(program, np.arange(3))


@agrees(*GRID)
def test_averages_have_the_types_of_the_statistics_module(a, b):
    whole, mixed = [b, 3][:a], [1e308, np.float64(b * 5e307)]
    averages = statistics.mean, statistics.fmean, statistics.median
    return (
        [average(whole) for average in averages],
        statistics.mean(mixed),
        statistics.mean([b / 2]),
    )
