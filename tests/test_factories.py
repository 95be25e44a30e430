"""`wrap(function)` gives each lane what its own call of the constructor draws."""

import itertools
import random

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


def test_draws_that_reset_replaces_and_seeded_ones_compile():
    class Fresh(Bandit):
        def __init__(self):
            super().__init__(np.random.default_rng(0).random)
            self.rng, self.noise = np.random.default_rng(), random.Random()
            self.x, self.name = np.random.random(), f"run {random.random()}"

    env = gymjax.wrap(Fresh, backend="jax")
    assert (prizes(env) == np.float32(Fresh().prize)).all()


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
