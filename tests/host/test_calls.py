"""Under any transformation, the env gets the calls of the plain program: no more, and no fewer."""

import gc
import weakref

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import gymjax
from gymjax._core.stream import Stream
from tests.host.envs import Walk, run_eagerly, start
from tests.host.test_instances import Rebuildable

KEY = jax.random.key(0)
CALLS = []
held = jax.lax.stop_gradient


class Counted(Walk):
    action_space = spaces.Box(-1, 1, ())

    def reset(self, *, seed=None, options=None):
        CALLS.append("r")
        return super().reset(seed=seed)

    def step(self, action):
        CALLS.append("s")
        obs, *_ = super().step(action)
        return obs, self.steps + float(action), False, False, {}


def once(env):
    return lambda w: w * env.step(env.reset(KEY)[0], held(w))[1].reward


def thrice(env, transform=lambda f: f):
    def total(w):
        def body(state, _):
            state, timestep = env.step(state, held(w))
            return state, w * timestep.reward

        return jax.lax.scan(transform(body), env.reset(KEY)[0], length=3)[1].sum()

    return total


def mapped(function):
    return lambda w: jax.lax.map(function, w * jnp.arange(3.0)).sum()


@pytest.mark.parametrize(
    ("program", "value", "calls"),
    [
        (lambda env: jax.grad(thrice(env, jax.checkpoint)), 9, "rsss"),
        (lambda env: jax.grad(jax.checkpoint(thrice(env, jax.checkpoint))), 9, "rsss"),
        (lambda env: jax.grad(jax.checkpoint(once(env))), 2, "rs"),
        (lambda env: jax.grad(mapped(jax.jit(once(env)))), 8, "rsrsrs"),
        (lambda env: jax.grad(mapped(jax.checkpoint(once(env)))), 8, "rsrsrs"),
        (lambda env: lambda w: (thrice(env)(w), w)[1], 1, "rsss"),
        (lambda env: jax.grad(lambda w: (thrice(env)(w), w)[1]), 1, "rsss"),
    ],
)
def test_no_call_is_repeated_hoisted_or_dropped(host, program, value, calls):
    function = jax.jit(program(host(Counted())))
    CALLS.clear()
    assert function(1.0) == value and "".join(CALLS) == calls


def test_a_while_loop_cannot_be_checkpointed(host):
    env = host(Counted())

    def loss(w):
        def body(carry):
            state, timestep = env.step(carry[0], 0.0)
            return state, timestep.reward

        return w * jax.lax.while_loop(lambda c: c[1] < 2, body, (env.reset(KEY)[0], 0.0))[1]

    with pytest.raises(TypeError, match="would run this while_loop again"):
        jax.grad(jax.checkpoint(loss))(1.0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "workers"),
    [(Walk, None), (Rebuildable, None), pytest.param(Walk, 2, marks=pytest.mark.longest)],
)
def test_one_key_serves_many_policies(host, given, workers):
    env = host(given(), workers=workers)

    def run(action):
        return gymjax.rollout(env, lambda key, obs: action, KEY, 4, 2).next_obs

    np.testing.assert_array_equal(jax.vmap(run)(jnp.arange(3)), jax.lax.map(run, jnp.arange(3)))


@pytest.mark.parametrize("workers", [None, 2])
def test_lanes_branch_from_one_state_in_the_middle_of_an_episode(host, workers):
    class Drifting(Walk):
        def report(self):
            return {"noise": np.random.normal()}

    env = host(Drifting(), workers=workers)
    state, before = env.step(env.reset(KEY)[0], 1)
    states, after = jax.vmap(env.step, (None, 0))(state, np.arange(3))
    env.raise_if_failed(states)
    np.testing.assert_allclose(after.obs[:, 0] - before.obs[0], [0, 1, 2], atol=1e-6)
    assert len({before.info["noise"].item(), *after.info["noise"].tolist()}) == 2


def test_an_engine_without_a_copy_cannot_branch_after_a_step(host):
    env = host(Rebuildable())
    state, _ = env.step(env.reset(KEY)[0], 1)
    with pytest.raises(TypeError, match="Engine has no copy"):
        env.raise_if_failed(jax.vmap(env.step, (None, 0))(state, np.arange(2))[0])


def test_a_fork_is_independent(host):
    env = host(Walk(length=9))
    states, _ = run_eagerly(env, (0, 1), [1])
    step, twins = jax.vmap(env.step, (0, None)), env._fork(states)
    ahead, behind = step(twins, 2)[1], step(states, 0)[1]
    np.testing.assert_allclose(ahead.obs - behind.obs, [[2, 0, 0]] * 2, atol=1e-6)


def test_the_instances_are_freed_with_the_env():
    env = gymjax.wrap(Walk(), backend="host")
    gymjax.rollout(env, None, KEY, 2, 2)
    env.step(env.reset(KEY)[0], 0)
    start(env, 0, 1)
    pool = weakref.ref(env._pool)
    del env
    gc.collect()
    assert pool() is None


@pytest.mark.parametrize("workers", [None, 1])
def test_what_the_adapters_need_of_a_live_env(host, workers):
    env, original = host("CartPole-v1", workers=workers), gym.make("CartPole-v1")
    state, _ = env.reset(KEY)
    original.unwrapped.np_random = env._exchange_generator(state, np.random.default_rng(5))
    unseeded, options = Stream(jnp.uint32(0), jnp.uint32(1)), {"low": 0.0, "high": 0.1}
    first = env._reset(unseeded, None, state, options)[1]
    np.testing.assert_array_equal(first.obs, original.reset(options=options)[0])
    assert env._time_limit == 500
