"""A native env that steps another env inside its `transition`."""

import jax
import jax.numpy as jnp
import pytest

import gymjax
from gymjax import rollout
from gymjax.wrappers import NormalizeObservation, TimeLimit
from tests.core.small_envs import KEY, Fragile, GymTrack, Track, Walk


def around(inner):
    class Own(gymjax.Env):
        observation_space, action_space = inner.observation_space, inner.action_space

        def initial(self, key, params):
            state, first = inner.reset(key)
            return {"inner": state}, first

        def transition(self, key, state, action, params):
            state, timestep = inner.step(state["inner"], action)
            return {"inner": state}, timestep

    return Own()


@pytest.mark.slow
def test_the_inner_failure_is_the_outer_envs():
    with pytest.raises(ZeroDivisionError, match=r"(?s)pushed too hard.*lane 0"):
        rollout(around(around(TimeLimit(Fragile(), 9))), lambda key, obs: jnp.full(1, 9.0), KEY, 3)


@pytest.mark.longest
def test_reseed_gives_the_inner_env_another_future():
    env = around(Walk())

    def future(key):
        return env.step(env.reseed(env.reset(KEY)[0], key), 0.0)[1].obs["x"]

    assert len(set(jax.jit(jax.vmap(future))(jax.random.split(KEY, 3)).tolist())) == 3


def trace(env):
    return jax.eval_shape(lambda: rollout(env, None, KEY, 1, 2))


@pytest.mark.parametrize("shared", [None, True])
def test_a_normaliser_cannot_pool_from_inside(shared):
    trace(around(NormalizeObservation(Track(), shared=False)))
    with pytest.raises(TypeError, match=r"Own from gymjax\.wrappers\.Wrapper"):
        trace(around(NormalizeObservation(Track(), shared=shared)))


def test_a_host_env_cannot_be_reset_automatically_from_inside():
    with pytest.raises(TypeError, match=r"gymjax\.wrappers\.Wrapper"):
        trace(around(gymjax.wrap(GymTrack(), backend="host")))
