"""Lanes that leave a loop early, or whose episode goes on, are left alone while others work."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gymjax
from tests.compiler.harness import assert_matches_python

pytestmark = pytest.mark.usefixtures("on_xla")


def test_arrays_stay_as_they_are_once_a_lane_has_left_its_loops():
    def program(rounds, width):
        marks, totals, spare = np.zeros(200, int), np.zeros(40), np.ones(40)
        done = 0
        while done < rounds:
            column = 0
            while column < width + done:
                marks[7 * done + column] += column + 1
                column += 1
            if done % 2:
                totals = totals + marks[:40]
            else:
                totals, spare = spare, totals
            spare[done] = marks[7 * done]
            done += 1
        return marks, totals, spare

    assert_matches_python(program, (0, 3), (1, 0), (5, 2), (2, 9), (31, 1))


def test_a_long_index_of_run_time_length_writes_all_of_itself_and_the_last_value_wins():
    def program(count):
        places = (np.arange(45) * 7 % 20)[:count]
        out = np.zeros(20, int)
        out[places] = np.arange(1, 46)[:count]
        return out

    assert_matches_python(program, (0,), (1,), (8,), (9,), (41,), (45,))


class Drift(gym.Env):
    """The distance is 0 after every step, where its square root has no derivative."""

    action_space = gym.spaces.Box(-1, 1, ())
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))

    def __init__(self):
        self.gain = 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.distance = self.np_random.random(), self.np_random.random()
        return np.array([self.x, self.distance], "f"), {}

    def step(self, action):
        reward = self.x + np.sqrt(self.distance)
        self.x, self.distance = self.x + self.gain * action, self.distance * 0
        return np.array([self.x, self.distance], "f"), reward, bool(action > 0.9), False, {}


KEYS = jax.random.split(jax.random.key(0), 3)
# In some steps no lane ends.
ACTIONS = np.array([[0, 1, 0, 0, 0.5], [0, 0, 0.5, 0, 0], [0, 1, 0, 1, 0]], "f")


def episodes(mode):
    env = gymjax.wrappers.AutoReset(gymjax.wrap(Drift(), backend="jax"), mode)
    return lambda key, actions: jax.lax.scan(env.step, env.reset(key)[0], actions)[1]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["same_step", "next_step"])
def test_skipping_resets_changes_no_lane(mode):
    run = episodes(mode)
    together = jax.jit(jax.vmap(run))(KEYS, ACTIONS)
    alone = jax.lax.map(lambda args: run(*args), (KEYS, ACTIONS))
    jax.tree.map(np.testing.assert_array_equal, together, alone)


def test_state_that_no_tangent_reaches_stays_out_of_a_forward_derivative():
    run = episodes("same_step")
    total = lambda actions: jnp.sum(jax.vmap(run)(KEYS, actions).reward)  # noqa: E731
    # An action adds to each later reward of its episode.
    expected = [[1, 0, 2, 1, 0], [4, 3, 2, 1, 0], [1, 0, 1, 0, 0]]
    np.testing.assert_array_equal(jax.jit(jax.jacfwd(total))(ACTIONS), expected)
    np.testing.assert_array_equal(jax.jit(jax.grad(total))(ACTIONS), expected)


def test_state_that_no_param_reaches_stays_out_of_a_forward_derivative():
    env = gymjax.wrappers.AutoReset(gymjax.wrap(Drift(), backend="jax"), "same_step")

    def rewards(gain, key, actions):
        step = lambda state, action: env.step(state, action, env.params.replace(gain=gain))  # noqa: E731
        return jax.lax.scan(step, env.reset(key)[0], actions)[1].reward

    total = lambda gain: jax.vmap(rewards, (None, 0, 0))(gain, KEYS, ACTIONS).sum()  # noqa: E731
    # Only one action, of 0.5, has later rewards in its episode, and it has two.
    assert jax.jit(jax.jacfwd(total))(1.0) == 1


@pytest.mark.slow
@pytest.mark.parametrize("lengths", [(0, 3, 16), (2, 17, 40)])
def test_a_list_is_sorted_whether_or_not_any_lane_has_a_long_one(lengths):
    def program(values, length):
        items = [(int(value) % 7, float(value)) for value in values[:length]]
        return sorted(items, key=lambda item: item[0]), sorted(values[:length].tolist())

    values = np.random.default_rng(0).permutation(40)
    assert_matches_python(program, *[(values, length) for length in lengths])


@pytest.mark.slow
@pytest.mark.parametrize("kind", [int, float])
def test_the_first_few_of_a_sorted_list_need_no_sort(kind):
    def program(values, length):
        items = values[:length].tolist()
        rising, falling = sorted(items), sorted(items, reverse=True)
        return rising == [1, 1], rising[:3], falling[:4], rising[1]

    values = np.array([1, 1, 0, 2**31 - 1, -(2**31), *range(35, 0, -1)], kind)
    assert_matches_python(program, *[(values, length) for length in (0, 1, 2, 3, 5, 40)])


class Ledger(Drift):
    """It books `x` some times over, in a loop whose length the action decides."""

    def step(self, action):
        book, entries = np.zeros(200), 0
        while entries < 10 * action:
            book[entries] = self.x * action
            entries += 1
        return np.zeros(2, "f"), book.sum() / self.x, False, False, {}


def test_gradients_pass_through_writes_that_are_switched_off():
    env = gymjax.wrap(Ledger(), backend="jax")
    rewards = jax.vmap(lambda key, action: env.step(env.reset(key)[0], action)[1].reward)
    slopes = jax.jit(jax.grad(lambda actions: rewards(KEYS, actions).sum()))
    np.testing.assert_allclose(slopes(np.array([-0.5, 0.25, 0.75], "f")), [0, 3, 8], rtol=1e-6)
