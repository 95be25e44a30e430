"""What the tests of whole compiled envs share."""

import functools

import gymnasium as gym
import jax
import numpy as np
from gymnasium import spaces

import gymjax

KEY = jax.random.key(0)


def compiled(env, **options):
    return gymjax.wrap(env, backend="jax", **options)


@functools.cache
def made(env_id):
    return gymjax.make(env_id, backend="jax")


def play(env, actions, params=None, state=None, **reset):
    """The last state, and the timesteps stacked, from a reset unless `state` is given."""
    if state is None:
        state, _ = env.reset(KEY, params, **reset)
    return jax.lax.scan(lambda s, a: env.step(s, a, params), state, np.asarray(actions))


def play_python(env, actions):
    """The observations and the rewards of a live Python env."""
    steps = [env.step(action) for action in np.asarray(actions, env.action_space.dtype)]
    return np.array([step[0] for step in steps]), np.array([step[1] for step in steps])


class Scalar(gym.Env):
    """Observes `self.x`, which starts at 0. Subclasses write `move`, which returns the reward."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = 0.0
        return np.array([self.x]), {}

    def step(self, action):
        reward = self.move(action)
        return np.array([self.x]), reward, False, False, {}
