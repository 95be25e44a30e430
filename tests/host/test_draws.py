"""The key decides every generator of a host env, and the user's own are left alone."""

import os
import random
import threading
import time
from random import gauss

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces

from gymjax._host.randomness.entropy import is_unseeded
from tests.host.envs import Walk, run_eagerly

SHARED, SHARED_PYTHON, SHARED_LEGACY = (
    np.random.default_rng(1),
    random.Random(1),
    np.random.RandomState(1),
)
LAZY = None


class Helper:
    generator = np.random.default_rng(2)

    def __init__(self):
        self.dice = {"own": [random.Random()]}


def lazy_global():
    global LAZY
    if LAZY is None:
        LAZY = np.random.default_rng()
    return LAZY.random()


def reseeding():
    np.random.seed()
    random.seed()
    return np.random.random() + random.random()


def closure():
    generator = random.Random()
    return lambda env: generator.random()


def through_a_library(env):
    import statistics

    return statistics.NormalDist().samples(1)[0]


class Noisy(Walk):
    """Draws only for action 7, which no trial takes. It never looks at its seed."""

    noise = spaces.Box(0, 1, ())

    def __init__(self, draw):
        super().__init__(length=100)
        self.draw = draw

    def reset(self, *, seed=None, options=None):
        self.position = self.steps = 0
        return self.observe(), {}

    def step(self, action):
        return self.observe(), self.draw(self) if action == 7 else 0, False, False, {}


def holding(**attributes):
    def make():
        env = Noisy(lambda env: env.own.random())
        vars(env).update({name: value() for name, value in attributes.items()})
        return env

    return make


def helped():
    env = Noisy(lambda env: env.helper.dice["own"][0].random() + env.helper.generator.random())
    env.helper = Helper()
    return env


SOURCES = {
    "np.random": lambda: Noisy(lambda env: np.random.normal()),
    "random": lambda: Noisy(lambda env: random.random()),
    "imported": lambda: Noisy(lambda env: gauss(0, 1)),
    "library": lambda: Noisy(through_a_library),
    "never seeded": lambda: Noisy(lambda env: env.np_random.random()),
    "new": lambda: Noisy(lambda env: np.random.default_rng().random() + random.Random().random()),
    "reseeded": lambda: Noisy(lambda env: reseeding()),
    "globals": lambda: Noisy(lambda env: SHARED_LEGACY.randn() + SHARED_PYTHON.gauss(0, 1)),
    "lazy global": lambda: Noisy(lambda env: lazy_global()),
    "class space": lambda: Noisy(lambda env: env.noise.sample()),
    "closure": lambda: Noisy(closure()),
    "helper": helped,
    "Random": holding(own=random.Random),
    "RandomState": holding(own=np.random.RandomState),
    "alias": holding(own=lambda: Helper.generator, kind=lambda: Helper),
}


def users_generators():
    numpy = (np.random.get_state(), SHARED_LEGACY.get_state(), Helper.generator.bit_generator.state)
    return repr(numpy), random.getstate(), SHARED_PYTHON.getstate(), LAZY


def draws(env, *seeds, state=None):
    """Three for each lane, and the last states."""
    return run_eagerly(env, seeds, [7, 7, 7], state)


@pytest.mark.slow
@pytest.mark.parametrize("as_factory", [False, pytest.param(True, marks=pytest.mark.longest)])
@pytest.mark.parametrize("source", SOURCES)
def test_lanes_are_unrelated_and_depend_only_on_their_key(host, source, as_factory):
    np.random.normal()  # It leaves a second one waiting.
    given = SOURCES[source] if as_factory else SOURCES[source]()
    before = users_generators()
    env = host(given)
    states, run = draws(env, 1, 2, 1)
    assert len(set(run.reward[:, :2].flat)) == 6
    np.testing.assert_array_equal(run.reward[:, 0], run.reward[:, 2])
    np.testing.assert_array_equal(draws(env, 5, 6, 2)[1].reward[:, 2], run.reward[:, 1])
    again = draws(env, 2, 2, 1, state=states)[1].reward
    assert (again[:, 0] == again[:, 1]).all() and len(set(again[:, 1:].flat)) == 6
    assert users_generators() == before


@pytest.mark.longest
def test_workers_draw_the_same_numbers(host):
    def make():
        return Noisy(lambda env: np.random.normal() + SHARED.random() + env.np_random.random())

    here, there = (draws(host(make(), workers=n), 1, 2, 3)[1].reward for n in (0, 1))
    np.testing.assert_array_equal(here, there)


