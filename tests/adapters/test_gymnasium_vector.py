import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers import vector

from gymjax.adapters import to_gymnasium_vector
from gymjax.wrappers import AutoReset, NormalizeObservation, RecordEpisodeStatistics, TimeLimit
from tests.adapters.envs import (
    BACKENDS,
    Drift,
    NativeDrift,
    assert_same,
    climb,
    drift,
    dtypes,
    ladder,
    python_ladder,
)
from tests.core.small_envs import GymTrack, Track, compilations, track_actions

LANES = 4


def sync(make, mode=AutoresetMode.NEXT_STEP):
    def with_own_metadata():
        # Before Gymnasium 1.4, SyncVectorEnv writes its mode into that of the env's class.
        env = make()
        env.metadata = dict(env.metadata)
        return env

    return SyncVectorEnv([with_own_metadata] * LANES, autoreset_mode=mode)


def both(ours, reference, method, *arguments, **keywords):
    """Ours goes first, since SyncVectorEnv removes `reset_mask` from the options."""
    found = getattr(ours, method)(*arguments, **keywords)
    expected = getattr(reference, method)(*arguments, **keywords)
    assert_same(found, expected)
    assert dtypes(found[:-1]) == dtypes(expected[:-1])
    return found


@pytest.mark.slow
@pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.name)
@pytest.mark.parametrize("backend", BACKENDS)
def test_each_mode_equals_sync_vector_env(backend, mode):
    ours = to_gymnasium_vector(ladder(backend), LANES, autoreset_mode=mode)
    reference = sync(lambda: python_ladder(backend), mode)
    assert isinstance(ours, VectorEnv) and ours.metadata["autoreset_mode"] is mode
    assert ours.observation_space == reference.observation_space
    assert ours.action_space == reference.action_space
    both(ours, reference, "reset", seed=0)
    endings = set()
    for time, ups in enumerate(np.random.default_rng(0).integers(3, size=(24, LANES))):
        _, _, terminated, truncated, _ = both(ours, reference, "step", climb(ups))
        endings |= set(zip(terminated, truncated, strict=True))
        done = terminated | truncated
        # In next-step mode, a lane that is reset by hand must not be reset again.
        if done.any() and (mode is AutoresetMode.DISABLED or time % 5 == 0):
            both(ours, reference, "reset", options={"reset_mask": done})
    assert len(endings) == 4


@pytest.mark.parametrize("backend", ["jax", "host"])
def test_options_reach_only_the_lanes_of_the_mask(backend):
    ours = to_gymnasium_vector(ladder(backend), LANES)
    reference = sync(lambda: python_ladder(backend))
    both(ours, reference, "reset", options={"rung": 3})
    both(ours, reference, "step", climb([0, 0, 1, 1]))
    mask = np.array([True, False, True, False])
    obs, _ = both(ours, reference, "reset", options={"reset_mask": mask, "rung": 3})
    assert obs["rung"].tolist() == [3, 3, 3, 4]
    both(ours, reference, "step", climb([0, 0, 1, 1]))


def test_a_host_env_has_the_random_numbers_of_sync_vector_env():
    ours = to_gymnasium_vector(drift("host"), LANES)
    reference = sync(Drift)
    mask = np.array([True, False, False, True])
    for reset in [
        {"seed": 7},
        {},
        {"options": {"reset_mask": mask}},
        {"seed": [4, 3, 2, 1], "options": {"reset_mask": ~mask}},
        {"seed": [None, 3, None, 1]},
        {"options": {"level": 1}},
    ]:
        both(ours, reference, "reset", **reset)
        for _ in range(12):
            both(ours, reference, "step", np.ones(LANES, int))


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_lane_depends_on_its_seed_alone_and_never_repeats_a_start(backend):
    def starts(seed):
        env = to_gymnasium_vector(drift(backend), LANES)
        found = [env.reset(seed=seed)[0], env.reset()[0]]
        steps = [env.step(np.zeros(LANES, int))[0] for _ in range(600)]
        return np.array(found + steps[2::3])[..., 0]

    # The seeds of these lanes lie on both sides of 2**32.
    many = starts(2**32 - 2)
    assert np.array_equal(many[:, 3], starts([2**32 + 1, 0, 0, None])[:, 0])
    assert len(np.unique(many)) == many.size
    assert np.abs(np.sort(many, None) - np.linspace(0, 1, many.size)).max() < 0.07


def test_a_lane_does_not_depend_on_the_batch_size():
    alone, many = (to_gymnasium_vector(NativeDrift(), count) for count in (1, LANES))
    assert alone.reset(seed=3)[0][0] == many.reset(seed=0)[0][3]
    assert alone.step([0])[0][0] == many.step([0] * LANES)[0][3]


def test_a_lane_without_a_seed_goes_on():
    env = to_gymnasium_vector(NativeDrift(), LANES)
    before, after = env.reset(seed=1)[0], env.reset(seed=[1, None, 3, 4])[0]
    assert before[0] == after[0] and before[1] != after[1]


