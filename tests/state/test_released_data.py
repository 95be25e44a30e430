"""Exports, pickles and configs that an earlier release stored open whole, and go on as they did."""

import functools

import jax
import numpy as np
import pytest

import gymjax
from tests.state import released_cases as cases
from tests.state.envs import Depot


def with_marks(names):
    slow = ("blackjack", "depot")
    return [pytest.param(name, marks=[pytest.mark.longest] * (name in slow)) for name in names]


@functools.cache
def made(name):
    return cases.ENVS[name][0]()


def stored_export(name):
    with np.load(cases.FOLDER / f"{name}.npz") as file:
        return dict(file)


def assert_whole(env, state, name):
    exported = env.export_state(state)
    for key, array in stored_export(name).items():
        if key != "gymjax:header":
            np.testing.assert_array_equal(exported[key], array, err_msg=key)


def assert_goes_on(env, state, name):
    stored = cases.load(name)
    found = cases.next_step(env, state, cases.ENVS[name][1], stored["params"])
    for one, other in zip(found, stored["next"], strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", with_marks(cases.ENVS))
def test_an_export_and_a_pickled_state(name):
    env = made(name)
    assert_whole(env, cases.load(name)["trajectory"].end.state, name)
    state = env.import_state(stored_export(name))
    assert_whole(env, state, name)
    assert_goes_on(env, state, name)


@pytest.mark.parametrize("name", with_marks(cases.PICKLED))
def test_a_pickled_env_resumes_its_pickled_rollout(name):
    stored = cases.load(name)
    env, trajectory = stored["env"], stored["trajectory"]
    np.testing.assert_array_equal(trajectory.reward, stored["rewards"])
    resumed = cases.played(env, cases.ENVS[name][1], trajectory.end, stored["params"])
    np.testing.assert_array_equal(resumed.obs[0], trajectory.end.obs)
    for one, other in zip((resumed.next_obs[0], resumed.reward[0]), stored["next"], strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cartpole", "pendulum"])
def test_a_pickled_state_and_a_pickled_end_are_carries_of_a_scan(name):
    env, action, stored = made(name), cases.ENVS[name][1], cases.load(name)

    def step(state, _):
        state, timestep = jax.vmap(lambda lane: env.step(lane, action, stored["params"]))(state)
        return state, timestep.obs

    def resume(end, _):
        trajectory = cases.played(env, action, end, stored["params"])
        return trajectory.end, trajectory.next_obs[0]

    end = stored["trajectory"].end
    for body, carry in (step, end.state), (resume, end):
        last, obs = jax.lax.scan(body, carry, length=2)
        np.testing.assert_allclose(obs[0], stored["next"][0], rtol=1e-5, atol=1e-5)
    assert cases.played(env, action, last, stored["params"]).end.steps[0] == 8


def test_pickled_params():
    assert cases.load("pendulum")["params"] == made("pendulum").params.replace(g=1.6)


def test_a_pickled_host_env():
    env, original = cases.load("host"), Depot(fee=1.0)
    state, _ = env.reset(jax.random.key(0))
    original.reset()
    for action in (2, 3):
        state, timestep = env.step(state, action)
        assert timestep.reward == original.step(action)[1]
    env.close()


def test_pickles_with_views_constructors_and_reset_options():
    stored = cases.load("shelves")
    np.testing.assert_array_equal(stored["env"].step(stored["state"], 0)[1].obs, [7, 7, 1])
    state, _ = stored["host"].reset(jax.random.key(0))
    np.testing.assert_array_equal(stored["host"].step(state, 0)[1].obs, [3, 3, 1])
    stored["host"].close()


@pytest.mark.parametrize("name", ["plain", "typed"])
def test_a_saved_and_a_pickled_config(name):
    config, schema = cases.configs()[name]
    assert gymjax.config.load(cases.FOLDER / f"{name}.yaml", schema) == config
    pickled = cases.load("configs")[name]
    assert pickled == config
    change = {"lr": 0.5} if schema else {"d.y": "1"}
    assert gymjax.config.replace(pickled, change) == gymjax.config.replace(config, change)