def test_an_env_that_seeds_the_globals_gets_the_originals_numbers(host):
    class Seeding(Noisy):
        def reset(self, *, seed=None, options=None):
            np.random.seed(seed)
            random.seed(seed)
            return super().reset()

    given = Seeding(lambda env: np.random.normal() + random.gauss(0, 1))
    found = draws(host(given), 3, 4, 5)[1].reward[:, 1]
    given.reset(seed=4)
    np.testing.assert_array_equal(found, np.float32([given.step(7)[1] for _ in range(3)]))


def test_the_globals_do_not_repeat_a_twister_that_has_the_seed(host):
    class Own(Noisy):
        def reset(self, *, seed=None, options=None):
            self.own = np.random.RandomState(seed)
            return super().reset()

    assert draws(host(Own(lambda env: env.own.rand() - np.random.rand())), 1, 2, 3)[1].reward.all()


@pytest.mark.parametrize("seed", [None, 0, 2**70, "text"])
@pytest.mark.parametrize("used", [0, 5000])
def test_a_twister_that_the_user_seeded_is_told_from_one_without_a_seed(seed, used):
    python, numpy = random.Random(seed), np.random.RandomState(1)
    numpy.seed(None if seed is None else 7)
    python.randbytes(4 * used)
    numpy.rand(used)
    assert is_unseeded(python) == is_unseeded(numpy._bit_generator) == (seed is None)


class Dice:
    def __init__(self, seed):
        self.twister = random.Random(seed)


class Reseeded(Noisy):
    def __init__(self, seed):
        super().__init__(None)
        self.fixed = np.random.default_rng(seed)
        self.child = np.random.default_rng(self.fixed.integers(99))
        now = int(time.time())
        self.clock = np.random.RandomState(now % 1000)
        self.system = np.random.default_rng(int.from_bytes(os.urandom(4)))
        self.drawn = [np.random.default_rng(np.random.randint(99))]
        self.dice = Dice(self.system.integers(99).item())

    def step(self, action):
        own = self.fixed, self.child, self.clock, self.system, self.drawn[0], self.dice.twister
        return self.observe(), [generator.random() for generator in own], False, False, {}


def test_lanes_share_a_stream_only_where_separate_instances_would(host):
    env = host(given := Reseeded(3))
    states, run = draws(env, 1, 2, 1)
    for first, second, again in (run.reward[0], draws(env, 1, 2, 1, state=states)[1].reward[0]):
        assert (first == second).tolist() == [True, True, False, False, False, False]
        np.testing.assert_array_equal(first, again)
    given.reset()
    np.testing.assert_array_equal(run.reward[0, 0, :2], np.float32(given.step(0)[1][:2]))


def test_a_random_that_the_user_seeded_keeps_its_stream(host):
    given = holding(own=lambda: random.Random(42))()
    assert draws(host(given), 1, 2, 3)[1].reward[0, 1] == np.float32(given.own.random())


@pytest.mark.parametrize("draw", [lambda env: 1.0, lambda env: np.random.rand() + random.random()])
def test_another_thread_draws_its_own_numbers_meanwhile(host, draw):
    drawn = []

    def draw_both():
        drawn.append((np.random.normal(), random.random()))

    def with_company(env):
        value = draw(env)
        thread = threading.Thread(target=COMPANY[0])
        thread.start()
        thread.join()
        return value

    COMPANY[:] = [draw_both]
    env, idle = host(Noisy(with_company)), threading.Event()
    threading.Thread(target=idle.wait, daemon=True).start()
    np.random.seed(0)
    random.seed(0)
    draws(env, 1, 2, 3)
    draw_both()
    idle.set()
    numpy, python = np.random.RandomState(0), random.Random(0)
    assert drawn == [(numpy.normal(), python.random()) for _ in range(10)]


COMPANY = []


def test_the_defaults_of_reset_hold_unless_a_wrapper_overrides_them(host):
    class Defaults(Walk):
        def reset(self, *, seed=42, options=(("level", 2),)):
            self.position, self.steps = seed or 0, dict(options or ()).get("level", 0)
            return self.observe(), {}

    for given in (Defaults(), gym.wrappers.OrderEnforcing(Defaults())):
        env = host(given)
        state, first = env.reset(jax.random.key(7))
        np.testing.assert_array_equal(first.obs, given.reset(seed=7)[0])
        np.testing.assert_array_equal(env._reset_where(True, state, None)[1].obs, given.reset()[0])
        assert env.reset(jax.random.key(7), options={"level": 5})[1].obs[1] == 5
