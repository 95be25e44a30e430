"""What a resumed rollout keeps, and what a finished one lets go of."""

import gc
import pickle
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gymjax
from gymjax import rollout
from gymjax.wrappers import AutoReset, TimeLimit
from tests.core.small_envs import KEY, GymTrack, Track, Walk, compilations, run

FAST = Walk.params.replace(speed=5.0)


def half(resume=None, params=None):
    return rollout(Walk(), None, KEY, 1, 2, params=params, resume=resume)


@pytest.mark.slow
@pytest.mark.parametrize("speed", [5.0, np.float32([2, 3])], ids=["shared", "per lane"])
def test_a_resumed_rollout_keeps_its_params(speed):
    params = Walk.params.replace(speed=speed)
    end = pickle.loads(pickle.dumps(half(params=params).end))
    expected = half(end, params).reward
    np.testing.assert_array_equal(half(end).reward, expected)
    np.testing.assert_array_equal(jax.jit(half)(end).reward, expected)
    assert not np.array_equal(half(end, Walk.params).reward, expected)
    assert {len(leaf) for leaf in jax.tree.leaves(end)} == {2}


@pytest.mark.longest
def test_a_large_param_is_kept_once():
    class Tabled(Track):
        params = (np.zeros(100, np.float32), 1.0)

        def transition(self, key, state, action, params):
            return super().transition(key, state, params[0][-1:] * params[1], params)

    end = rollout(Tabled(), None, KEY, 0, 100, params=(np.arange(100.0), 0.5)).end
    assert max(leaf.size for leaf in jax.tree.leaves(end)) == 200
    assert (rollout(Tabled(), None, KEY, 1, resume=end).info["push"] == 49.5).all()


@pytest.mark.longest
def test_params_that_a_loops_carry_cannot_keep_are_asked_for():
    end, _ = jax.lax.scan(lambda end, _: (half(end, FAST).end, None), half().end, length=2)
    assert np.isfinite(half(end, FAST).reward).all()
    with pytest.raises(ValueError, match="Pass `params` again"):
        half(end)


@pytest.mark.slow
def test_resume_takes_a_timestep_with_only_obs():
    env = AutoReset(Track(), "next_step")
    state, timesteps = run(env, np.float32([[[1], [3]]]))
    obs = np.float64(timesteps.obs[-1])
    steps = rollout(env, None, KEY, 1, resume=(state, gymjax.TimeStep(obs)))
    assert steps.obs[0].tolist() == [[1.5, 1], [0.5, 0]]
    for wrong in (obs[0, 0], obs[:, :1]):
        with pytest.raises(ValueError, match="obs of resume"):
            rollout(env, None, KEY, 1, resume=(state, gymjax.TimeStep(wrong)))


class Table(Track):
    def __init__(self, size=100_000):
        self.table = np.zeros(size, np.float32)

    def transition(self, key, state, action, params):
        return super().transition(key, state, jnp.asarray(self.table)[state.time][None], params)


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(Table, marks=pytest.mark.longest),
        lambda: gymjax.wrap(GymTrack(), backend="jax"),
        pytest.param(lambda: gymjax.wrap(GymTrack(), backend="host"), marks=pytest.mark.longest),
    ],
    ids=["native", "compiled", "host"],
)
def test_programs_serve_equal_envs_and_are_freed_with_the_env(make):
    def play(env):
        def policy(weights, key, obs):
            return jnp.zeros(env.action_space.shape) + weights

        rollout(env, jax.tree_util.Partial(policy, 1.0), KEY, 1)

    def executables():
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    env = make()
    # A large native env's programs last as long as one of the equal envs that have used them.
    wrapped = AutoReset(TimeLimit(env, 3))
    play(wrapped)
    if make is not Table:
        wrapped = None
    with compilations() as compiled:
        play(AutoReset(TimeLimit(env, 3)))
    assert not compiled
    before, dropped = executables(), weakref.ref(env)
    del env, wrapped
    assert executables() < before
    assert dropped() is None


@pytest.mark.longest
def test_a_change_to_an_array_of_a_native_env_takes_effect():
    env = Table(8)
    for push in (1, 2):
        env.table[0] = push
        assert rollout(env, None, KEY, 1).info["push"].item() == push
