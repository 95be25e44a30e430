"""Faults that are common around automatic resets, ruled out for compiled and host envs.

The tests under `tests/wrappers` do so for native envs.
"""

import functools
import re
from pathlib import Path

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces

import gymjax
from gymjax import wrappers
from tests.core.small_envs import KEY, keys, run

BACKENDS = ["jax", "host"]
LANES = 32
# Lane 0 always runs into the time limit, and lane 1 terminates at once.
ACTIONS = np.random.default_rng(0).binomial(1, 0.2, (24, LANES))
ACTIONS[:, :2] = 0, 1


class Drift(gym.Env):
    """Starts anywhere in [0, 1), counts its steps, and terminates on action 1."""

    observation_space = spaces.Dict(
        start=spaces.Box(0, 1, ()), clock=spaces.Tuple([spaces.Discrete(9)])
    )
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.start, self.time = np.array(self.np_random.random(), np.float32), 0
        return {"start": self.start, "clock": (self.time,)}, {}

    def step(self, action):
        self.time += 1
        return {"start": self.start, "clock": (self.time,)}, 1.0, bool(action), False, {}


@functools.cache
def drift(backend):
    return gymjax.wrap(Drift(), backend=backend)


@functools.cache
def played(backend, mode):
    """The env, its last states, and the timesteps of a reset and of `ACTIONS`."""
    env = wrappers.FrameStackObservation(wrappers.TimeLimit(drift(backend), 3), 2)
    env = wrappers.NormalizeReward(wrappers.RecordEpisodeStatistics(env), shared=True)
    env = wrappers.AutoReset(env, mode)
    return env, *run(env, ACTIONS)


@pytest.fixture(params=[(b, m) for b in BACKENDS for m in ("same_step", "next_step")], ids="-".join)
def episodes(request):
    """All timesteps, the observations that steps ended in, and where episodes began."""
    steps = played(*request.param)[2]
    if request.param[1] == "same_step":
        began = steps.done | (np.arange(len(steps.done)) == 0)[:, None]
        return steps, steps.info["final_obs"], began
    return steps, steps.obs, np.concatenate([np.ones((1, LANES), bool), steps.done[:-1]])


def test_a_time_out_is_not_a_termination(episodes):
    steps, reached, _ = episodes
    time = reached["clock"][0][..., -1]
    np.testing.assert_array_equal(steps.truncated, time == 3)
    np.testing.assert_array_equal(steps.terminated[1:], (ACTIONS == 1) & (time[1:] > 0))


def test_the_last_observation_of_an_episode_is_kept(episodes):
    steps, reached, _ = episodes
    ended = steps.done[1:]
    np.testing.assert_array_equal(reached["start"][1:][ended], steps.obs["start"][:-1][ended])
    earlier = steps.obs["clock"][0][:-1, :, -1][ended]
    np.testing.assert_array_equal(reached["clock"][0][1:][ended], np.c_[earlier, earlier + 1])


def test_starts_differ_and_follow_the_reset_distribution(episodes):
    steps, _, began = episodes
    starts = np.sort(steps.obs["start"][began][:, -1])
    assert len(np.unique(starts)) == len(starts) > 200
    # The Kolmogorov-Smirnov distance, at its 0.1% level.
    assert np.abs(starts - np.linspace(0, 1, len(starts))).max() < 1.95 / len(starts) ** 0.5


def test_wrappers_start_each_episode_afresh(episodes):
    steps, _, began = episodes
    frames = steps.obs["start"][began]
    np.testing.assert_array_equal(frames[:, 0], frames[:, 1])
    assert not steps.obs["clock"][0][began].any()


def test_episode_statistics_are_not_off_by_one(episodes):
    steps, *_ = episodes
    for lane, length in enumerate([3, 1]):
        for total in steps.info["episode"].values():
            assert set(total[steps.done[:, lane], lane]) == {length}


def test_a_host_lane_equals_its_solo_run():
    env, _, steps = played("host", "same_step")
    _, solo = run(env, ACTIONS[:, 5:6], keys(LANES)[5:6])
    np.testing.assert_equal(solo.obs, jax.tree.map(lambda x: x[:, 5:6], steps.obs))


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
def test_nested_observations_and_saved_statistics_in_a_rollout_of_another_size(backend):
    normalizer, states = played(backend, "same_step")[0].env, played(backend, "same_step")[1]
    saved = normalizer.statistics(states)
    assert jax.tree.map(np.shape, saved) == {"mean": (), "var": (), "count": ()}
    env = wrappers.FlattenObservation(drift(backend))
    env = wrappers.NormalizeReward(env, statistics=saved, update_running_mean=False)
    trajectory = gymjax.rollout(env, None, KEY, 4, 2)
    np.testing.assert_allclose(trajectory.reward, saved["var"] ** -0.5, rtol=1e-5)
    first = spaces.unflatten(Drift.observation_space, np.asarray(trajectory.obs[0, 0]))
    assert first["clock"] == (0,) and 0 < first["start"] < 1


def test_only_public_modules_of_jax_are_named():
    private = re.compile(r"\bjax(lib)?(\.\w+)*\._[a-z]|from jax[\w.]* import _[a-z]|\bjaxlib\.")
    assert private.search("from jax._src import core")
    files = Path(gymjax.__file__).parent.rglob("*.py")
    assert [file.name for file in files if private.search(file.read_text("utf-8"))] == []


class Hum(gym.Env):
    """Every episode is one step with a random reward."""

    observation_space = action_space = spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.np_random.random(), True, False, {}


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_noise_of_steps_differs_between_episodes_under_each_adapter(backend):
    env, rewards = gymjax.wrap(Hum(), backend=backend), []
    single = gymjax.adapters.to_gymnasium(env)
    vector = gymjax.adapters.to_gymnasium_vector(env, 2, autoreset_mode="same_step")
    vector.reset(seed=10)
    for episode in range(4):
        single.reset(seed=None if episode else 0)
        rewards += [single.step(0)[1], *vector.step(np.zeros(2, int))[1]]
    assert len(set(rewards)) == 12


@pytest.mark.parametrize("backend", BACKENDS)
def test_wrap_and_explain_leave_the_world_as_it_was(backend, tmp_path):
    seen, note = [], tmp_path / "note.txt"

    class Nosy(Hum):
        def __init__(self):
            self.scale = 2.0
            note.write_text("made")

        def step(self, action):
            seen.append(action)
            return 0, self.scale, True, False, {}

    original = Nosy()
    note.write_text("mine")
    assert "Nosy" in gymjax.wrap(original, backend=backend).explain()
    assert (seen, note.read_text(), vars(original)) == ([], "mine", {"scale": 2.0})
