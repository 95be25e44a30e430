"""Envs that compile correctly, and what `check` has to say about them all the same."""

import itertools
import random
import warnings

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces

import gymjax
from gymjax._check.differential.long_run import long_run_departure
from gymjax._check.differential.recorded import Recorded
from gymjax._check.differential.totals import running_totals


class Plain(gym.Env):
    """Observes `self.x`. Subclasses write `move`, which returns the reward."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.start(options)
        return np.array([self.x], float), {}

    def start(self, options):
        return 0.0

    def step(self, action):
        reward = self.move(action)
        return np.array([self.x], float), reward, False, False, {}


def checked(env, num_steps=30, capacities=None):
    env = gymjax.wrap(env, backend="jax", capacities=capacities)
    return gymjax.check(env, num_steps=num_steps, num_envs=1)


def the_warning(report):
    assert report.ok, report
    (warning,) = report.warnings
    return warning


def the_problem(report):
    (problem,) = report.problems
    assert problem.startswith("This env needs 64-bit mode")
    return problem


def assert_clean_in_64_bits(env, **options):
    with jax.enable_x64(True):
        report = checked(env, **options)
    assert (report.problems, report.warnings) == ([], [])
    assert "in 64-bit mode" in report.notes[0]
    return report


def test_chaos_is_no_difference():
    class Logistic(Plain):
        def start(self, options):
            return self.np_random.uniform(0.1, 0.9)

        def move(self, action):
            self.x = 4 * self.x * (1 - self.x)
            return 0.0

    report = checked(Logistic(), num_steps=100)
    assert (report.problems, report.warnings) == ([], [])


@pytest.mark.slow
def test_a_tie_that_changes_every_episode_is_a_problem():
    class Tenths(Plain):
        def move(self, action):
            self.x += 0.1  # Ten of these fall just short of 1 in 64 bits, and not in 32.
            return float(self.x >= 1)

    report = checked(Tenths())
    (tie,) = report.warnings
    assert tie.startswith("Rounding decides the result")
    assert "32-bit mode.\nAt step 10 of lane 0" in tie
    assert "reward is 1.0, but the original has 0.0" in tie
    assert "At steps 8 to 15, " in the_problem(report)


def test_a_clock_that_only_goes_wrong_late():
    class Shift(Plain):
        def step(self, action):
            self.x += 0.1
            return np.array([self.x]), 0.0, self.x >= 50, False, {}

    def length(zero):
        times = itertools.accumulate(itertools.repeat(zero + 0.1))
        return next(step for step, time in enumerate(times, 1) if time >= 50)

    lengths = length(0.0), length(np.float32(0))
    assert lengths[0] != lengths[1]
    problem = the_problem(checked(Shift(), num_steps=10))
    assert f"At step {min(lengths)} of an episode, the attribute `x` has added up" in problem
    assert problem.endswith("which changes what happens.")


class Saving(Plain):
    def __init__(self, opening, income):
        self.opening, self.income = opening, income

    def start(self, options):
        return self.opening

    def move(self, action):
        self.x += self.income
        return 0.0


def test_a_large_accumulator_that_drops_what_is_added():
    problem = the_problem(checked(Saving(1e6, 0.01), num_steps=5))
    assert "`x` has added up to 1000000 in place of 1000000.01" in problem


def test_a_counter_that_only_overflows_late():
    warning = the_warning(checked(Saving(0, 10**7), num_steps=5))
    assert "`x` is 2150000000, which 32 bits cannot hold" in warning


def test_totals_that_32_bits_keep_up_with_beside_chaos():
    class Swing(Plain):
        def start(self, options):
            self.speed, self.time, self.walk = 0.0, 0.0, 0.0
            return 1.0

        def move(self, action):
            self.speed += 5 * np.sin(self.x)
            self.x += self.speed
            self.time += 0.25
            self.walk += self.np_random.normal()
            return float(self.time >= 50) + self.walk

    with jax.enable_x64(True):
        precise = Recorded(gymjax.wrap(Swing(), backend="jax"), None, None, x64=True)
    totals = {precise.names[position] for position in running_totals(precise, 1000)}
    assert totals == {"the attribute `time`", "the attribute `walk`"}
    actions, generator = [[np.int64(0)]], np.random.default_rng(0)
    assert long_run_departure(precise, actions, 1000, generator) is None


def test_a_seed_that_32_bits_cannot_hold():
    class Reseeding(Plain):
        def start(self, options):
            return np.random.RandomState(np.random.randint(0, 2**32 - 1)).uniform()

        def move(self, action):
            return np.random.default_rng(self.np_random.integers(2**63 - 1)).normal()

    report = checked(Reseeding(), num_steps=3)
    assert (report.problems, report.warnings) == ([], [])


def test_an_observation_outside_its_space_is_a_warning():
    class Stray(Saving):
        observation_space = spaces.Box(0, 2, (1,), np.float32)

    with jax.enable_x64(True):
        warning = the_warning(checked(Stray(0.0, 1.0), num_steps=4))
    assert warning.startswith("The observation is outside its space")
    assert "in 2 of 8 calls" in warning
    assert "At step 3 of lane 0" in warning
    assert "obs is [3.] of shape (1,), which is not in Box(0.0, 2.0" in warning


class Cancelling(Plain):
    def __init__(self, offset):
        self.offset = offset

    def move(self, action):
        self.x = self.np_random.uniform(1, 2)
        large = self.offset * self.np_random.uniform(1, 2)
        return (large + self.x) - large


def test_lost_digits_ask_for_64_bits():
    assert "needs 64-bit mode" in the_warning(checked(Cancelling(1e4)))


def test_an_optimiser_that_rounds_otherwise_is_no_difference():
    class Fused(Cancelling):
        def move(self, action):
            return (self.offset + self.np_random.uniform(1, 2)) * 3 - 3 * self.offset

    assert "needs 64-bit mode" in the_warning(checked(Fused(1e4)))


def test_results_that_32_bits_ruin_are_a_problem():
    (problem,) = checked(Cancelling(1e9)).problems
    assert "needs 64-bit mode" in problem
    assert_clean_in_64_bits(Cancelling(1e4))


def test_gross_errors_are_a_problem_though_each_is_a_tie():
    class Longitude(Plain):
        def start(self, options):
            return -122.419416

        def move(self, action):
            self.x += (action - 1) * 0.25 / 88000
            return (self.x + 122.419416) * 88000

    assert "by over 1%" in the_problem(checked(Longitude(), num_steps=10))


def test_ties_by_chance_in_a_large_observation_are_no_problem():
    class Static(gym.Env):
        observation_space = spaces.Box(0, 60_000, (2000,), np.int32)
        action_space = spaces.Discrete(1)

        def reset(self, *, seed=None, options=None):
            return (self.np_random.random(2000) * 59_999).astype(np.int32), {}

        def step(self, action):
            return self.reset()[0], 0.0, False, False, {}

    assert "needs 64-bit mode" in the_warning(checked(Static(), num_steps=6))


def test_a_tie_on_a_draw_is_put_down_to_32_bits():
    class Fine(Plain):
        def move(self, action):
            return float(int(self.np_random.random() * 3_000_001) % 2)

    assert "by over 1%" in the_problem(checked(Fine(), num_steps=100))


def test_an_integer_beyond_32_bits_asks_for_64():
    class Growing(Plain):
        def start(self, options):
            return 1

        def move(self, action):
            self.x *= 1000
            return 0.0

    warning = the_warning(checked(Growing(), num_steps=5))
    assert "needs 64-bit mode" in warning
    assert "At step 4 of lane 0" in warning


def test_an_exception_that_both_raise_is_a_warning():
    class Picky(Plain):
        def move(self, action):
            self.x += [1.0, 2.0][action]
            return 0.0

    with jax.enable_x64(True):
        warning = the_warning(checked(Picky()))
    assert "fails alike" in warning
    assert "with action 2: IndexError" in warning


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_warnings_that_the_suite_makes_errors():
    class Careless(Plain):
        def move(self, action):
            return np.log(np.float64(action))

    class Complaining(Plain):
        def move(self, action):
            if action == 2:
                warnings.warn("too much", stacklevel=1)
            return 0.0

    # Gymnasium's checker warns of the infinite reward.
    assert_clean_in_64_bits(gym.wrappers.PassiveEnvChecker(Careless()), num_steps=8)
    with jax.enable_x64(True):
        assert "UserWarning: too much" in the_warning(checked(Complaining(), num_steps=8))


def test_a_full_container_is_a_warning():
    class Hoard(Plain):
        def start(self, options):
            self.items = []
            return 0.0

        def move(self, action):
            self.items.append(action)
            return sum(self.items)

    with jax.enable_x64(True):
        warning = the_warning(checked(Hoard(), capacities={"items": 4}))
    assert "At step 5 of lane 0" in warning
    assert "`items` grew past its capacity" in warning


def test_an_endless_loop_is_not_tried_in_the_original_but_an_own_error_is():
    class Solver(Plain):
        def move(self, action):
            self.x += 1.0
            if self.x > 3:
                raise RuntimeError("too many iterations")
            return 0.0

    class Stuck(Plain):
        def move(self, action):
            self.x += 1.0
            while self.x > 3:
                self.x += 1.0
            return 0.0

    with jax.enable_x64(True):
        assert "fails alike" in the_warning(checked(Solver()))
        assert "did not end within" in the_warning(checked(Stuck()))


def test_comparing_nothing_is_a_problem():
    class Broken(Plain):
        def move(self, action):
            return [1.0][action + 1]

    assert checked(Broken(), num_steps=2).problems == [
        "In 64-bit mode, not one step could be compared."
    ]


def test_branches_that_were_never_reached_are_listed():
    class Rare(Plain):
        def move(self, action):
            if action == 0:
                self.x -= 1.0
            if self.x > 1000:
                return 77.0
            return 0.0

    note = assert_clean_in_64_bits(Rare()).notes[1]
    assert note.startswith("Never reached 1 of 2")
    assert note.endswith(": return 77.0")


def test_params_and_options_reach_both_sides():
    class Tuned(Plain):
        def __init__(self):
            self.pace = 1
            self.weights = np.ones(3)

        def start(self, options):
            return (options or {}).get("start", 0.0)

        def move(self, action):
            self.x += self.pace * self.weights[action]
            if self.x > 100 and self.pace < 1 and self.weights[0] > 1:
                return 1.0
            return 0.0

    with jax.enable_x64(True):
        env = gymjax.wrap(Tuned(), backend="jax")
        params = env.params.replace(pace=0.5, weights=np.array([2.0, 3.0, 4.0]))
        report = gymjax.check(env, num_steps=6, num_envs=1, params=params, options={"start": 200.0})
    assert (report.problems, report.warnings) == ([], [])
    assert "Never reached" not in str(report)


TOTAL = 0


class Sociable(Plain):
    seen = np.zeros(3)

    def move(self, action):
        global TOTAL
        TOTAL += 1
        self.seen[action] += np.random.uniform() + random.random()
        print("moved")
        return TOTAL + self.seen.sum()


def test_the_original_leaves_no_trace(capsys):
    np_state, state = np.random.get_state()[1].copy(), random.getstate()
    with jax.enable_x64(True):
        report = gymjax.check(gymjax.wrap(Sociable(), backend="jax"), num_steps=4, num_envs=2)
    assert (report.problems, report.warnings) == ([], [])
    assert (TOTAL, Sociable.seen.any(), capsys.readouterr().out) == (0, False, "")
    assert random.getstate() == state
    np.testing.assert_array_equal(np.random.get_state()[1], np_state)


class Parcel:
    def __init__(self, weight):
        self.weight = weight


class Depot(Plain):
    """Objects in a list and a set, both of which the compiled env keeps in an order of its own."""

    def start(self, options):
        self.parcels, self.seen, self.newest = [], set(), None
        return 0.0

    def move(self, action):
        if action and len(self.parcels) < 3:
            self.newest = Parcel(self.np_random.uniform())
            self.parcels.append(self.newest)
        elif self.parcels:
            self.x += self.parcels.pop(0).weight
        if self.newest is not None:
            self.newest.weight += 1
        self.seen.add(int(self.np_random.integers(8)))
        return len(self.seen) + (int(action) in self.seen)


@pytest.mark.slow
def test_state_that_has_many_encodings():
    assert_clean_in_64_bits(Depot())


@pytest.mark.parametrize("name", ["num_steps", "num_envs"])
def test_counts_must_be_positive(name):
    with pytest.raises(ValueError, match=name):
        gymjax.check(gymjax.make("CartPole-v1", backend="jax"), **{name: 0})
