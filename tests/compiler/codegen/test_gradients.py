"""`jax.grad` through compiled envs, against finite differences of the Python originals."""

import math

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import gymjax
from tests.compiler.env_support import KEY, Scalar, compiled, made, play_python


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def slope(function, x, h):
    return (function(x + h) - function(x - h)) / (2 * h)


def score(obs, rewards):
    return (obs * np.arange(1, obs.shape[1] + 1)).sum() + rewards.sum()


def standing_at(env_id, start, **attributes):
    original = gym.make(env_id)
    original.reset(seed=0)
    vars(original.unwrapped).update(attributes, state=np.array(start))
    return original


def compiled_score(env, state, actions, changes):
    params = env.params.replace(**changes)
    _, steps = jax.lax.scan(lambda s, a: env.step(s, a, params), state, actions)
    return score(steps.obs, steps.reward)


# The originals round observations to float32, which limits how small a difference can be.
@pytest.mark.parametrize(
    ("env_id", "start", "param", "h"),
    [
        ("Pendulum-v1", [2.0, -1.0], "g", 1e-2),
        ("MountainCarContinuous-v0", [-0.3, 0.01], "power", 1e-4),
    ],
)
def test_gradients_for_actions_and_params(env_id, start, param, h):
    env, actions = made(env_id), np.array([[0.5], [-0.25], [3.0], [0.75]], np.float32)
    value = getattr(env.params, param)
    state = env.state_from(standing_at(env_id, start), KEY)
    by_action, by_param = jax.jit(jax.grad(compiled_score, (2, 3)), static_argnums=0)(
        env, state, actions, {param: value}
    )

    def python(actions, value):
        return score(*play_python(standing_at(env_id, start, **{param: value}), actions))

    nudges = np.eye(4)[..., None]
    expected = [slope(lambda t, d=d: python(actions + t * d, value), 0, 2**-5) for d in nudges]
    np.testing.assert_allclose(by_action[:, 0], expected, rtol=1e-3)
    np.testing.assert_allclose(
        by_param[param], slope(lambda v: python(actions, v), value, h), rtol=1e-3
    )


@pytest.mark.slow
def test_gradients_cross_the_while_loops_of_acrobot():
    env, start, actions = made("Acrobot-v1"), [3.0, -3.0, 4.0, -6.0], np.array([2, 0])
    original = standing_at("Acrobot-v1", start)
    state = env.state_from(original, KEY)
    original.step(2)
    assert original.unwrapped.state[0] < 0 < original.unwrapped.state[1], "both angles wrap"
    changes = {"LINK_MASS_2": 1.0, "dt": 0.2}
    found = jax.jit(jax.grad(compiled_score, 3), static_argnums=0)(env, state, actions, changes)
    for name, value in changes.items():

        def python(value, name=name):
            return score(*play_python(standing_at("Acrobot-v1", start, **{name: value}), actions))

        np.testing.assert_allclose(found[name], slope(python, value, value * 1e-3), rtol=2e-3)


def test_gradients_of_a_rollout_that_resets():
    env = gymjax.make("Pendulum-v1", backend="jax", max_episode_steps=4)

    def total(x):
        def policy(key, obs):
            return jnp.tanh(x[0] * obs[2:])

        params = env.params.replace(g=x[1])
        return gymjax.rollout(env, policy, KEY, 10, 3, params=params).reward.sum()

    both, x = jax.jit(jax.value_and_grad(total)), np.array([0.5, 9.0])
    expected = [slope(lambda t, d=d: both(x + t * d)[0], 0, 1e-3) for d in np.eye(2)]
    np.testing.assert_allclose(both(x)[1], expected, rtol=1e-3)


class Continuous(Scalar):
    action_space = spaces.Box(-9, 9, (1,), np.float64)
    scale = 2.0


class Guarded(Continuous):
    def move(self, action):
        a = float(action[0]) * self.scale
        total = a + (math.sqrt(a) if a > 0 else 0.0)
        if a > 0:
            total += np.log(action * self.scale).sum() + a**0.5
        if a != 0 and 1 / a > -9:
            total += 3 / a
        return total + self.late(a)

    def late(self, a):
        if a <= 0:
            return 0.0
        return np.sqrt(a) + math.log(a)


class Looping(Continuous):
    """Loops of each kind. None may run its body on a value that Python never gives it."""

    def move(self, action):
        a = float(action[0]) * self.scale
        total = a
        while a > 1:
            a = math.sqrt(a - 1)
            total += a
        for _ in range(40):
            if a <= 0.1:
                break
            total += math.log(a)
            a -= 0.3
        for i in range(2000):
            total += math.sin(a * i / 500) / 1000
        return total


class Diffusing(Continuous):
    def move(self, action):
        field = np.linspace(0, 1, 300) * action[0]
        while field.max() > 1:
            field = np.tanh(field) + field / self.scale / 4
        return float(field.sum())


@pytest.mark.slow
@pytest.mark.parametrize("cls", [Guarded, Looping, Diffusing])
def test_code_that_does_not_run_adds_nothing_to_a_gradient(cls):
    env, points = compiled(cls()), np.array([-1.0, 0.0, 0.4, 4.0])

    def reward(action, scale):
        params = env.params.replace(scale=scale)
        return env.step(env.reset(KEY, params)[0], action[None], params)[1].reward

    def python(action, scale):
        original = cls()
        original.scale = scale
        return original.move(np.array([action]))

    by_action, by_scale = jax.jit(jax.vmap(jax.grad(reward, (0, 1)), (0, None)))(points, 2.0)
    assert np.isfinite(by_action).all()
    for i in (0, 2, 3):
        a = points[i]
        expected = slope(lambda x: python(x, 2.0), a, 1e-6)
        np.testing.assert_allclose(by_action[i], expected, rtol=1e-5)
        expected = slope(lambda s, a=a: python(a, s), 2.0, 1e-6)
        np.testing.assert_allclose(by_scale[i], expected, rtol=1e-5, atol=1e-8)


def test_forward_mode_and_second_derivatives_cross_a_while_loop():
    class Squaring(Continuous):
        def move(self, action):
            a = float(action[0])
            while a < 10:
                a = a * a
            return a

    env = compiled(Squaring())

    def reward(action):
        return env.step(env.reset(KEY)[0], action[None])[1].reward

    assert jax.jit(jax.jacfwd(reward))(jnp.array(2.0)) == 4 * 2**3
    assert jax.jit(jax.grad(jax.grad(reward)))(jnp.array(2.0)) == 12 * 2**2
