"""Normalisers pool over the lanes of one run, and never over seeds or lanes that idle."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gymjax import rollout
from gymjax.wrappers import NormalizeObservation, NormalizeReward
from tests.core.small_envs import KEY, Track, keys

PUSHES = np.float32([[2], [1], [0.25]])  # Their episodes last 2, 3 and 5 steps.


@pytest.mark.parametrize("normalizer", [NormalizeObservation, NormalizeReward])
@pytest.mark.parametrize("transform", [jax.jit, lambda function: function], ids=["jit", "plain"])
def test_a_vmap_that_may_be_over_seeds_asks_for_a_choice(normalizer, transform):
    def trace(env):
        train = transform(lambda key: jax.lax.scan(env.step, env.reset(key)[0], PUSHES))
        jax.eval_shape(train, KEY)
        jax.eval_shape(jax.vmap(train), keys(2))

    trace(normalizer(Track(), update_running_mean=False))
    with pytest.raises(ValueError, match=r"shared=True .* shared=False"):
        trace(normalizer(Track()))


def test_a_rollout_pools_its_lanes_and_a_vmap_over_rollouts_equals_a_loop():
    inner = NormalizeObservation(Track())
    env = NormalizeReward(inner)

    def train(push):
        steps = rollout(env, lambda key, obs: push, KEY, 4, 2)
        return steps.obs, steps.reward, inner.statistics(steps.end.state)

    together = jax.jit(jax.vmap(train))(PUSHES)
    chex.assert_trees_all_close(together, jax.lax.map(train, PUSHES), rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(together[2]["count"], [14, 12, 10], atol=1e-3)


def episodes(env, goes_on):
    def episode(key, push):
        def step(carry):
            return *env.step(carry[0], push), carry[2] + 1

        return jax.lax.while_loop(lambda c: goes_on(c[1], c[2], push), step, (*env.reset(key), 0))

    return jax.jit(jax.vmap(episode))(keys(3), PUSHES)


def test_finished_lanes_of_a_while_loop_do_not_count():
    env = NormalizeObservation(Track(), shared=True)
    state, _, lengths = episodes(env, lambda timestep, *_: ~timestep.done)
    env.raise_if_failed(state)
    seen = [
        [0.5 + push * t, t]
        for (push,), n in zip(PUSHES, lengths, strict=True)
        for t in range(n + 1)
    ]
    expected = {"mean": np.mean(seen, 0), "var": np.var(seen, 0), "count": 13}
    chex.assert_trees_all_close(env.statistics(state), expected, rtol=1e-4)
    chex.assert_trees_all_equal(env.import_state(env.export_state(state)), state)

    state, _ = jax.jit(jax.vmap(env.reset))(keys(3), state=state)
    env.raise_if_failed(state)
    np.testing.assert_allclose(jax.vmap(env.statistics)(state)["count"], 16, rtol=1e-4)


@pytest.mark.longest
def test_finished_lanes_of_a_cond_do_not_count():
    env = NormalizeReward(Track(), shared=True)

    def episode(key, push):
        def step(carry, _):
            return jax.lax.cond(
                carry[1].done, lambda: carry, lambda: env.step(carry[0], push)
            ), None

        return jax.lax.scan(step, env.reset(key), length=7)[0][0]

    assert env.statistics(jax.jit(jax.vmap(episode))(keys(3), PUSHES))["count"] == pytest.approx(
        10, abs=1e-3
    )


@pytest.mark.longest
def test_a_lane_that_idles_in_the_middle_of_its_episode_is_an_error():
    env = NormalizeObservation(Track(), shared=True)
    state, *_ = episodes(env, lambda _, steps, push: steps < jnp.where(push[0] > 1, 1, 4))
    with pytest.raises(ValueError, match="vmapped while_loop or cond"):
        env.raise_if_failed(state)


def test_a_lane_that_sits_out_only_the_last_step_is_an_error():
    env = NormalizeObservation(Track(), shared=True)

    @jax.jit
    @jax.vmap
    def run(key, push, moves):
        start, _ = env.reset(key)
        end = jax.lax.cond(moves, lambda: env.step(start, push)[0], lambda: start)
        return end, jax.tree.map(lambda *pair: jnp.stack(pair), start, end)

    end, history = run(keys(3), PUSHES, np.array([True, True, True]))
    env.raise_if_failed(end)
    env.raise_if_failed(history)
    assert jax.jit(env.statistics)(end)["count"] == pytest.approx(6, abs=1e-3)

    end, _ = run(keys(3), PUSHES, np.array([True, False, True]))
    with pytest.raises(ValueError, match="vmapped while_loop or cond"):
        env.raise_if_failed(end)
    assert np.isnan(jax.jit(env.statistics)(end)["mean"]).all()


@pytest.mark.longest
def test_the_statistics_of_separate_runs_are_not_taken_for_those_of_one():
    env = NormalizeObservation(Track())
    states = jax.lax.map(lambda push: env.step(env.reset(KEY)[0], push)[0], PUSHES)
    with pytest.raises(ValueError, match=r"jax\.vmap\(env\.statistics\)"):
        env.statistics(states)
    assert env.export_state(states)["gymjax:NormalizeObservation.mean"].shape == (3, 2)
