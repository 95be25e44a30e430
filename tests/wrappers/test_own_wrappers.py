"""Wrappers that a user derives from `gymjax.wrappers.Wrapper`."""

import functools
import pickle

import chex
import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gymjax
from gymjax import rollout
from gymjax.wrappers import (
    AutoReset,
    NormalizeObservation,
    RecordEpisodeStatistics,
    TimeLimit,
    Wrapper,
)
from tests.core.small_envs import KEY, Fragile, GymTrack, Track, Walk, run, track_actions, uniform
from tests.wrappers.references import assert_same_infos, assert_same_run, sync_env


class Hooked(Wrapper):
    """Delays actions, and ends an episode once it has pushed for 1.5 in all."""

    def observation(self, obs):
        return obs * 2

    def action(self, action):
        return action / 2

    def reward(self, reward):
        return reward + 1

    def initial_memory(self):
        return {"pending": jnp.zeros(1), "effort": 0}

    def on_reset(self, key, memory, timestep):
        return self.initial_memory(), timestep

    def on_action(self, key, memory, action):
        return memory | {"pending": action}, memory["pending"]

    def on_step(self, key, memory, action, timestep):
        effort = memory["effort"] + action[0]
        ended = timestep.terminated | (effort >= 1.5)
        info = timestep.info | {"effort": effort}
        return memory | {"effort": effort}, timestep.replace(terminated=ended, info=info)


class GymHooked(gym.Wrapper):
    def reset(self, **kwargs):
        self.pending, self.effort = np.zeros(1, np.float32), np.float32(0)
        obs, info = self.env.reset(**kwargs)
        return obs * 2, info

    def step(self, action):
        passed, self.pending, self.effort = self.pending, action, self.effort + action[0]
        obs, reward, terminated, truncated, info = self.env.step(passed / 2)
        ended = terminated or bool(self.effort >= 1.5)
        return obs * 2, reward + 1, ended, truncated, info | {"effort": self.effort}


class Written(Wrapper):
    """Calls the wrapped env in its own way."""

    def reset(self, key, params=None, **kwargs):
        state, first = super().reset(key, params, **kwargs)
        return state, first.replace(obs=-first.obs)

    def step(self, state, action, params=None):
        state, timestep = self.env.step(state, action, params)
        ended = timestep.terminated | (timestep.obs[0] < 0)
        return state, gymjax.TimeStep(-timestep.obs, 1, ended, timestep.truncated, {"own": 1})


class GymWritten(gym.Wrapper):
    def reset(self, **kwargs):
        obs, info = self.env.reset(**kwargs)
        return -obs, info

    def step(self, action):
        obs, _, terminated, truncated, _ = self.env.step(action)
        return -obs, 1.0, terminated or bool(obs[0] < 0), truncated, {"own": 1}


@functools.cache
def track(backend):
    return Track() if backend == "native" else gymjax.wrap(GymTrack(), backend=backend)


slow = functools.partial(pytest.param, marks=pytest.mark.longest)
both_kinds = pytest.mark.parametrize(
    ("ours", "theirs"), [(Hooked, GymHooked), (Written, GymWritten)], ids=["hooks", "written"]
)


@both_kinds
@pytest.mark.parametrize(
    ("backend", "mode"),
    [
        ("host", "same_step"),
        slow("host", "next_step"),
        slow("jax", "same_step"),
        slow("native", "next_step"),
    ],
)
def test_equals_the_same_wrapper_in_gymnasium(ours, theirs, backend, mode):
    env, actions = ours(AutoReset(track(backend), mode)), track_actions(20)
    state, timesteps = run(env, actions)
    env.raise_if_failed(state)
    infos = assert_same_run(timesteps, sync_env(mode, 4, theirs), actions)
    if ours is Hooked:
        assert_same_infos(timesteps.info, infos)


class Rewarding(Wrapper):
    def reward(self, reward):
        return 1.0


@pytest.mark.parametrize("wrapper", [Rewarding, Written])
@pytest.mark.longest
def test_a_failure_is_not_hidden(wrapper):
    env = wrapper(Fragile())
    steps = jax.jit(lambda: rollout(env, lambda key, obs: jnp.full(1, 9.0), KEY, 3))()
    assert np.isnan(steps.reward).all()
    with pytest.raises(ZeroDivisionError, match="pushed too hard"):
        env.raise_if_failed(steps.end.state)


