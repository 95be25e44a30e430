"""A container is dropped, and may outgrow its capacity, only if no result hangs on its length."""

import collections
import itertools

import numpy as np
import pytest

from tests.compiler.env_support import Scalar, compiled, play, play_python

LATE = [0, 0, 0, 0, 0, 0, 1, 1, 1]


class Growing(Scalar):
    def __init__(self, score=None):
        self.items, self.score = [], score

    def move(self, action):
        self.items.append(action + 1)
        return float(self.score(self.items))


class GrowingArray(Scalar):
    def __init__(self):
        self.items = np.zeros(0)

    def move(self, action):
        self.items = np.append(self.items, action + 1)
        return float((self.items > 0).sum() > 5)


class Splicing(Growing):
    def move(self, action):
        self.items[1 : action % 4] = [1]
        self.items[1 : (action + 2) % 4] = [1]
        return float(len(self.items))


def sixth(items):
    try:
        return items[5]
    except IndexError:
        return 0


def late_flag(items):
    return any(flag for flag, _ in zip(LATE, items, strict=False))


# With room for four items, each of these is a constant.
SCORES = {
    "length": lambda items: len(items) > 5,
    "length beyond any trial": lambda items: len(items) > 10**6,
    "index": sixth,
    "slice": lambda items: len(items[:-5]),
    "equality": lambda items: items == [1] * 6,
    "membership": lambda items: len(items) in {6, 7, 8},
    "count": lambda items: sum(item > 0 for item in items) > 5,
    "counter": lambda items: collections.Counter(items)[1] > 5,
    "islice": lambda items: len(list(itertools.islice(items, 5, 7))),
    "loop": late_flag,
    "table": lambda items: sum(LATE[: len(items)]),
}


@pytest.mark.parametrize(
    "original",
    [*map(Growing, SCORES.values()), GrowingArray(), Splicing()],
    ids=[*SCORES, "array", "splice"],
)
def test_an_overflow_counts_if_the_capacity_settles_a_result(original):
    env = compiled(original, capacities={"items": 4})
    state, _ = play(env, [0] * 7)
    with pytest.raises(OverflowError, match="capacity of 4"):
        env.raise_if_failed(state)


class Local(Scalar):
    def move(self, action):
        steps, left = [], action * 3
        while left > 0:
            steps.append(1)
            left -= 1
        return float(len(steps) in {6, 7, 8})


def test_so_does_that_of_a_local_list():
    env = compiled(Local(), capacities={"*": 4})
    state, steps = play(env, [1, 2])
    assert steps.reward[0] == 0
    with pytest.raises(OverflowError, match="capacity of 4"):
        env.raise_if_failed(state)


class Logging(Scalar):
    def __init__(self):
        self.log, self.recent, self.frames = [], [], []

    def move(self, action):
        self.log.append({"action": action})
        self.frames.append(np.full((20, 20), action))
        self.recent.append(action * 0.5)
        if len(self.recent) > 100:
            self.recent.pop(0)
        self.unused = np.mean(self.recent[-10:]), sum(each["action"] for each in self.log)
        return float(action)


def test_a_container_that_only_feeds_unused_values_grows_for_ever():
    original, actions = Logging(), [0, 1, 2] * 40
    _, steps = play(compiled(original), actions)
    original.reset()
    assert steps.reward.tolist() == play_python(original, actions)[1].tolist()
