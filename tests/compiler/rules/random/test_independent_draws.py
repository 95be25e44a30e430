"""Free runs, with nothing replayed: no draw tells anything about another."""

import collections
import copy
import itertools
import random
import types

import gymnasium as gym
import jax
import numpy as np
import pytest
from scipy import stats

import gymjax
from gymjax.wrappers import AutoReset
from tests.compiler.env_support import KEY, Scalar, compiled, made


class Noise(gym.Env):
    action_space = gym.spaces.Discrete(1)
    observation_space = gym.spaces.Box(0, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.float32([self.np_random.random()]), {}

    def step(self, action):
        self.t += 1
        return np.float32([self.np_random.random()]), 0.0, self.t == 2, False, {}


def assert_uncorrelated(columns):
    """Each column is one draw, in many lanes."""
    columns = np.asarray(columns, float)
    correlations = np.corrcoef(columns) - np.eye(len(columns))
    assert np.abs(correlations).max() < 5.5 / np.sqrt(columns.shape[1])


def test_resets_and_steps_of_a_rollout_draw_apart():
    run = gymjax.rollout(compiled(Noise()), None, KEY, 6, 20_000)
    assert_uncorrelated([*run.obs[::2, :, 0], *run.next_obs[:, :, 0]])


@pytest.mark.slow
@pytest.mark.parametrize("options", [None, {"level": 1}])
def test_resets_and_steps_draw_apart_when_the_next_step_resets(options):
    env = AutoReset(compiled(Noise()), mode="next_step")

    def draws(key):
        state, first = env.reset(key, options=options)
        return first.obs[0], jax.lax.scan(env.step, state, np.zeros(7, int))[1].obs[:, 0]

    first, later = jax.jit(jax.vmap(draws))(jax.random.split(KEY, 20_000))
    assert_uncorrelated([first, *later.T])


def test_the_first_card_taken_in_blackjack_is_not_the_dealers():
    run = gymjax.rollout(made("Blackjack-v1"), lambda key, obs: 1, KEY, 1, 50_000)
    (before, dealer, _), (after, _, _) = jax.tree.map(np.asarray, (run.obs, run.next_obs))
    # From 11 to 21 without an ace that counts as 11, the sum grows by the card's own value.
    plain = (before >= 11) & (np.asarray(run.obs[2]) == 0)
    same = np.mean((after - before == dealer)[plain])
    assert same == pytest.approx(9 / 169 + 16 / 169, abs=0.01)


def in_loops(rng, n):
    drawn, rounds = np.zeros((4, 3)), 0
    for i in range(n):
        drawn[0, i % 3] = rng.random()
    while rounds < n:
        for _ in range(rounds + 1):
            drawn[1, rounds % 3] = rng.gamma(2.0)
            if rng.random() < 0.5:
                break
        drawn[2, rounds % 3] = rng.binomial(500, 0.5)
        rounds += 1
    for i in range(300):
        if i % 100 == 0:
            drawn[3, i // 100] = rng.normal(size=20)[0]
    return drawn.ravel()


def in_callbacks(rng, n):
    made = collections.defaultdict(lambda: random.random())
    listed = [rng.random() for _ in list(range(n))]
    mapped = list(map(lambda _: random.random(), listed))
    shuffled = sorted(range(n), key=lambda _: np.random.rand())
    spread = np.vectorize(lambda _: rng.random())(np.zeros(2))
    lazy = list(itertools.islice((rng.random() for _ in itertools.count()), 2))
    return [
        made[n],
        made[n + 1],
        listed[0],
        listed[1],
        mapped[0],
        mapped[1],
        shuffled[0],
        *spread,
        *lazy,
    ]


def in_generators(rng, n):
    own = [np.random.default_rng(rng.integers(2**31)) for _ in range(2)]
    others = np.random.rand(), random.random(), np.random.default_rng().random(), rng.random()
    return [own[0].random(), own[1].random(), *others, *rng.beta(2, 2, 2), *rng.vonmises(0, 1, 2)]


@pytest.mark.longest
@pytest.mark.parametrize("program", [in_loops, in_callbacks, in_generators])
def test_the_draws_of_one_step_and_the_next_are_unrelated(program):
    class Drawing(Scalar):
        def step(self, action):
            drawn = np.array(program(self.np_random, 4 + int(action)))
            return np.zeros(1), 0.0, False, False, {"drawn": drawn}

    env = compiled(Drawing())

    def draws(key):
        return jax.lax.scan(env.step, env.reset(key)[0], np.arange(2))[1].info["drawn"].ravel()

    assert_uncorrelated(jax.jit(jax.vmap(draws))(jax.random.split(KEY, 10_000)).T)


def ahead(generator, count):
    for _ in range(count):
        generator.random()
    return generator


@pytest.mark.parametrize("make", [random.Random, np.random.RandomState, np.random.default_rng])
@pytest.mark.parametrize("lead", [1, 5000])
def test_twins_are_refused_when_one_is_ahead(make, lead):
    class Twins(Scalar):
        def __init__(self):
            self.first, self.second = make(3), ahead(make(3), lead)

        def move(self, action):
            return self.first.random() - self.second.random()

    with pytest.raises(gymjax.CompileError, match="same seed"):
        compiled(Twins())


def restore_bits(env):
    env.rng.bit_generator.state = env.saved


def rewind_bits(env):
    state = env.rng.bit_generator.state
    env.rng.random()
    env.rng.bit_generator.state = state


def copy_holder(env):
    env.x = copy.deepcopy(env.holder).rng.random()


def draw_from_frozen_twins(env):
    env.x = env.frozen[0].rvs() - env.frozen[1].rvs()


@pytest.mark.parametrize(
    "repeat",
    [
        *(restore_bits, rewind_bits, copy_holder, draw_from_frozen_twins),
        lambda env: np.random.set_state(env.saved_global),
        lambda env: random.setstate(random.getstate()),
        lambda env: env.rng.bit_generator.advance(-1),
        lambda env: env.rng.__setstate__(env.saved),
        lambda env: env.rng.__init__(np.random.PCG64(1)),
        lambda env: copy.deepcopy([env.rng])[0].random(),
        lambda env: copy.deepcopy(env.action_space).sample(),
        lambda env: copy.deepcopy(env).rng.random(),
        lambda env: np.random.default_rng(env.rng.bit_generator.seed_seq).random(),
        lambda env: np.random.default_rng(env.rng.bit_generator).random(),
    ],
)
def test_a_generator_that_python_would_repeat_is_refused(repeat):
    class Repeating(Scalar):
        action_space = gym.spaces.Discrete(3, seed=9)

        def __init__(self):
            self.rng = np.random.default_rng(0)
            self.saved, self.saved_global = self.rng.bit_generator.state, np.random.get_state()
            self.holder = types.SimpleNamespace(rng=self.rng)
            self.frozen = stats.norm(), stats.norm()
            self.frozen[0].random_state = self.frozen[1].random_state = 5

        def move(self, action):
            return (repeat(self) or 0.0) + self.rng.random()

    with pytest.raises(gymjax.CompileError):
        compiled(Repeating())
