"""Envs that compile correctly, and what `check` has to say about them all the same."""

import random
import warnings

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces

import gymjax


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


def assert_clean(env, **options):
    report = checked(env, **options)
    assert (report.problems, report.warnings) == ([], [])
    return report


def test_chaos_is_no_difference():
    class Logistic(Plain):
        def start(self, options):
            return self.np_random.uniform(0.1, 0.9)

        def move(self, action):
            self.x = 4 * self.x * (1 - self.x)
            return 0.0

    assert_clean(Logistic(), num_steps=100)


class Saving(Plain):
    def __init__(self, opening, income):
        self.opening, self.income = opening, income

    def start(self, options):
        return self.opening

    def move(self, action):
        self.x += self.income
        return 0.0


def test_with_x64_on():
    with jax.enable_x64(True):
        assert_clean(Saving(1e6, 0.01), num_steps=5)


def test_an_output_that_outgrows_its_dtype_is_a_warning():
    class Counting(Saving):
        def step(self, action):
            return *super().step(action)[:4], {"count": self.x}

    warning = the_warning(checked(Counting(0, 10**9), num_steps=5))
    assert warning.startswith("The compiled env stops at a limit of its own")
    assert "does not fit in int32" in warning


def test_seeds_that_are_drawn():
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

    warning = the_warning(checked(Stray(0.0, 1.0), num_steps=4))
    assert warning.startswith("The observation is outside its space")
    assert "in 2 of 8 calls" in warning
    assert "At step 3 of lane 0" in warning
    assert "obs is [3.] of shape (1,), which is not in Box(0.0, 2.0" in warning


def test_an_integer_beyond_64_bits_is_a_warning():
    class Growing(Plain):
        def start(self, options):
            return 1

        def move(self, action):
            self.x *= 1000
            return 0.0

    warning = the_warning(checked(Growing(), num_steps=8))
    assert "OverflowError" in warning
    assert "At step 7 of lane 0" in warning


def test_an_exception_that_both_raise_is_a_warning():
    class Picky(Plain):
        def move(self, action):
            self.x += [1.0, 2.0][action]
            return 0.0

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
    assert_clean(gym.wrappers.PassiveEnvChecker(Careless()), num_steps=8)
    assert "UserWarning: too much" in the_warning(checked(Complaining(), num_steps=8))


def test_a_full_container_is_a_warning():
    class Hoard(Plain):
        def start(self, options):
            self.items = []
            return 0.0

        def move(self, action):
            self.items.append(action)
            return sum(self.items)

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

    assert "fails alike" in the_warning(checked(Solver()))
    assert "did not end within" in the_warning(checked(Stuck()))


def test_comparing_nothing_is_a_problem():
    class Broken(Plain):
        def move(self, action):
            return [1.0][action + 1]

    assert checked(Broken(), num_steps=2).problems == ["Not one step could be compared."]


def test_branches_that_were_never_reached_are_listed():
    class Rare(Plain):
        def move(self, action):
            if action == 0:
                self.x -= 1.0
            if self.x > 1000:
                return 77.0
            return 0.0

    note = assert_clean(Rare()).notes[1]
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
    assert_clean(Depot())


def test_an_array_of_text_in_the_state():
    class Board(Plain):
        def start(self, options):
            self.cells = np.full(3, ".")
            return 0.0

        def move(self, action):
            is_new = self.cells[action] == "."
            self.cells[action] = "#"
            return float(is_new)

    assert_clean(Board(), num_steps=4)


@pytest.mark.parametrize("name", ["num_steps", "num_envs"])
def test_counts_must_be_positive(name):
    with pytest.raises(ValueError, match=name):
        gymjax.check(gymjax.make("CartPole-v1", backend="jax"), **{name: 0})
