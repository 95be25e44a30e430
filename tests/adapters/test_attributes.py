"""What is set on a Gymnasium adapter takes effect as on the original, or raises."""

import copy
import enum
import gc
import pickle
import weakref

import gymnasium as gym
import numpy as np
import pytest

import gymjax
from gymjax.adapters import to_gymnasium, to_gymnasium_vector
from tests.adapters.envs import BACKENDS, Drift, NativeDrift, assert_same, climb, drift, ladder
from tests.core.small_envs import compilations

Side = enum.Enum("Side", "LEFT RIGHT")


class Shop(gym.Env):
    action_space = observation_space = gym.spaces.Discrete(2)

    def __init__(self):
        self.prices, self.bonus, self.mode = np.array([1.0, 2.0]), 1, "easy"

    def reset(self, *, seed=None, options=None):
        self.till = self.bonus
        return 0, {}

    def step(self, action):
        self.till += self.bonus
        return 0, self.prices[action] + self.till, False, False, {}


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["jax", "native"])
def test_a_param_takes_effect_at_once_and_compiles_once(backend):
    env, other = (to_gymnasium(ladder(backend)) for _ in range(2))
    wrapped = gym.wrappers.TimeLimit(env, 9)
    wrapped.reset(), other.reset()
    assert wrapped.step(climb(1))[1] == wrapped.get_wrapper_attr("wage") == 0.5
    wrapped.unwrapped.wage *= 4
    assert wrapped.step(climb(0))[1] == 2
    with compilations() as compiled:
        wrapped.set_wrapper_attr("wage", 3.0)
        assert wrapped.step(climb(0))[1] == 3
    assert not compiled and other.step(climb(1))[1] == 0.5
    for twin in (copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        twin.wage += 1
        twin.reset()
        assert (twin.step(climb(1))[1], env.wage) == (4, 3)


def test_arrays_and_changes_of_type():
    env, original = to_gymnasium(gymjax.wrap(Shop(), backend="jax")), Shop()
    for each in env, original:
        each.prices, each.bonus = [5.0, 6.0], 2
        each.reset()
    assert env.step(1) == original.step(1)
    with pytest.raises(ValueError, match="read-only"):
        env.prices[0] = 9
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        env.prices = [1.0]
    with pytest.raises(OverflowError, match="bonus"):
        env.bonus = 2**63
    with pytest.raises(ValueError, match=r"close\(\) before setting bonus"):
        env.bonus = 0.5
    assert env.step(1) == original.step(1)
    env.close()
    for each in env, original:
        each.bonus = 0.5
        each.reset()
    assert env.step(1) == original.step(1)


@pytest.mark.parametrize("backend", ["jax", "native"])
def test_lanes_have_their_own_params(backend):
    envs = to_gymnasium_vector(ladder(backend), 2)
    envs.wage = 2.0
    envs.reset()
    assert envs.step(climb([1, 1]))[1].tolist() == [2, 2]
    envs.set_attr("wage", [1.0, 3.0])
    assert envs.step(climb([0, 0]))[1].tolist() == [1, 3] and envs.get_attr("wage") == (1, 3)
    with pytest.raises(ValueError, match="each of 2 envs"):
        envs.set_attr("wage", [1.0])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("name", "value"), [("rung", 1), ("wages", 1), ("action_space", gym.spaces.Discrete(9))]
)
def test_anything_else_raises(backend, name, value):
    env, envs = to_gymnasium(ladder(backend)), to_gymnasium_vector(ladder(backend), 2)
    attempts = [lambda: setattr(env, name, value), lambda: setattr(envs, name, value)]
    attempts.append(lambda: envs.set_attr(name, value))
    if name != "action_space":  # A wrapper has a space of its own.
        attempts.append(lambda: gym.Wrapper(env).set_wrapper_attr(name, value))
    for attempt in attempts:
        with pytest.raises(AttributeError, match=name):
            attempt()


def test_the_render_mode_can_be_set_but_not_the_autoreset_mode():
    envs = to_gymnasium_vector(NativeDrift(), 2)
    envs.render_mode = "rgb_array"
    envs.reset()
    assert envs.render()[0].shape == (2, 2, 3)
    with pytest.raises(ValueError, match="HumanRendering"):
        envs.render_mode = "human"
    for name, value in ("autoreset_mode", "disabled"), ("np_random", np.random.default_rng(0)):
        with pytest.raises(AttributeError, match=name):
            setattr(envs, name, value)


def play(env):
    return [env.step(0)[0], env.reset()[0], env.step(0)[0], env.reset()[0]]


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_saved_generator_restores_the_run(backend):
    env, runs = to_gymnasium(drift(backend)), []
    env.reset(seed=0)
    play(env)
    saved = copy.deepcopy(env.np_random)
    for restore in [
        lambda: None,
        lambda: setattr(env, "np_random", copy.deepcopy(saved)),
        lambda: setattr(env.np_random.bit_generator, "state", saved.bit_generator.state),
    ]:
        restore()
        runs.append(np.ravel([env.reset()[0], *play(env)]).tolist())
    assert runs[0] == runs[1] == runs[2] and len(set(runs[0])) == 5


@pytest.mark.parametrize("backend", BACKENDS)
def test_copies_with_other_generators_have_other_futures(backend):
    env, futures = to_gymnasium(drift(backend)), []
    env.reset(seed=0)
    for seed in 1, 1, 2:
        twin = copy.deepcopy(env)
        twin.np_random = np.random.default_rng(seed)
        futures.append(twin.step(0)[0])
    assert futures[0] == futures[1] != futures[2]


def test_a_host_env_shares_its_generator_with_a_wrapper_as_the_original_does():
    class Noisy(gym.ObservationWrapper):
        def observation(self, observation):
            return observation + self.np_random.random()

    ours, original = Noisy(to_gymnasium(drift("host"))), Noisy(Drift())
    assert_same(ours.reset(seed=3), original.reset(seed=3))
    assert_same(play(ours), play(original))


class Scales(gym.Env):
    action_space = observation_space = gym.spaces.Dict({s: gym.spaces.Discrete(9) for s in Side})

    def reset(self, *, seed=None, options=None):
        return {Side.LEFT: 0, Side.RIGHT: 0}, {}

    def step(self, action):
        return {Side.RIGHT: action[Side.LEFT], Side.LEFT: 1}, 0.0, True, False, {}


@pytest.mark.parametrize("backend", ["jax", "host"])
def test_keys_that_cannot_be_sorted(backend):
    inner = gymjax.wrap(Scales(), backend=backend)
    env, envs = to_gymnasium(inner), to_gymnasium_vector(inner, 2, autoreset_mode="same_step")
    env.reset(), envs.reset()
    assert env.step({Side.RIGHT: 2, Side.LEFT: 3})[0] == {Side.LEFT: 1, Side.RIGHT: 3}
    final = envs.step({Side.RIGHT: [2, 2], Side.LEFT: [3, 4]})[4]["final_obs"]
    assert final[1] == {Side.LEFT: 1, Side.RIGHT: 4}


def test_an_adapter_does_not_keep_a_dropped_env_alive():
    inner = gymjax.wrap(Shop(), backend="jax")
    env, reference = to_gymnasium(inner), weakref.ref(inner)
    env.reset(), env.step(0)
    del env, inner
    gc.collect()
    assert reference() is None
