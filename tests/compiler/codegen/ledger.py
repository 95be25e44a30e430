"""An env whose results show any rounding to 32 bits, and the same steps in plain Python."""

import functools

import gymnasium as gym
import jax
import numpy as np
from gymnasium import spaces

from tests.compiler.env_support import KEY, compiled

GENERATORS = ("kernel", "xla")
# XLA fuses a product with a sum, which rounds once where Python rounds twice.
TOLERANCE = {"kernel": 0, "xla": 1e-14}
ORDERS = np.float32([0.5, 1, 0.25, 2])


class Ledger(gym.Env):
    """A million in cash pays fees of cents, and `serial` counts on from beyond 32 bits."""

    action_space = spaces.Box(-9, 9, (), np.float32)
    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)

    def __init__(self, **params):
        self.fee, self.stride = 0.01, 3
        vars(self).update(params)

    def reset(self, *, seed=None, options=None):
        self.cash, self.serial, self.orders = 1e6, 2**40, np.zeros(20, np.float32)
        return np.zeros(2, np.float32), {}

    def step(self, action):
        assert action > -5, "too short"
        order = float(action)
        self.cash -= self.fee * order * order
        self.serial += self.stride
        self.orders = self.orders * 0.9 + action
        obs = np.float32([self.serial % 1001, self.orders[3]])
        return obs, 1e6 - self.cash, order > 5, False, {}


@functools.cache
def ledger(generator="kernel", precision=64):
    return compiled(Ledger(), kernel=generator == "kernel", precision=precision)


def in_python(orders=ORDERS, **params):
    """The env after these orders, and its rewards."""
    env = Ledger(**params)
    env.reset()
    return env, np.array([env.step(order)[1] for order in orders])


def played(env, orders=ORDERS, params=None, state=None):
    """The last state, and the rewards."""
    state = env.reset(KEY, params)[0] if state is None else state
    state, steps = jax.lax.scan(lambda state, x: env.step(state, x, params), state, orders)
    return state, steps.reward


def assert_stands_like(env, state, original, tolerance=0):
    exported = env.export_state(state)
    np.testing.assert_allclose(exported["cash"], original.cash, rtol=tolerance, atol=0)
    np.testing.assert_array_equal(exported["serial"], original.serial)
