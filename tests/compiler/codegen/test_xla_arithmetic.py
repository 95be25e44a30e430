"""XLA would rewrite these expressions into ones that round otherwise."""

import gymnasium as gym
import jax
import numpy as np
import pytest

from tests.compiler.env_support import KEY, compiled

# None has a product that feeds a sum, which XLA fuses.
EXPRESSIONS = {
    "by a constant": lambda x, v, p: x / 41.0,
    "by a param": lambda x, v, p: x / p,
    "by a constant array": lambda x, v, p: v / np.arange(3, 23, dtype=v.dtype),
    "an array by a scalar": lambda x, v, p: v / x,
    "a constant array by a scalar": lambda x, v, p: np.arange(3, 23, dtype=v.dtype) / x,
    "a column by a row": lambda x, v, p: (x + v)[:, None] / v,
    "by what all lanes share": lambda x, v, p: x / v[7],
    "twice": lambda x, v, p: x / v / v[3],
    "by a quotient": lambda x, v, p: v / (x / 3),
    "by a root": lambda x, v, p: v / np.sqrt(x),
    "a constant by a root": lambda x, v, p: 1 / np.sqrt(x),
    "two factors": lambda x, v, p: x * 0.1 * 10,
    "two factors in front": lambda x, v, p: 10 * (0.1 * x),
    "two factors of an array": lambda x, v, p: v * x * x,
    "a factor and a param": lambda x, v, p: x * p * 10,
    "two scaled factors": lambda x, v, p: (x * 0.1) * (v * 0.7),
    "a factor and a divisor": lambda x, v, p: x * 0.1 / 3 * 7,
    "a factor of a negative": lambda x, v, p: -(x * 0.1) * 10,
    "two terms": lambda x, v, p: x + 0.1 - 10,
    "a constant minus a sum": lambda x, v, p: 10 - (0.1 - x),
    "two shifted terms": lambda x, v, p: (x + 0.1) + (v + 0.7),
    "through float32": lambda x, v, p: x.astype(np.float32).astype(x.dtype) - x,
}


class Formulas(gym.Env):
    """`v` is in the state, and so all lanes share it when only the action `x` is mapped."""

    observation_space = gym.spaces.Discrete(1)

    def __init__(self, dtype):
        self.action_space = gym.spaces.Box(0, 99, (), dtype)
        self.p, self.v = dtype(0.7), np.random.default_rng(0).uniform(1, 9, 20).astype(dtype)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        info = {name: each(action, self.v, self.p) for name, each in EXPRESSIONS.items()}
        self.v = self.v[::-1].copy()
        return 0, 0.0, False, False, info


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_division_stays_one_and_constants_keep_their_order(dtype):
    actions = np.random.default_rng(1).uniform(1, 99, 64).astype(dtype)
    expected = [Formulas(dtype).step(action)[4] for action in actions]
    with jax.enable_x64(True):
        env = compiled(Formulas(dtype), kernel=False)
        state = env.reset(KEY)[0]
        lanes = jax.vmap(
            lambda state, x, params: env.step(state, x, params)[1].info, (None, 0, None)
        )
        # What is closed over is a constant to XLA.
        runs = (
            jax.jit(lanes)(state, actions, env.params),
            jax.jit(lambda x: lanes(state, x, None))(actions),
        )
    for found in runs:
        wrong = [
            name
            for name in EXPRESSIONS
            if not np.array_equal(found[name], [x[name] for x in expected])
        ]
        assert wrong == []
