"""`gymjax.wrap` on a Gymnasium `FuncEnv` and on a gymnax env."""

import copy
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.experimental.functional import FuncEnv

import gymjax
from gymjax.wrappers import AutoReset
from tests.core.small_envs import KEY, Track, WalkParams, run, uniform


class Slope(FuncEnv):
    observation_space = spaces.Box(0, 9, (1,))
    action_space = spaces.Discrete(2)

    def get_default_params(self):
        return WalkParams()

    def initial(self, rng, params):
        return uniform(rng)

    def transition(self, state, action, rng, params):
        return state + params.speed * action

    def observation(self, state, rng, params):
        return state[None]

    def reward(self, state, action, next_state, rng, params):
        return next_state - state

    def terminal(self, state, rng, params):
        return state >= 2

    def transition_info(self, state, action, next_state, params):
        return {"before": state}

    def render_init(self):
        return "canvas"

    def render_image(self, state, canvas, params):
        return canvas, np.full((1, 1, 3), int(100 * state), np.uint8)

    def render_close(self, canvas):
        pass


def test_an_export_names_the_env_that_it_is_of():
    class Twin(Slope):
        pass

    env = gymjax.wrap(Slope)
    exported = env.export_state(env.reset(jax.random.key(0))[0])
    with pytest.raises(ValueError, match="Slope"):
        gymjax.wrap(Twin).import_state(exported)


def test_a_func_env_becomes_a_native_env():
    env = gymjax.wrap(Slope)
    assert env.backend == "jax" and env == copy.deepcopy(env) == gymjax.wrap(Slope())
    _, steps = run(env, np.ones((5, 2), int), params=env.params.replace(speed=0.5))
    assert steps.obs[0, 0] != steps.obs[0, 1]
    np.testing.assert_allclose(steps.reward[1:], 0.5, rtol=1e-6)
    assert np.array_equal(steps.terminated, steps.obs[..., 0] >= 2) and steps.terminated[4:].all()
    assert np.array_equal(steps.info["before"][1:], steps.obs[:-1, :, 0])
    assert not steps.truncated.any()
    state, first = jax.jit(env.reset)(KEY)
    assert env.render(state)[0, 0, 0] == int(100 * first.obs[0])


def test_a_field_of_a_func_env_may_gain_an_axis_of_one():
    class Loose(Slope):
        def transition(self, state, action, rng, params):
            return jnp.ravel(state) + action

        def observation(self, state, rng, params):
            return jnp.ravel(state)

    _, steps = run(gymjax.wrap(Loose), np.ones((2, 1), int))
    assert steps.terminated.ravel().tolist() == [False, False, True]


def test_what_cannot_apply_to_a_func_env_is_refused():
    class Branching(Slope):
        def terminal(self, state, rng, params):
            return bool(state >= 2)

    with pytest.raises(TypeError, match="JAX cannot trace Branching"):
        gymjax.wrap(Branching())
    with pytest.raises(ValueError, match="written in JAX already"):
        gymjax.wrap(Slope(), backend="host")


def test_without_gymnax_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnax", None)
    with pytest.raises(ModuleNotFoundError, match=r"gymjax\[gymnax\]"):
        gymjax.adapters.to_gymnax(Track())


@pytest.fixture
def gymnax():
    return pytest.importorskip("gymnax")


def test_a_gymnax_env_keeps_its_dynamics_and_params_and_does_not_reset(gymnax):
    original, params = gymnax.make("CartPole-v1")
    env = gymjax.wrap((original, params.replace(max_steps_in_episode=3)))
    assert gymjax.wrap(original).params == params and env.action_space == spaces.Discrete(2)
    assert env.observation_space.high[0] == np.float32(4.8)
    _, steps = run(env, np.ones((12, 1), int))
    state = gymnax.environments.classic_control.cartpole.EnvState(0, *steps.obs[0, 0])
    for time in range(1, 13):
        obs, state, reward, terminated, _ = jax.jit(original.step_env)(KEY, state, 1, params)
        np.testing.assert_allclose(steps.obs[time, 0], obs, atol=1e-5)
        assert (steps.reward[time, 0], steps.terminated[time, 0]) == (reward, terminated)
    assert terminated and steps.truncated[:, 0].tolist() == [False] * 3 + [True] * 10


def test_a_time_out_of_a_five_value_env_is_a_truncation(gymnax, monkeypatch):
    base = gymnax.environments.environment
    monkeypatch.delattr(base.Environment, "is_truncated", raising=False)

    class Old(base.Environment):
        """As envs were in gymnax 0.0.9: one flag for both kinds of ending."""

        default_params = base.EnvParams(max_steps_in_episode=2)

        def reset_env(self, key, params):
            return 0, base.EnvState(0)

        def step_env(self, key, state, action, params):
            time = state.time + 1
            done = (action == 1) | (time >= params.max_steps_in_episode)
            return time, base.EnvState(time), 1.0, done, {}

        def action_space(self, params):
            return gymnax.environments.spaces.Discrete(3)

        observation_space = action_space

    _, steps = run(gymjax.wrap(Old()), np.array([[0, 1, 0], [0, 0, 1]]))
    assert steps.terminated[1:].tolist() == [[False, True, False], [False, False, True]]
    assert steps.truncated[2].all() and not steps.truncated[1].any()


def test_a_gymnax_wrapper_is_not_bypassed(gymnax):
    from gymnax.wrappers import compat, purerl

    class Counted(purerl.GymnaxWrapper):
        """Observes the steps of this episode, and those of all episodes."""

        def reset(self, key, params):
            return jnp.zeros(2), (self._env.reset(key, params)[1], 0)

        def step(self, key, state, action, params):
            _, inner, *outcome, info = self._env.step(key, state[0], action, params)
            total = state[1] + 1
            info["final_observation"] = jnp.float32([state[0].time + 1, total])
            return jnp.float32([inner.time, total]), (inner, total), *outcome, info

        def observation_space(self, params):
            return gymnax.environments.spaces.Box(0, 9, (2,))

    original, params = gymnax.make("MountainCar-v0")
    env = gymjax.wrap((Counted(original), params.replace(max_steps_in_episode=2)))
    _, steps = run(AutoReset(env, "next_step"), np.zeros((4, 1), int))
    assert steps.obs[:, 0].tolist() == [[0, 0], [1, 1], [2, 2], [0, 2], [1, 3]]
    assert steps.truncated[:, 0].tolist() == [False, False, True, False, False]
    single = gymjax.adapters.to_gymnasium(env)
    single.reset(), single.step(0), single.step(0)
    assert single.reset(seed=0)[0].tolist() == [0, 0]
    with pytest.raises(TypeError, match="the end of an episode is lost"):
        gymjax.wrap(compat.LegacyStepAPIWrapper(original))
    with pytest.raises(TypeError, match="made by to_gymnax"):
        gymjax.wrap(gymjax.adapters.to_gymnax(Track()))