class Noisy(Wrapper):
    def on_reset(self, key, memory, timestep):
        return memory, timestep.replace(obs=jnp.append(timestep.obs[1:], uniform(key)))

    def on_step(self, key, memory, action, timestep):
        return self.on_reset(key, memory, timestep)


@pytest.mark.longest
def test_hooks_never_get_a_key_twice_on_the_host():
    steps = rollout(Noisy(Noisy(track("host"))), None, KEY, 12, 2)
    draws = np.concatenate([*steps.next_obs, steps.obs[0], steps.obs[1:][steps.done[:-1]]])
    assert len(np.unique(draws)) == draws.size


@pytest.mark.longest
def test_a_reset_with_a_key_does_not_depend_on_the_past():
    env = Noisy(Track())
    state, first = jax.jit(env.reset)(KEY)
    assert (jax.jit(env.reset)(KEY, state=state)[1].obs == first.obs).all()


@pytest.mark.longest
def test_a_written_reset_keeps_the_meaning_of_a_seed():
    inner = gymjax.make("MountainCar-v0", backend="host")
    _, first = TimeLimit(Written(inner), 5).reset(jax.random.key(7))
    np.testing.assert_array_equal(-first.obs, gym.make("MountainCar-v0").reset(seed=7)[0])


@pytest.mark.longest
def test_episode_statistics_inside_a_wrapper_that_ends_episodes_stay_in_info():
    class Ending(Wrapper):
        def on_step(self, key, memory, action, timestep):
            return memory, timestep

    env = AutoReset(Ending(RecordEpisodeStatistics(Walk())))
    info = run(env, np.zeros((3, 1)))[1].info
    assert info["episode"]["l"][:, 0].tolist() == [0, 0, 0, 3]


@pytest.mark.longest
def test_params_exports_and_pickles_pass_through():
    class Scalarised(Wrapper):
        def reward(self, reward):
            return reward[1]

    env = Scalarised(Walk())
    fast = env.params.replace(speed=100.0)
    state, first = env.reset(KEY, fast)
    assert (first.reward.shape, first.reward) == ((), 0)
    assert 100 < env.step(state, 1.0, fast)[1].reward < 102

    env = pickle.loads(pickle.dumps(Hooked(Track())))
    assert env == Hooked(Track())
    state, _ = jax.jit(lambda: env.step(env.reset(KEY)[0], [1.25]))()
    exported = env.export_state(state)
    assert exported["gymjax:Hooked.memory['effort']"] == 1.25
    chex.assert_trees_all_equal(env.import_state(exported), state)


@pytest.mark.longest
def test_state_from_starts_a_memory_afresh_or_says_that_it_cannot():
    class Remembering(Wrapper):
        def on_reset(self, key, memory, timestep):
            return timestep.obs, timestep

    class Live(Track):
        def state_from(self, gym_env, key, params=None, *, options=None):
            return self.reset(key)[0]

    env = Hooked(Live())
    assert env.export_state(env.state_from(None, KEY))["gymjax:Hooked.memory['effort']"] == 0
    with pytest.raises(NotImplementedError, match="memory of Remembering"):
        Remembering(Live()).state_from(None, KEY)


@pytest.mark.parametrize(
    ("base", "name"),
    [
        (Wrapper, "transition"),
        (Wrapper, "params"),
        (TimeLimit, "reward"),
        (AutoReset, "step"),
        (AutoReset, "action"),
    ],
)
def test_a_method_that_would_be_skipped_is_refused(base, name):
    with pytest.raises(TypeError, match=f"defines {name}, which .* never uses"):
        type("Own", (base,), {name: lambda *args: None})


@pytest.mark.longest
def test_misuse_is_explained():
    class Pairing(Wrapper):
        def reset(self, key, params=None):
            state, first = self.env.reset(key)
            return (state, 0), first

    class Forgetful(Wrapper):
        def reset(self, key, params=None):
            return self.env.reset(key)

    class Stepping(Track):
        def step(self, state, action, params=None):
            return super().step(state, -action, params)

    def trace(env):
        return jax.eval_shape(lambda: rollout(env, None, KEY, 1))

    with pytest.raises(TypeError, match="use the memory"):
        trace(Pairing(Track()))
    for inner in (Track(), track("host"), NormalizeObservation(Track())):
        with pytest.raises(TypeError, match="must take `state`"):
            trace(Forgetful(inner))
    with pytest.raises(TypeError, match="overrides step, which rollout would not call"):
        trace(Stepping())
