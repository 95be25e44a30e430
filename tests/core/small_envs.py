"""Small native envs, and a Gymnasium twin, for the tests of the core and the wrappers."""

import contextlib
from typing import ClassVar

import attrs
import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

import gymjax
from gymjax._core.failure import Failure
from gymjax._core.timestep import mark_failed

KEY = jax.random.key(0)


def keys(count):
    return jax.random.wrap_key_data(np.arange(2 * count, dtype=np.uint32).reshape(count, 2))


def run(env, actions, lane_keys=None, params=None):
    """The last state, and the timesteps of a reset and of `actions` of shape (time, lane, ...)."""
    lanes = jax.tree.leaves(actions)[0].shape[1]

    def lane_step(state, action):
        return env.step(state, action, params)

    @jax.jit
    def program(lane_keys, actions):
        state, first = jax.vmap(lambda key: env.reset(key, params))(lane_keys)
        state, later = jax.lax.scan(jax.vmap(lane_step), state, actions)
        return state, jax.tree.map(lambda a, b: jnp.concatenate([a[None], b]), first, later)

    state, timesteps = program(keys(lanes) if lane_keys is None else lane_keys, actions)
    return state, jax.tree.map(np.asarray, timesteps)


def types_of(tree):
    return jax.tree.structure(tree), [jax.typeof(leaf) for leaf in jax.tree.leaves(tree)]


@contextlib.contextmanager
def compilations():
    """A list that gains an entry for every program that XLA compiles."""
    found = []

    def listener(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            found.append(event)

    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        yield found
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)


@gymjax.struct
class Place:
    position: jax.Array
    time: jax.Array


class Track(gymjax.Env):
    """Deterministic. Terminates at position 3 and is truncated after 5 steps, like `GymTrack`."""

    observation_space = spaces.Box(-50, 50, (2,))
    action_space = spaces.Box(-1, 2, (1,))

    def initial(self, key, params):
        return Place(0.5, 0), gymjax.TimeStep([0.5, 0], info={"time": 0, "start": 7})

    def transition(self, key, state, action, params):
        position, time = state.position + action[0], state.time + 1
        info = {"time": time, "push": action[0]}
        timestep = gymjax.TimeStep([position, time], position * 2, position >= 3, time >= 5, info)
        return Place(position, time), timestep


class GymTrack(gym.Env):
    observation_space = Track.observation_space
    action_space = Track.action_space
    metadata: ClassVar = {}

    def reset(self, *, seed=None, options=None):
        self.position, self.time = np.float32(0.5), 0
        return np.float32([0.5, 0]), {"time": 0, "start": 7}

    def step(self, action):
        self.position, self.time = self.position + action[0], self.time + 1
        obs, info = np.float32([self.position, self.time]), {"time": self.time, "push": action[0]}
        return obs, float(self.position * 2), bool(self.position >= 3), self.time >= 5, info


def track_actions(steps=30, lanes=4):
    """Multiples of 1/8, so that JAX and NumPy add them without rounding."""
    return (np.random.default_rng(0).integers(-6, 15, (steps, lanes, 1)) / 8).astype(np.float32)


def uniform(key):
    """The key's own bits as a float, which compiles much sooner than `jax.random.uniform`."""
    return (jax.random.key_data(key)[0] >> 8).astype(np.float32) / 2**24


@gymjax.struct
class WalkParams:
    speed: float = 1.0


class Walk(gymjax.Env):
    """Random, with nested observations and a vector reward. Episodes last `length` steps."""

    observation_space = spaces.Dict(
        x=spaces.Box(-np.inf, np.inf, ()),
        clock=spaces.Tuple([spaces.Discrete(100), spaces.Box(0, 1, (2,))]),
    )
    action_space = spaces.Box(-1, 1, ())
    params = WalkParams()

    def __init__(self, length=3):
        self.length = length

    def observe(self, state):
        return {"x": state.position, "clock": (state.time, jnp.full(2, state.time / 100))}

    def initial(self, key, params):
        state = Place(uniform(key), jnp.int32(0))
        return state, gymjax.TimeStep(self.observe(state))

    def transition(self, key, state, action, params):
        noise = uniform(key)
        state = Place(state.position + params.speed * action + noise, state.time + 1)
        reward = jnp.stack([1.0, state.position])
        return state, gymjax.TimeStep(self.observe(state), reward, state.time >= self.length)


TOO_HARD = Failure(ZeroDivisionError, "pushed too hard")


class Fragile(Track):
    """Records a failure, as a backend would, on an action above 5."""

    def _step(self, state, action, params):
        state, timestep = super()._step(state, action, params)
        failure = jnp.where(state.failure, state.failure, (action[0] > 5) * TOO_HARD.code)
        return attrs.evolve(state, failure=failure), mark_failed(timestep, failure)

    def _exception(self, code, lane):
        return TOO_HARD.exception(lane)
