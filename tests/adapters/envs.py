"""One env on every backend, and an exact comparison of what Gymnasium's interfaces return."""

import functools

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

import gymjax
from tests.core.small_envs import uniform

BACKENDS = ("jax", "host", "native")


class Ladder(gym.Env):
    """Deterministic and nested. It terminates on rung 4, and is truncated after three steps."""

    observation_space = spaces.Dict(
        rung=spaces.Discrete(20),
        counts=spaces.Tuple([spaces.Box(0, 999, (2,), np.int64), spaces.Box(0, 9, (), np.float64)]),
    )
    action_space = spaces.Dict(up=spaces.Discrete(3), effort=spaces.Box(0, 1, (1,)))

    def __init__(self):
        self.episodes, self.wage = 0, 0.5

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung, self.steps = (options or {}).get("rung", 0), 0
        self.episodes += 1
        return self.observe(), {"start": self.rung}

    def step(self, action):
        if action["up"] > 2:
            raise IndexError("no such rung")
        self.rung += int(action["up"])
        self.steps += 1
        info = {"steps": self.steps}
        if action["up"] == 2:
            info["leap"] = {"effort": action["effort"]}
        return self.observe(), self.wage * self.rung, self.rung >= 4, self.steps >= 3, info

    def observe(self):
        counts = np.array([self.steps, self.episodes]), np.array(self.steps / 2)
        return {"rung": self.rung, "counts": counts}


class ForgetfulLadder(Ladder):
    """Keeps nothing across episodes, like a native env."""

    def reset(self, **arguments):
        self.episodes = 0
        return super().reset(**arguments)


@gymjax.struct
class Wages:
    wage: float = 0.5


class NativeLadder(gymjax.Env):
    observation_space, action_space, params = Ladder.observation_space, Ladder.action_space, Wages()

    def initial(self, key, params, options=None):
        rung = (options or {}).get("rung", 0)
        return (rung, 0), gymjax.TimeStep(self.observe(rung, 0), info={"start": rung})

    def transition(self, key, state, action, params):
        rung, steps = state[0] + action["up"], state[1] + 1
        info = {"steps": steps, "leap": {"effort": action["effort"]}, "_leap": action["up"] == 2}
        obs = self.observe(rung, steps)
        return (rung, steps), gymjax.TimeStep(obs, params.wage * rung, rung >= 4, steps >= 3, info)

    def observe(self, rung, steps):
        return {"rung": rung, "counts": (jnp.array([steps, 1]), steps / 2)}


class Drift(gym.Env):
    """Starts at a uniform draw, and takes two random steps."""

    observation_space = spaces.Box(0, 9, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = self.np_random.random(), 0
        return np.float32([self.position]), {}

    def step(self, action):
        self.position += self.np_random.random()
        self.steps += 1
        return np.float32([self.position]), 1.0, self.steps >= 2, False, {}


class NativeDrift(gymjax.Env):
    observation_space, action_space = Drift.observation_space, Drift.action_space

    def initial(self, key, params):
        position = uniform(key)
        return (position, 0), gymjax.TimeStep(position[None])

    def transition(self, key, state, action, params):
        position, steps = state[0] + uniform(key), state[1] + 1
        return (position, steps), gymjax.TimeStep(position[None], 1.0, steps >= 2)

    def render(self, state):
        return np.full((2, 2, 3), int(100 * state.data[0]), np.uint8)


@functools.cache
def ladder(backend):
    return NativeLadder() if backend == "native" else gymjax.wrap(Ladder(), backend=backend)


def python_ladder(backend):
    return ForgetfulLadder() if backend == "native" else Ladder()


@functools.cache
def drift(backend):
    return NativeDrift() if backend == "native" else gymjax.wrap(Drift(), backend=backend)


def climb(up):
    """The ladder's action, or a batch of them."""
    up = np.array(up)
    return {"up": up, "effort": np.float32(up[..., None] / 4)}


def assert_same(found, expected, path="result"):
    """Equal values, keys and lengths, with NumPy arrays exactly where `expected` has them."""
    assert not isinstance(found, jax.Array), path
    if isinstance(expected, dict):
        assert set(found) == set(expected), path
        for key in expected:
            assert_same(found[key], expected[key], f"{path}[{key!r}]")
    elif isinstance(expected, tuple | list) or getattr(expected, "dtype", None) == np.dtype("O"):
        assert type(found) is type(expected), path
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_same(*pair, f"{path}[{index}]")
    else:
        assert isinstance(found, np.ndarray) == isinstance(expected, np.ndarray), path
        assert np.array_equal(found, expected), f"{path}: {found} != {expected}"


def dtypes(tree):
    return jax.tree.map(lambda leaf: leaf.dtype, tree)
