"""Seeds that are given during an episode: exact, a fresh stream, or refused."""

import copy
import random

import numpy as np
import pytest
from gymnasium.utils import seeding

import gymjax
from tests.compiler.env_support import KEY, Scalar, compiled, play
from tests.compiler.harness import assert_matches_python, run_compiled

rng = np.random.default_rng()


def test_fixed_seeds_give_the_real_numbers():
    def program(n):
        own, old, plain = np.random.default_rng(42), np.random.RandomState(1), random.Random("a")
        items, array = [n, 1, 2, 3], np.arange(6).reshape(3, 2) * n
        for generator in (own, old, plain):
            generator.shuffle(items)
        own.shuffle(array)
        twin = copy.deepcopy(own)
        old.seed(5)
        return (
            *(items, array, own.zipf(2.0, 3), twin.random(), old.randn(), old.randn()),
            *(plain.gauss(0, 1), plain.choice("abc"), seeding.np_random(7)[0].integers(99)),
            np.random.Generator(np.random.Philox([1, 2])).choice(9, 3, replace=False),
            isinstance(own, np.random.Generator),
        )

    assert_matches_python(program, 4, 5)


@pytest.mark.slow
def test_a_fixed_seed_in_branches_and_long_loops():
    def program(n):
        own, maze = np.random.default_rng(0), np.zeros((12, 12))
        for cell in range(144):
            maze[cell // 12, cell % 12] = own.random() * n
        return maze, own.random() if n > 0 else own.normal()

    assert_matches_python(program, -1, 1)


def test_a_seed_from_a_wide_draw_gives_a_new_stream():
    def program(n):
        np.random.seed(rng.integers(2**31))
        own = np.random.default_rng(rng.integers(2**31, dtype=np.uint32))
        return own.random(), random.Random(int(rng.integers(10**9))).random(), np.random.rand()

    assert len(np.unique(run_compiled(program, 0, 0, 0))) == 9


def after_a_branch(n):
    own = np.random.default_rng(0)
    if n > 0:
        own.random()
    return own.random()


def in_a_run_time_loop(n):
    own, total = np.random.default_rng(0), 0.0
    while total < n:
        total += own.random()
    return total


def one_seed_twice(n):
    seed = rng.integers(2**31)
    return np.random.default_rng(seed).random() - np.random.default_rng(seed).random()


def one_seed_in_a_loop(n):
    seed, total = rng.integers(2**31), 0.0
    while total < n:
        total += np.random.default_rng(seed).random()
    return total


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        (after_a_branch, "depends on the run"),
        (in_a_run_time_loop, "outside this loop"),
        (one_seed_twice, "only known at run time"),
        (one_seed_in_a_loop, "only known at run time"),
        (lambda n: np.random.default_rng(0).integers(n), "arguments only known at run time"),
        (lambda n: np.random.default_rng(n).random(), "only known at run time"),
        (lambda n: np.random.default_rng(rng.integers(500)).random(), "only known at run time"),
        (lambda n: np.random.default_rng(np.uint8(rng.integers(2**31))).random(), "run time"),
        (lambda n: np.random.RandomState(0).seed(), "fixed seed"),
        (lambda n: np.random.seed(0), "fixed seed"),
        (lambda n: random.seed(n), "fixed seed"),
        (lambda n: copy.deepcopy(rng).random() - rng.random(), "Copying a random generator"),
        (lambda n: copy.copy(random.Random()).random(), "Copying a random generator"),
    ],
)
def test_a_seed_that_cannot_be_followed_is_refused(program, cause):
    with pytest.raises(gymjax.CompileError) as refusal:
        run_compiled(program, 3)
    assert cause in refusal.value.cause


class SameMaze(Scalar):
    def __init__(self):
        self.level = 3

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rng = np.random.default_rng(self.level)
        self.x = self.rng.random()
        return np.array([self.x]), {}

    def move(self, action):
        return self.x


def test_every_episode_has_the_same_maze():
    env = compiled(SameMaze())
    _, first = env.reset(KEY)
    np.testing.assert_allclose(first.obs, [np.random.default_rng(3).random()], rtol=1e-6)
    assert not hasattr(env.params, "level")


def test_a_fixed_seed_from_reset_is_refused_in_step():
    class Continues(SameMaze):
        def move(self, action):
            return self.rng.random()

    with pytest.raises(gymjax.CompileError, match="in an earlier call"):
        compiled(Continues())


class SeedsItsSpace(Scalar):
    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.action_space.seed(int(self.np_random.uniform(0, 10)))
        return result

    def move(self, action):
        return self.np_random.random()


def test_a_run_time_seed_matters_only_if_it_is_drawn_from():
    class Samples(SeedsItsSpace):
        def move(self, action):
            return self.action_space.sample()

    _, steps = play(compiled(SeedsItsSpace()), [0] * 2000)
    assert abs(np.corrcoef(steps.reward[1:], steps.reward[:-1])[0, 1]) < 0.1
    with pytest.raises(gymjax.CompileError, match="seed is only known at run time"):
        compiled(Samples())


def test_the_generator_of_gym_0_25_draws_under_its_old_names():
    kind = type(
        "RandomNumberGenerator", (np.random.Generator,), {"__module__": "gym.utils.seeding"}
    )
    old = kind(np.random.PCG64(0))
    results = run_compiled(lambda n: (old.randint(n), old.rand(), old.randn(2)), *[3] * 50)
    assert {each[0] for each in results} == {0, 1, 2}
    assert [np.shape(part) for part in results[0]] == [(), (), (2,)]
    with pytest.raises(gymjax.CompileError, match="state of a generator"):
        run_compiled(lambda n: old.get_state(), 0)
