"""An env that runs for real under `standing_in` makes the draws that it makes when compiled."""

import functools
import pickle
import random
from random import choice

import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

import gymjax
from gymjax._check.differential.swap_generators import standing_in
from gymjax._compiler.rules.random import draws
from tests.compiler.env_support import Scalar, compiled

SHARED = np.random.default_rng(80_213)


class Helper:
    __slots__ = ("draw",)

    def __init__(self):
        self.draw = np.random.RandomState(80_211).rand


def by_default(draw=np.random.normal):
    return draw()


class Everywhere(Scalar):
    of_the_class = random.Random(80_212)

    def __init__(self):
        own = np.random.default_rng(1)
        self.action_space = spaces.Discrete(3)
        self.helper = Helper()
        self.sources = [lambda: own.random(), functools.partial(np.random.uniform, 1, 2)]
        self.demand = stats.poisson(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        np.random.seed(seed)
        self.rng = np.random.default_rng(seed)
        self.deck = [0, 1, 2]
        random.shuffle(self.deck)
        self.x = np.random.default_rng(5).random()
        return np.array([self.x]), {}

    def move(self, action):
        self.x = self.np_random.normal() + self.rng.choice(3, p=[0.1, 0.2, 0.7])
        drawn = [SHARED.random(), self.of_the_class.random(), self.helper.draw(), by_default()]
        drawn += [source() for source in self.sources]
        drawn += [choice(self.deck), self.action_space.sample(), np.random.RandomState().rand()]
        drawn += [self.demand.rvs(), stats.norm(1, 2).rvs(random_state=self.np_random)]
        if action == 1:
            drawn[0] = np.random.default_rng(self.rng.integers(2**31)).random()
        return sum(drawn)


@pytest.mark.slow
def test_the_original_replays_every_kind_of_generator():
    report = gymjax.check(compiled(Everywhere()), num_steps=10, num_envs=2)
    assert report.ok, report


class Plain:
    def reset(self):
        return 0.0

    def step(self, action):
        return 0.0, SHARED.random(), False


def test_the_generators_of_an_env_with_another_interface_are_swapped():
    env = gymjax.wrap(Plain(), backend="jax", action_space=spaces.Discrete(2))._original
    token = draws.replay.set(lambda name, size: np.array(0.25))
    with standing_in(env):
        env.reset()
        reward = env.step(0)[1]
    draws.replay.reset(token)
    assert reward == 0.25


def test_everything_is_restored_and_no_real_generator_moves():
    def snapshot():
        states = np.random.get_state(), random.getstate(), SHARED, Everywhere.of_the_class
        names = (vars(random), vars(np.random), vars(stats.rv_discrete), globals())
        return pickle.dumps(states), [dict(each) for each in names], by_default.__defaults__

    def replay(name, size, *parameters):
        return np.zeros(size or (), float if name in ("random", "uniform", "normal") else int)

    def run():
        with standing_in(env):
            env.reset()
            assert env.step(0)[1] == 1
            assert isinstance(env.rng, np.random.Generator)
            raise KeyError

    env, before, token = Everywhere(), snapshot(), draws.replay.set(replay)
    with pytest.raises(KeyError):
        run()
    draws.replay.reset(token)
    assert snapshot() == before
