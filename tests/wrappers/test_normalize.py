import chex
import gymnasium as gym
import jax
import numpy as np
import pytest

from gymjax.wrappers import AutoReset, NormalizeObservation, NormalizeReward, TimeLimit
from tests.core.small_envs import KEY, Track, Walk, keys, run, track_actions
from tests.wrappers.references import MODES, assert_same_run, sync_env

# The first variances are about 1e-4, so dividing by their root magnifies float32's rounding.
TOLERANCE = 1e-4


@pytest.mark.parametrize("mode", MODES)
def test_unshared_statistics_equal_gymnasiums_single_wrappers(mode):
    env = NormalizeReward(
        AutoReset(NormalizeObservation(Track(), shared=False), mode), shared=False
    )
    reference = sync_env(
        mode, 4, lambda env: gym.wrappers.NormalizeReward(gym.wrappers.NormalizeObservation(env))
    )
    actions = track_actions()
    assert_same_run(run(env, actions)[1], reference, actions, TOLERANCE)


def test_shared_statistics_equal_gymnasiums_vector_wrapper():
    env, actions = (
        NormalizeObservation(AutoReset(Track(), "next_step"), shared=True),
        track_actions(),
    )
    reference = gym.wrappers.vector.NormalizeObservation(sync_env("next_step", 4))
    state, timesteps = run(env, actions)
    assert_same_run(timesteps, reference, actions, TOLERANCE)
    for name, value in env.statistics(state).items():
        np.testing.assert_allclose(value, getattr(reference.obs_rms, name), rtol=TOLERANCE)


def test_same_step_statistics_count_every_observation_once():
    normalized, actions = NormalizeObservation(Track(), shared=True), track_actions()
    statistics = normalized.statistics(run(TimeLimit(AutoReset(normalized), 4), actions)[0])
    raw = run(TimeLimit(AutoReset(Track()), 4), actions)[1]
    seen = np.concatenate([*raw.obs, raw.info["final_obs"][raw.info["_final_obs"]]])
    expected = {"mean": seen.mean(0), "var": seen.var(0), "count": len(seen)}
    chex.assert_trees_all_close(statistics, expected, rtol=TOLERANCE)


def test_shared_reward_statistics_are_those_of_all_lanes_returns():
    env = NormalizeReward(AutoReset(Walk(), "next_step"), gamma=0.0, shared=True)
    actions = np.zeros((20, 4))
    state, timesteps = run(env, actions)
    raw = run(AutoReset(Walk(), "next_step"), actions)[1].reward
    var = raw[raw[..., 0] == 1].var(0)[1]
    np.testing.assert_allclose(env.statistics(state)["var"][1], var, rtol=TOLERANCE)
    np.testing.assert_allclose(timesteps.reward[-2, :, 1], raw[-2, :, 1] / var**0.5, rtol=TOLERANCE)


@pytest.mark.slow
def test_an_outer_vmap_keeps_runs_apart():
    env = AutoReset(NormalizeObservation(Track(), shared=True))
    actions = np.stack([track_actions(), -track_actions()])

    def train(key, actions):
        state, _ = jax.vmap(env.reset)(jax.random.split(key, 4))
        return jax.lax.scan(jax.vmap(env.step), state, actions)[0]

    both = env.statistics(jax.jit(jax.vmap(train))(keys(2), actions))
    train = jax.jit(train)
    apart = [env.statistics(train(key, own)) for key, own in zip(keys(2), actions, strict=True)]
    chex.assert_trees_all_close(both, jax.tree.map(lambda *x: np.stack(x), *apart), rtol=1e-6)
    assert both["mean"][0, 0] > 0.5 > both["mean"][1, 0]


def test_saved_statistics_load_at_any_batch_size_and_can_be_frozen():
    env = NormalizeObservation(Track(), shared=True)
    saved = jax.device_get(env.statistics(run(env, track_actions(3, 4))[0]))
    assert saved["mean"].shape == (2,)
    frozen = NormalizeObservation(Track(), statistics=saved, update_running_mean=False)
    state, timesteps = run(frozen, np.ones((1, 3, 1)))
    expected = (np.float32([[0.5, 0], [1.5, 1]]) - saved["mean"]) / np.sqrt(saved["var"] + 1e-8)
    np.testing.assert_allclose(timesteps.obs[:, 2], expected, rtol=1e-6)
    chex.assert_trees_all_equal(frozen.statistics(state), saved)

    single = env.with_statistics(jax.jit(env.reset)(KEY)[0], saved)
    after_reset, _ = jax.jit(env.reset)(KEY, state=single)
    assert env.statistics(after_reset)["count"] == pytest.approx(saved["count"] + 1)
    with pytest.raises(ValueError, match=r"mean of shape \(2,\), got \(3,\)"):
        env.with_statistics(state, saved | {"mean": np.zeros(3)})
    with pytest.raises(ValueError, match="includes this NormalizeObservation"):
        env.statistics(state.replace(wrappers=()))


def test_gradients_treat_the_statistics_as_constants():
    env = NormalizeReward(Track(), shared=True)

    def reward(key, action):
        state, timestep = env.step(env.reset(key)[0], action)
        return timestep.reward, env.statistics(state)["var"]

    actions = np.float32([[0], [1]])
    gradient, var = jax.jit(jax.vmap(jax.grad(reward, 1, has_aux=True)))(keys(2), actions)
    np.testing.assert_allclose(gradient[:, 0], 2 / np.sqrt(var), rtol=1e-6)
    assert var[0] == pytest.approx(1, rel=1e-3)
