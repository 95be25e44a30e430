"""One rollout that uses everything, to be compared between devices and processes."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import gymjax
from tests.core.small_envs import Fragile

LANES, STEPS, SEED = 16, 15, 3


@functools.cache
def cartpole():
    return gymjax.make("CartPole-v1", backend="jax")


def restless(bias, key, obs, drift):
    drift = drift + obs[2]
    return (jax.random.uniform(key) < bias - drift).astype(int), drift


def half(devices, resume=None):
    """A compiled env with a gravity for each lane, under a random recurrent policy."""
    env = cartpole()
    params = env.params.replace(gravity=np.linspace(5, 20, LANES, dtype=np.float32))
    policy = functools.partial(restless, jnp.float32(0.5))
    options = {"params": params, "policy_state": 0.0, "resume": resume, "devices": devices}
    return gymjax.rollout(env, policy, jax.random.key(SEED), STEPS, LANES, **options)


def both_halves(devices):
    first = half(devices)
    return first, half(devices, first.end)


def fail_in_lane(lane, devices):
    env = Fragile()
    state, timestep = jax.jit(jax.vmap(env.reset))(np.zeros((LANES, 2), np.uint32))
    obs = np.zeros((LANES, 2), np.float32)
    obs[lane] = 9
    start = state, timestep.replace(obs=obs)
    gymjax.rollout(
        env, lambda key, obs: obs[:1], jax.random.key(SEED), 1, resume=start, devices=devices
    )
