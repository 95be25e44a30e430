"""`wrap(function)` gives each lane what its own call of the constructor draws."""

import itertools
import random

import gymnasium as gym
import numpy as np
import pytest

import gymjax
from tests.compiler.env_support import KEY, Scalar


class Bandit(Scalar):
    def __init__(self, draw):
        self.prize = draw()

    def move(self, action):
        return self.prize


def prizes(env):
    return np.asarray(gymjax.rollout(env, None, KEY, 1, 8).reward[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.default_rng().random(),
        lambda: np.random.random(),
        lambda: random.Random().random(),
        itertools.count().__next__,
    ],
)
def test_each_lane_has_its_own_draws(draw):
    with pytest.warns(UserWarning, match="makes an env with another `prize`"):
        env = gymjax.wrap(lambda: Bandit(draw))
    assert len(set(prizes(env))) == 8


def test_a_draw_that_seldom_matters_is_noticed():
    with pytest.raises(gymjax.CompileError, match="its own random draws"):
        gymjax.wrap(lambda: Bandit(lambda: float(random.random() < 1e-6)), backend="jax")


class Lottery(Bandit):
    def __init__(self):
        super().__init__(lambda: 1.0)
        self.x, self.ticket = random.random(), random.randrange(10**9)
        self.settle(self.ticket)

    def settle(self, number):
        if number != 777:
            return
        self.prize = 1000.0


def test_a_rare_draw_does_not_hide_behind_those_that_reset_replaces():
    with pytest.raises(gymjax.CompileError, match="another `prize`"):
        gymjax.wrap(Lottery, backend="jax")


def test_each_lane_of_an_id_has_its_own_draws(monkeypatch):
    spec = gym.envs.registration.EnvSpec("Bandit-v0", lambda: Bandit(random.random))
    monkeypatch.setitem(gym.registry, spec.id, spec)
    with pytest.warns(UserWarning, match="makes an env with another `prize`"):
        env = gymjax.make(spec.id, disable_env_checker=True)
    assert len(set(prizes(env))) == 8


def test_the_constructor_of_an_id_may_use_up_its_arguments(monkeypatch):
    spec = gym.envs.registration.EnvSpec("Used-v0", lambda prizes: Bandit(prizes.pop))
    monkeypatch.setitem(gym.registry, spec.id, spec)
    env = gymjax.make(spec.id, backend="jax", prizes=[1.0, 2.0], disable_env_checker=True)
    assert (prizes(env) == 2).all()


def test_a_constructor_that_seeds_the_global_generator_compiles():
    class Seeded(Bandit):
        def __init__(self):
            np.random.seed(0)
            super().__init__(np.random.random)

    assert (prizes(gymjax.wrap(Seeded, backend="jax")) == np.float32(Seeded().prize)).all()


def test_draws_that_reset_replaces_and_seeded_ones_compile():
    class Fresh(Bandit):
        def __init__(self):
            super().__init__(np.random.default_rng(0).random)
            self.rng, self.noise = np.random.default_rng(), random.Random()
            self.x, self.name = np.random.random(), f"run {random.random()}"

    env = gymjax.wrap(Fresh, backend="jax")
    assert (prizes(env) == np.float32(Fresh().prize)).all()


def test_a_constructor_that_calls_reset_compiles():
    class Maze(Bandit):
        def __init__(self):
            super().__init__(lambda: 2.0)
            self.reset()
            self.width = len(self.grid)

        def reset(self, *, seed=None, options=None):
            self.grid = np.zeros(4)
            while True:
                self.goal = np.random.randint(4)
                if self.goal:
                    break
            self.grid[self.goal] = 1
            return super().reset(seed=seed)

        def move(self, action):
            return self.prize * self.width * self.grid.sum()

    assert (prizes(gymjax.wrap(Maze, backend="jax")) == 8).all()


def test_generators_that_are_only_made_compile():
    class Ready(Bandit):
        def __init__(self):
            super().__init__(lambda: 1.0)
            self.generators = np.random.default_rng(), np.random.RandomState(), random.Random()

    assert (prizes(gymjax.wrap(Ready, backend="jax")) == 1).all()


def test_a_function_that_works_once_compiles():
    envs = iter([Bandit(lambda: 2.0)])
    assert (prizes(gymjax.wrap(lambda: next(envs), backend="jax")) == 2).all()


def test_an_object_is_one_problem_for_all_lanes():
    original = Bandit(random.random)
    assert (prizes(gymjax.wrap(original, backend="jax")) == np.float32(original.prize)).all()
