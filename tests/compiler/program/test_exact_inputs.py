"""Params and actions of 64 bits are not rounded by any jit of our own."""

import copy
import pickle

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gymjax
from gymjax import adapters, wrappers
from tests.compiler.codegen.ledger import Ledger, assert_stands_like, in_python, ledger, played
from tests.compiler.env_support import KEY, Scalar, compiled

CHANGES = {"fee": 0.1, "stride": 2**35 + 1}


def buy(key, obs):
    return np.float32(1)


def after(steps, **params):
    return in_python(np.ones(steps, "f"), **params)[0]


def test_params_that_are_known_or_unchanged_are_exact():
    env = ledger()
    closed_over = jax.jit(lambda: played(env, params=env.params.replace(**CHANGES))[0])()
    assert_stands_like(env, closed_over, in_python(**CHANGES)[0])
    passed = jax.jit(lambda params: played(env, params=params)[0])
    assert_stands_like(env, passed(env.params), in_python()[0])
    # Under the user's own jit, a changed value is JAX's to round.
    rounded = in_python(fee=float(np.float32(0.1)))[0]
    assert_stands_like(env, passed(env.params.replace(fee=0.1)), rounded)


def test_an_integer_that_jit_has_wrapped_around_is_refused():
    env = compiled(Ledger(stride=np.int64(2**32 + 5)))
    with pytest.raises(OverflowError, match="own value of the param 'stride' does not fit"):
        jax.jit(env.reset)(KEY, env.params)
    end = gymjax.rollout(env, buy, KEY, 2, 2, params=env.params).end
    assert_stands_like(env, end.state, after(2, stride=2**32 + 5))


@pytest.mark.parametrize("has_devices", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_rollout_and_its_sequel(has_devices):
    env, devices = ledger(), jax.devices()[:1] if has_devices else None

    def run(**arguments):
        return gymjax.rollout(env, buy, KEY, 2, 2, devices=devices, **arguments).end

    end = run(params=env.params.replace(**CHANGES))
    assert_stands_like(env, end.state, after(2, **CHANGES))
    end = run(resume=pickle.loads(pickle.dumps(end)))
    assert_stands_like(env, end.state, after(4, **CHANGES))


def test_each_lane_of_a_rollout_has_its_own_and_new_values_do_not_recompile(caplog):
    env = ledger()

    def cash(*fees):
        end = gymjax.rollout(env, buy, KEY, 2, 2, params=env.params.replace(fee=fees)).end
        return list(env.export_state(end.state)["cash"])

    cash(0.5, 0.2)
    with jax.log_compiles():
        assert cash(0.1, 1 / 3) == [after(2, fee=fee).cash for fee in (0.1, 1 / 3)]
    assert "Compiling" not in caplog.text


@pytest.mark.slow
def test_an_end_goes_on_under_traced_params_and_keeps_those():
    env = ledger()
    end = gymjax.rollout(env, buy, KEY, 2, 2, params=env.params.replace(fee=0.5)).end

    def resume(end, fee):
        return gymjax.rollout(
            env, buy, KEY, 2, params=env.params.replace(fee=fee), resume=end
        ).end, None

    end = gymjax.rollout(env, buy, KEY, 2, resume=jax.lax.scan(resume, end, jnp.ones(1))[0]).end
    assert list(env.export_state(end.state)["cash"]) == [1e6 - 5] * 2


class Inspecting(wrappers.Wrapper):
    """It handles the params as the pytree that they are outside a rollout."""

    def step(self, state, action, params=None):
        assert jax.tree.structure(params) == jax.tree.structure(self.params)
        assert params.fee.dtype == np.float32
        return super().step(state, action, params.replace(stride=params.stride + 1))


def test_a_users_wrapper_sees_the_usual_leaves_and_passes_exact_ones_on():
    env = Inspecting(ledger())
    end = gymjax.rollout(env, buy, KEY, 2, 2, params=env.params.replace(fee=0.1)).end
    assert_stands_like(env, end.state, after(2, fee=0.1, stride=4))


@pytest.mark.parametrize("wrapper", [wrappers.RecordEpisodeStatistics, Inspecting])
def test_attributes_of_the_vector_adapter(wrapper):
    envs = adapters.to_gymnasium_vector(wrapper(ledger()), 2)
    envs.set_attr("fee", [0.1, 1 / 3])
    envs.reset(seed=0)
    envs = pickle.loads(pickle.dumps(copy.deepcopy(envs)))
    envs.step(np.ones(2, "f"))
    state = envs._running._lanes.tree().state
    assert list(wrapper(ledger()).export_state(state)["cash"]) == [1e6 - 0.1, 1e6 - 1 / 3]


def test_an_adapter_knows_unchanged_params_that_jax_has_rounded():
    env = adapters.to_gymnasium(ledger(), params=jax.device_put(ledger().params))
    env.reset(seed=0)
    assert env.step(1.0)[1] == 1e6 - after(1).cash


def test_the_gymnax_adapter():
    pytest.importorskip("gymnax")
    env = adapters.to_gymnax(ledger())
    params = env.default_params.replace(**CHANGES)
    state = env.step(KEY, env.reset(KEY, params)[1], 1.0, params)[1]
    assert_stands_like(ledger(), state.env_state, after(1, **CHANGES))


class Threshold(Scalar):
    """Its episode ends at the tenth step with a `dt` of 0.1 in float32, and else at the next."""

    dt = 1.0

    def step(self, action):
        self.x += self.dt
        return np.array([self.x]), 1.0, self.x >= 1, False, {}


def test_a_run():
    config = {"env": f"{__file__}:Threshold", "backend": "jax", "params": {"dt": 0.1}}
    result = gymjax.run(config, ["rollout={num_envs: 2, num_steps: 12}", "baseline=false"])
    assert result.episode_length.mean == 11


class Summing(Scalar):
    action_space = gym.spaces.Box(-np.inf, np.inf, (), np.float64)
    gain = 1.0

    def move(self, action):
        self.x += self.gain * float(action)
        return self.x / 3


ACTIONS = 0.1, np.float64(1 / 3), 2**24 + 1, np.array(1e300)


class Doubling(wrappers.Wrapper):
    def reward(self, reward):
        return 2 * reward


def test_known_float64_actions():
    env = wrappers.AutoReset(wrappers.TimeLimit(compiled(Summing()), 9))
    state, total = env.reset(KEY)[0], 0.0
    for action in ACTIONS:
        state, total = env.step(state, action)[0], total + action
        assert env.export_state(state)["x"] == total
    trajectory = gymjax.rollout(env, lambda key, obs: 0.5, KEY, 2)
    np.testing.assert_array_equal(trajectory.action, np.float32([[0.5], [0.5]]), strict=True)


def test_the_gymnasium_adapter_takes_and_gives_pythons_numbers():
    env, original = adapters.to_gymnasium(compiled(Summing())), Summing()
    for each in env, original:
        each.gain = 0.7
        each.reset(seed=0)
    for action in ACTIONS:
        np.testing.assert_equal(env.step(action), original.step(action))
    assert not jax.config.jax_enable_x64


def test_under_a_users_wrapper_the_adapter_takes_them_and_gives_jaxs():
    env = adapters.to_gymnasium(Doubling(compiled(Summing())))
    env.reset(seed=0)
    assert env.step(1 + 1e-10)[0] == 1
    assert env.step(-1.0)[0] == np.float32(1 + 1e-10 - 1)