@pytest.mark.parametrize(
    "wrap",
    [
        vector.NormalizeObservation,
        vector.NormalizeReward,
        vector.DictInfoToList,
        lambda env: vector.ClipAction(vector.RescaleAction(env, np.float32(0), np.float32(3))),
    ],
    ids=["NormalizeObservation", "NormalizeReward", "DictInfoToList", "actions"],
)
def test_gymnasium_s_vector_wrappers_give_the_same(wrap):
    ours, reference = wrap(to_gymnasium_vector(Track(), LANES)), wrap(sync(GymTrack))
    both(ours, reference, "reset", seed=0)
    for actions in track_actions():
        both(ours, reference, "step", actions)


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_a_three_step_episode_has_length_three(mode):
    env = to_gymnasium_vector(AutoReset(RecordEpisodeStatistics(ladder("native")), mode), LANES)
    assert env.autoreset_mode.name == mode.upper()
    if mode == "next_step":  # Gymnasium's own wrapper miscounts in same-step mode before 1.4.
        env = vector.RecordEpisodeStatistics(env, stats_key="theirs")
    env.reset()
    infos = [env.step(climb([1] * LANES))[4] for _ in range(12)]
    reports = [info[key] for info in infos for key in ("episode", "theirs") if key in info]
    assert len(reports) == {"next_step": 6, "same_step": 4}[mode]
    assert all((report["l"] == 3).all() and (report["r"] == 3).all() for report in reports)


def test_a_seeded_reset_of_some_lanes_keeps_statistics_shared():
    env = to_gymnasium_vector(NormalizeObservation(TimeLimit(Track(), 3)), 2)
    env.reset(seed=0)
    env.step(np.float32([[1], [0]]))
    env.reset(seed=0, options={"reset_mask": np.array([True, False])})
    obs = env.step(np.float32([[0], [0]]))[0]
    assert obs[0, 0] == obs[1, 0] != 0
    assert env.step(np.float32([[0], [0]]))[3].tolist() == [False, True]


def test_make_vec_reaches_it(monkeypatch):
    monkeypatch.setattr(gym.envs.registration, "registry", {})
    gym.register(
        "FastTrack-v0",
        vector_entry_point="gymjax.adapters:to_gymnasium_vector",
        kwargs={"env": Track()},
        max_episode_steps=1,
    )
    env = gym.make_vec("FastTrack-v0", 3, autoreset_mode="SameStep")
    env.reset()
    *_, terminated, truncated, info = env.step(np.zeros((3, 1)))
    assert truncated.all() and not terminated.any() and info["_final_obs"].all()


@pytest.mark.parametrize("backend", ["jax", "host"])
def test_a_failure_names_its_lane_and_a_full_reset_recovers(backend):
    env = to_gymnasium_vector(ladder(backend), LANES)
    env.reset()
    with pytest.raises(IndexError, match=r"(?s)no such rung.*lane 2"):
        env.step(climb([0, 0, 3, 0]))
    with pytest.raises(IndexError, match="lane 2"):
        env.reset(options={"reset_mask": np.arange(LANES) == 2})
    env.reset()
    assert env.step(climb([1] * LANES))[1].tolist() == [0.5] * LANES


@pytest.mark.parametrize("x64", [False, True])
def test_nothing_compiles_twice_and_results_are_the_caller_s_own(x64):
    with jax.enable_x64(x64):
        env = to_gymnasium_vector(Track(), LANES, autoreset_mode="same_step")
        env.reset()
        first = env.step(track_actions()[0])
        kept = jax.tree.map(np.copy, first)
        with compilations() as compiled:
            for actions in track_actions():
                obs, reward, terminated, truncated, info = env.step(actions)
                for array in (obs, reward, terminated, truncated, info["time"], info["_time"]):
                    array[...] = 0
    assert not compiled
    assert_same(first, kept)


def test_every_lane_is_rendered():
    env = to_gymnasium_vector(NativeDrift(), LANES, render_mode="rgb_array")
    obs, _ = env.reset(seed=0)
    assert [frame[0, 0, 0] for frame in env.render()] == [int(100 * x) for x in obs[:, 0]]


def test_bad_calls_say_what_was_expected():
    env = to_gymnasium_vector(Track(), 2, autoreset_mode="disabled")
    with pytest.raises(gym.error.ResetNeeded, match="before a reset with a reset_mask"):
        env.reset(options={"reset_mask": np.array([True, False])})
    env.reset()
    env.step([[0], [3]])
    with pytest.raises(gym.error.ResetNeeded, match=r"lanes \[1\] have ended"):
        env.step([[0], [0]])
    with pytest.raises(ValueError, match=r"reset_mask to be booleans of shape \(2,\)"):
        env.reset(options={"reset_mask": np.array([0, 1])})
    with pytest.raises(ValueError, match="a seed for each of 2 envs"):
        env.reset(seed=[1])
    env.reset()
    with pytest.raises(ValueError, match=r"shape \(2, 1\) for 2 envs"):
        env.step([0, 0])
    with pytest.raises(ValueError, match="'same_step' or 'disabled'"):
        to_gymnasium_vector(Track(), 2, autoreset_mode="never")
    with pytest.raises(ValueError, match="num_envs to be at least 1"):
        to_gymnasium_vector(Track(), 0)
