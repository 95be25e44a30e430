"""What `check` puts down to rounding, and what it never does."""

import math

import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import gymjax
from gymjax._check.differential.recorded import Call, Recorded
from gymjax._check.fields import differences
from gymjax._compiler.codegen.llvm import handler
from gymjax._compiler.codegen.xla import lower
from gymjax._core.stream import Stream
from tests.compiler.env_support import Scalar, compiled


def checked(env, num_steps=12, planted=None, **options):
    """With `planted`, the compiled env is compared with an original that has these methods."""
    wrapped = compiled(env, **options)
    if planted:
        wrapped._original.__class__ = type(type(env).__name__, (type(env),), planted)
    return gymjax.check(wrapped, num_steps=num_steps, num_envs=1)


def the_problem(report):
    (problem,) = report.problems
    return problem


def assert_clean(report):
    assert (report.problems, report.warnings) == ([], [])


class Trader(Scalar):
    """Only the state has all the digits of the cash, and a sum of products feeds it."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def __init__(self, cash, dtype):
        self.cash, self.prices = cash, np.array([30.1, 20.7, 50.3], dtype)
        self.action_space = spaces.Box(-1, 1, (3,), dtype)

    def reset(self, *, seed=None, options=None):
        self.x = self.cash
        return np.float32([self.x]), {}

    def step(self, action):
        before = self.x
        self.x -= self.cost(action) + self.fee()
        return np.float32([self.x]), self.x - before, False, False, {}

    def cost(self, action):
        return float(action @ self.prices)

    def fee(self):
        return 0.01


@pytest.mark.parametrize(("cash", "dtype"), [(1e6, np.float32), (1e9, np.float64)])
def test_a_cent_beside_a_fortune(cash, dtype):
    problem = the_problem(checked(Trader(cash, dtype), planted={"fee": lambda self: 0.02}))
    assert problem.startswith("At step 1 of lane 0")
    assert "the attribute `x` is" in problem
    assert problem.endswith('use backend="host".')


def test_a_sum_of_float32_products_in_another_order():
    def cost(self, action):
        return float(np.float32(math.fsum(action.astype(float) * self.prices)))

    assert_clean(checked(Trader(1e6, np.float32), planted={"cost": cost}))


class Portfolio(Scalar):
    """The reward is a small difference of two large sums, and no input of the call decides it."""

    def move(self, action):
        prices = self.np_random.uniform(1, 1 + 1e-8, 200)
        return self.total(prices * 1e6, prices) - 2e8

    def total(self, values, weights):
        return values @ weights


def test_last_digits_that_the_code_magnifies():
    planted = {"total": lambda self, values, weights: math.fsum(values * weights)}
    assert_clean(checked(Portfolio(), planted=planted))


class Shift(Scalar):
    """Ten steps of 0.1 fall just short of 1, and fifty just short of 5."""

    def __init__(self, length):
        self.length = length

    def step(self, action):
        self.x = self.tick()
        return np.array([self.x]), 0.0, self.x >= self.length, False, {}

    def tick(self):
        return self.x + 0.1


def tidy_tick(self):
    return round(self.x + 0.1, 9)


@pytest.mark.parametrize(
    ("options", "advice"),
    [({}, 'use backend="host".'), ({"kernel": False}, "leave out kernel=False.")],
    ids=["kernel", "xla"],
)
def test_one_episode_that_ends_a_step_early(options, advice):
    # 0.7 + 0.1 is below 0.8.
    problem = the_problem(checked(Shift(0.8), 8, {"tick": tidy_tick}, **options))
    assert problem.startswith("Rounding decides the result, as at a threshold, in 1 of 12 calls.")
    assert "At step 8 of lane 0" in problem
    assert "terminated is False, but the original has True" in problem
    assert problem.endswith(advice)


def test_a_clock_that_drifts_by_less_than_one_call_shows():
    problem = the_problem(checked(Shift(5.0), 52, {"tick": tidy_tick}))
    assert problem.startswith("In free runs")


def test_a_cent_that_a_tie_decides():
    class Rent(Shift):
        def reset(self, *, seed=None, options=None):
            self.cash = 1e6
            return super().reset()

        def step(self, action):
            self.x = self.tick()
            self.cash -= 0.01 * (self.x >= self.length)
            return np.array([self.cash]), 0.0, False, False, {}

    problem = the_problem(checked(Rent(0.8), 8, {"tick": tidy_tick}))
    assert "obs[0] is 1000000.0, but the original has 999999.99." in problem


def test_a_clock_keeps_pythons_time_by_default(monkeypatch):
    if not handler.IS_SUPPORTED:
        pytest.skip("There is no kernel.")
    monkeypatch.delattr(lower, "Lowered")
    assert_clean(checked(Shift(1.0)))


@pytest.mark.slow
def test_an_env_without_the_kernel_is_checked_without_it(monkeypatch):
    monkeypatch.delattr(handler, "register")
    assert_clean(checked(Shift(1.0), kernel=False))


def test_a_clock_that_32_bits_put_forward():
    problem = the_problem(checked(Shift(1.0), 32, precision=32))
    assert "terminated is True, but the original has False" in problem
    assert problem.endswith("leave out precision=32.")


def test_an_odd_tie_in_32_bits_is_a_warning():
    class Once(Scalar):
        def move(self, action):
            self.x += 0.1
            return 0.05 * (self.x >= 1) + self.np_random.normal()

    report = checked(Once(), 20, precision=32)
    assert report.ok, report
    assert report.warnings[0].startswith("Rounding decides the result")


class Cancelling(Scalar):
    def __init__(self, offset):
        self.offset = offset

    def move(self, action):
        self.x = self.np_random.uniform(1, 2)
        large = self.offset * self.np_random.uniform(1, 2)
        return (large + self.x) - large


def test_lost_digits_are_what_32_bits_are_asked_for():
    assert_clean(checked(Cancelling(1e4), precision=32))


def test_a_small_error_is_not_taken_for_lost_digits():
    planted = {"move": lambda self, action: Cancelling.move(self, action) + 1e-3}
    assert "reward is" in the_problem(checked(Cancelling(1.0), planted=planted, precision=32))


class Longitude(Scalar):
    def move(self, action):
        self.x = (self.x or -122.419416) + (action - 1) * 0.25 / 88000
        return (self.x + 122.419416) * 88000


@pytest.mark.parametrize("env", [Cancelling(1e9), Longitude()], ids=["draws", "state"])
def test_results_that_32_bits_ruin(env):
    problem = the_problem(checked(env, precision=32))
    assert problem.startswith("Rounding decides the result")
    assert problem.endswith("leave out precision=32.")


def test_ties_by_chance_in_a_large_observation_are_no_problem():
    class Static(Scalar):
        observation_space = spaces.Box(0, 60_000, (2000,), np.int32)

        def reset(self, *, seed=None, options=None):
            return (self.np_random.random(2000) * 59_999).astype(np.int32), {}

        def step(self, action):
            return self.reset()[0], 0.0, False, False, {}

    report = checked(Static(), num_steps=3, precision=32)
    assert report.ok, report
    assert report.warnings[0].startswith("Rounding decides the result")


class Busy(Scalar):
    def move(self, action):
        matrix = self.np_random.gamma(2.5, size=(7, 7)) + 9 * np.eye(7)
        roots = np.sort(np.linalg.solve(matrix, np.arange(7.0)))
        while self.x < 3.3 + action:
            self.x += math.exp(roots[-1]) * self.np_random.random()
        return roots.std() + round(self.x, 2) + np.interp(0.3, roots, roots**2) + self.x % 0.7


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"precision": 32, "kernel": False}], ids=str)
def test_jitter_moves_only_the_last_digits(options):
    recorded = Recorded(compiled(Busy(), **options), None, None)
    call = Call([np.array(0.1)], Stream(np.uint32(1), np.uint32(2)), np.int64(1))
    own, moved = recorded(call), recorded.jittered(call, 0, 32)
    assert len(own.draws) == len(moved.draws) > 2
    assert own.outputs["reward"] != moved.outputs["reward"]
    assert not differences(recorded.fields(moved), recorded.fields(own), 1000 * recorded.resolution)


def test_a_default_that_jax_has_rounded_is_the_default():
    env = compiled(Shift(0.3))
    params = env.params.replace(length=jnp.float32(0.3))
    assert_clean(gymjax.check(env, num_steps=4, num_envs=1, params=params))
