"""Small Python envs, and ways to run them. Workers import this file, so JAX is imported late."""

import os
import sys

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Walk(gym.Env):
    """Observes its position, its steps in this episode and its number of episodes."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float32)
    action_space = spaces.Discrete(3)

    def __init__(self, length=3):
        self.length, self.episodes, self.stride = length, 0, 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = (options or {}).get("start", self.np_random.random())
        self.steps = 0
        self.episodes += 1
        return self.observe(), {}

    def step(self, action):
        self.position += self.stride * action
        self.steps += 1
        return self.observe(), float(action), self.steps >= self.length, False, self.report()

    def observe(self):
        return np.array([self.position, self.steps, self.episodes], np.float32)

    def report(self):
        return {}


class OutOfFuel(Exception):
    def __init__(self, tank, litres):
        self.tank = tank

    def __str__(self):
        return f"tank {self.tank} is empty"


class Faulty(Walk):
    """Actions outside the space, which no trial episode takes, make it misbehave."""

    def step(self, action):
        if action == 7:
            raise OutOfFuel("B", 0)
        if action == 8:
            os._exit(3)
        if action == 9:
            sys.exit("giving up")
        return super().step(action)


class Located(Walk):
    def report(self):
        return {"pid": os.getpid(), "has_jax": "jax" in sys.modules}


def keys(*seeds):
    import jax

    return jax.vmap(jax.random.key)(np.array(seeds))


def start(env, *seeds):
    """The states of a batch, in which each lane has one of `seeds`."""
    import jax

    return jax.jit(jax.vmap(env.reset))(keys(*seeds))[0]


def step(env, states, *actions):
    import jax

    return jax.jit(jax.vmap(env.step))(states, np.array(actions))


def scan(env, seeds, actions):
    """The first timestep and all later ones, under jit(scan(vmap(step)))."""
    import jax

    @jax.jit
    def run(keys, actions):
        states, first = jax.vmap(env.reset)(keys)
        return first, *jax.lax.scan(jax.vmap(env.step), states, actions)

    first, states, timesteps = run(keys(*seeds), actions)
    env.raise_if_failed(states)
    return jax.device_get((first, timesteps))


def run_eagerly(env, seeds, actions, states=None):
    """The last states and all timesteps, for one action a step. Nothing is compiled for `env`."""
    import jax

    states, _ = jax.vmap(lambda key, state: env.reset(key, state=state))(keys(*seeds), states)
    timesteps = []
    for action in actions:
        states, timestep = jax.vmap(env.step, (0, None))(states, action)
        timesteps.append(timestep)
    env.raise_if_failed(states)
    return states, jax.tree.map(lambda *rows: np.stack(rows), *timesteps)
