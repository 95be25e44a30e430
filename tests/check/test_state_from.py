"""`state_from`: a compiled env goes on from where a live Python env stands."""

import functools

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces

import gymjax

KEY = jax.random.key(0)


def assert_same_future(env, live, actions):
    actions = np.asarray(actions, live.action_space.dtype)
    _, steps = jax.lax.scan(env.step, env.state_from(live, KEY), actions)
    for position, action in enumerate(actions):
        obs, reward, terminated, truncated, _ = live.step(action)
        np.testing.assert_allclose(steps.obs[position], obs, rtol=1e-5, atol=1e-5)
        np.testing.assert_allclose(steps.reward[position], reward, rtol=1e-5)
        assert (steps.terminated[position], steps.truncated[position]) == (terminated, truncated)
    return steps


def played(env, actions):
    env.reset(seed=0)
    for action in actions:
        env.step(action)
    return env


@functools.cache
def cartpole():
    return gymjax.make("CartPole-v1", backend="jax", max_episode_steps=6)


def live_cartpole(actions=()):
    return played(gym.make("CartPole-v1", max_episode_steps=6), actions)


def test_the_time_limit_goes_on_counting():
    steps = assert_same_future(cartpole(), live_cartpole([0, 1, 0]), [1, 0, 1])
    assert steps.truncated.tolist() == [False, False, True]


@pytest.mark.parametrize("kind", [np.array, tuple, list, np.float32])
def test_a_state_that_was_edited(kind):
    live = live_cartpole()
    live.unwrapped.state = kind([2.39, 1, 0, 0])
    assert assert_same_future(cartpole(), live, [1]).terminated[0]


def test_the_live_env_is_left_alone_and_not_aliased():
    live = live_cartpole([0])
    before = live.unwrapped.state.copy()
    state = cartpole().state_from(live, KEY)
    leaves = jax.tree.map(np.array, jax.tree.leaves(state))
    np.testing.assert_array_equal(live.unwrapped.state, before)
    live.unwrapped.state[:] = 9
    np.testing.assert_equal(jax.tree.map(np.array, jax.tree.leaves(state)), leaves)


def test_under_a_gymjax_wrapper():
    env = gymjax.wrappers.AutoReset(cartpole())
    state = env.state_from(live_cartpole([0, 1, 0, 1, 0]), KEY)
    _, steps = jax.lax.scan(env.step, state, np.array([1, 0]))
    assert steps.truncated.tolist() == [True, False]


def test_the_state_of_gymnasium_wrappers():
    def make():
        env = gym.wrappers.NormalizeReward(gym.make("MountainCar-v0"))
        return gym.wrappers.FrameStackObservation(env, 3)

    assert_same_future(gymjax.wrap(make, backend="jax"), played(make(), [0, 2, 2, 1]), [2, 0, 1])


def test_state_in_a_closure():
    def make():
        total = 0.0

        def accumulate(reward):
            nonlocal total
            total += reward
            return total

        return gym.wrappers.TransformReward(gym.make("MountainCar-v0"), accumulate)

    steps = assert_same_future(gymjax.wrap(make, backend="jax"), played(make(), [0] * 4), [0])
    assert steps.reward[0] == -5


class Job:
    def __init__(self, size):
        self.left = size


class Workshop(gym.Env):
    observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float64)
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.jobs, self.sizes, self.current, self.mode, self.done = [], [], None, "idle", 0
        self.log = []
        return self.observe(), {}

    def step(self, action):
        self.log.append(action)
        if action:
            self.current = Job(int(action) + 1)
            self.jobs.append(self.current)
            self.sizes.append(int(action))
        elif self.jobs:
            self.jobs[-1].left -= 1
            self.done += 1
        reward = float(self.mode == "busy") + self.done
        self.mode = "busy" if action else "idle"
        return self.observe(), reward, False, False, {}

    def observe(self):
        current = -1 if self.current is None else self.current.left
        work = sum(job.left for job in self.jobs)
        return np.array([work, current, sum(self.sizes), len(self.jobs)], float)


@functools.cache
def workshop():
    return gymjax.wrap(Workshop(), backend="jax", capacities={"sizes": 6})


@pytest.mark.parametrize("past", [[], [3, 0, 1, 2], [1] + [0] * 300], ids=["none", "some", "long"])
def test_lists_objects_and_aliases(past):
    assert_same_future(workshop(), played(Workshop(), past), [0, 0, 2, 0])


def test_an_alias_that_was_edited():
    live = played(Workshop(), [3, 1])
    live.current = live.jobs[0]
    assert_same_future(workshop(), live, [0, 0])


@pytest.mark.parametrize(
    ("name", "value"),
    [("mode", "asleep"), ("sizes", [1] * 7), ("done", 0.5), ("current", 3), ("jobs", [None])],
)
def test_a_value_that_the_state_cannot_hold(name, value):
    live = played(Workshop(), [1])
    setattr(live, name, value)
    with pytest.raises(ValueError, match=f"`{name}` holds .* cannot hold"):
        workshop().state_from(live, KEY)


def test_an_integer_beyond_32_bits():
    live = played(Workshop(), [1])
    live.done = 2**40
    assert assert_same_future(workshop(), live, [1]).reward[0] == 2.0**40


def test_an_env_that_was_never_reset():
    with pytest.raises(ValueError, match="Reset the Python env first"):
        cartpole().state_from(gym.make("CartPole-v1", max_episode_steps=6), KEY)


def test_an_env_with_other_wrappers():
    with pytest.raises(TypeError, match=r"made of CartPoleEnv, .*TimeLimit; got CartPoleEnv"):
        cartpole().state_from(live_cartpole().unwrapped, KEY)
