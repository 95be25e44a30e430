"""Envs with every kind of state. The stored export is of `Depot`, so leave its behaviour alone."""

import functools

import gymnasium as gym
import jax
import numpy as np
from gymnasium import spaces

import gymjax
from gymjax import wrappers


class Parcel:
    def __init__(self, weight):
        self.weight, self.label = weight, 0


class Depot(gym.Env):
    """Deterministic. `mode` is a string, `held` is None or one of `parcels`, and so on."""

    observation_space = spaces.Box(-np.inf, np.inf, (6,), np.float32)
    action_space = spaces.Discrete(4)

    def __init__(self, fee=0.0):
        self.floor = np.zeros((3, 6), np.int16)
        self.charges_fee = bool(fee)

    def reset(self, *, seed=None, options=None):
        self.parcels, self.held, self.mode, self.tips = [], None, "idle", 0
        self.van, self.sizes, self.counts = np.zeros(2), [], {"in": 0, "out": 0}
        self.seen, self.previous = set(), 0
        if options:
            self.mode = options["mode"]
        return self.observe(), {}

    def step(self, action):
        assert self.tips < 1000, "too generous"
        reward = float(self.mode == "busy") + (self.previous if self.charges_fee else 0)
        if action:
            self.held = Parcel(int(action) + 1)
            self.parcels.append(self.held)
            self.sizes.append(int(action))
            self.counts["in"] += 1
        elif self.parcels:
            self.parcels[-1].weight -= 1
            self.counts["out"] += 1
        self.tips += 0.25 if action == 3 else 1
        self.van = (self.van[0] + 0.5, self.van[1] - action)
        self.floor[action % 3, len(self.sizes) % 6] += 1
        self.seen.add(int(action))
        self.mode, self.previous = "busy" if action else "idle", int(action)
        reward += isinstance(self.tips, int) + self.counts["in"] * self.counts["out"]
        return self.observe(), reward + len(self.seen), False, len(self.sizes) >= 6, {}

    def observe(self):
        held = -1 if self.held is None else self.held.weight
        weight = sum(parcel.weight for parcel in self.parcels)
        floor = (self.floor * np.arange(18).reshape(3, 6)).sum()
        return np.float32([weight, held, sum(self.sizes), self.tips, sum(self.van), floor])


def python_depot():
    return gym.wrappers.TimeLimit(Depot(), 9)


@functools.cache
def depot(capacity=8):
    return gymjax.wrap(python_depot(), backend="jax", capacities={"*": capacity})


def stack(env):
    """Every gymjax wrapper that has state."""
    env = wrappers.RecordEpisodeStatistics(wrappers.TimeLimit(env, 7))
    env = wrappers.FrameStackObservation(wrappers.AutoReset(env, "next_step"), 2)
    return wrappers.NormalizeReward(wrappers.NormalizeObservation(env, shared=True), shared=True)


ACTIONS = np.array([[1, 0, 3], [3, 0, 2], [0, 0, 1], [2, 0, 0], [0, 2, 1], [1, 0, 3]] * 3)


@functools.cache
def _programs(env):
    return jax.jit(jax.vmap(env.reset)), jax.jit(jax.vmap(env.step))


def started(env):
    return _programs(env)[0](jax.random.split(jax.random.key(0), 3))[0]


def played(env, state, actions):
    """The last state, and the timesteps stacked."""
    steps = []
    for action in actions:
        state, timestep = _programs(env)[1](state, action)
        steps.append(timestep)
    return state, jax.tree.map(lambda *leaves: np.stack(leaves), *steps)


def assert_same(first, second):
    assert jax.tree.structure(first) == jax.tree.structure(second)
    for one, other in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        np.testing.assert_array_equal(one, other, strict=True)
