import pickle

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces

from gymjax import wrappers
from gymjax._rollout.program import trace_program
from gymjax.wrappers import AutoReset
from tests.core.small_envs import KEY, GymTrack, Track, Walk, run, track_actions
from tests.wrappers.references import MODES, assert_same_infos, assert_same_run, sync_env

# Each takes the module of wrappers, which is Gymnasium's or ours.
STACKS = {
    "clip": lambda w, env: w.ClipAction(
        w.RescaleAction(w.TimeLimit(env, 3), np.float32([0]), np.float32([1.5]))
    ),
    "frames": lambda w, env: w.FrameStackObservation(w.TimeLimit(env, 4), 3),
    "padded frames": lambda w, env: w.FlattenObservation(
        w.FrameStackObservation(
            w.FrameStackObservation(env, 3, padding_type=np.float32([8, 9])), 2, padding_type="zero"
        )
    ),
}


def program_of(env):
    return trace_program(lambda key, action: env.step(env.reset(key)[0], action), KEY, np.ones(1))[
        0
    ]


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", STACKS)
def test_a_stack_equals_gymnasiums_on_either_side_of_autoreset(name, mode):
    stack, actions = STACKS[name], track_actions()
    inside = AutoReset(stack(wrappers, Track()), mode)
    outside = stack(wrappers, AutoReset(Track(), mode))
    reference = sync_env(mode, 4, lambda env: stack(gym.wrappers, env))
    _, timesteps = run(outside, actions)
    assert_same_infos(timesteps.info, assert_same_run(timesteps, reference, actions))
    assert program_of(inside) == program_of(outside)
    for env in inside, outside:
        assert env.observation_space == reference.single_observation_space
        assert env.action_space == reference.single_action_space
        assert pickle.loads(pickle.dumps(env)) == env


@pytest.mark.parametrize("mode", MODES)
def test_episode_statistics_equal_gymnasiums(mode):
    actions = track_actions()
    _, timesteps = run(wrappers.RecordEpisodeStatistics(AutoReset(Track(), mode)), actions)
    reference = sync_env(mode, 4, gym.wrappers.RecordEpisodeStatistics)
    for time, info in enumerate(assert_same_run(timesteps, reference, actions)):
        expected = info.get("final_info", info)
        np.testing.assert_array_equal(timesteps.info["_episode"][time], expected.get("_episode", 0))
        for name, found in timesteps.info["episode"].items():
            np.testing.assert_array_equal(found[time], expected.get("episode", {}).get(name, 0))


@pytest.mark.parametrize(("mode", "episodes"), [("same_step", 4), ("next_step", 3)])
def test_a_three_step_env_always_reports_length_three(mode, episodes):
    env = AutoReset(wrappers.RecordEpisodeStatistics(Walk(), stats_key="totals"), mode)
    info = run(env, np.zeros((12, 1)))[1].info
    for place in info, info.get("final_info", info):
        assert place["totals"]["l"][place["_totals"]].tolist() == [3] * episodes
        assert place["totals"]["r"][place["_totals"]][:, 0].tolist() == [3] * episodes


def test_nested_observations_stack_and_flatten_as_in_gymnasium():
    actions, stacked = np.zeros((2, 1)), wrappers.FrameStackObservation(Walk(), 2)
    plain = run(Walk(), actions)[1].obs
    flat = run(wrappers.FlattenObservation(stacked), actions)[1].obs
    for time, frames in enumerate([[0, 0], [0, 1], [1, 2]]):
        obs = jax.tree.map(lambda x, frames=frames: x[frames, 0], plain)
        np.testing.assert_array_equal(flat[time, 0], spaces.flatten(stacked.observation_space, obs))


class Echo(Track):
    def __init__(self, action_space=Track.action_space, observation_space=Track.observation_space):
        self.action_space, self.observation_space = action_space, observation_space

    def transition(self, key, state, action, params):
        state, timestep = super().transition(key, state, action, params)
        return state, timestep.replace(info={"action": action})


def received(env, action):
    return jax.jit(lambda: env.step(env.reset(KEY)[0], action)[1].info["action"])().tolist()


def test_rescaling_shifts_components_with_an_infinite_bound():
    low, high = np.float32([-2, 1, -np.inf, -np.inf]), np.float32([2, np.inf, 3, np.inf])
    bounds = np.float32([0, 5, -np.inf, -np.inf]), np.float32([1, np.inf, -1, np.inf])
    original, action = GymTrack(), np.float32([0.25, 7, -4, 6])
    original.action_space = spaces.Box(low, high)
    expected = gym.wrappers.RescaleAction(original, *bounds).action(action).tolist()
    assert (
        received(wrappers.RescaleAction(Echo(original.action_space), *bounds), action) == expected
    )


@pytest.mark.parametrize(
    ("box", "action", "expected"),
    [
        (spaces.Box(2, 9, (2,), np.uint8), [0, 300], [2, 9]),
        (spaces.Box(-3, np.inf, (2,), np.int64), [-5, 2**31 - 1], [-3, 2**31 - 1]),
        (spaces.Box(-1e300, 1, (2,), np.float64), [-8.0, 8.0], [-8, 1]),
    ],
)
def test_clipping_survives_bounds_beyond_the_dtype(box, action, expected):
    assert received(wrappers.ClipAction(Echo(box)), action) == expected


TEXT = Echo(observation_space=spaces.Tuple([spaces.Sequence(spaces.Discrete(2))]))
TWICE = wrappers.RecordEpisodeStatistics(wrappers.RecordEpisodeStatistics(Track()))


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda: wrappers.TimeLimit(Track(), 0), ValueError, "at least 1"),
        (lambda: wrappers.TimeLimit(Track(), 2.5), TypeError, "max_episode_steps"),
        (lambda: wrappers.TimeLimit(Track(), 2**31), ValueError, "below"),
        (lambda: wrappers.ClipAction(Echo(spaces.Discrete(2))), TypeError, "Box"),
        (lambda: wrappers.RescaleAction(Track(), 1, 1), ValueError, "below max_action"),
        (lambda: wrappers.RescaleAction(Track(), [0, 0], 1), ValueError, r"shape \(1,\)"),
        (lambda: wrappers.RescaleAction(Track(), 0, np.inf), ValueError, "infinite"),
        (lambda: wrappers.FlattenObservation(TEXT), TypeError, "cannot be flattened"),
        (lambda: wrappers.FrameStackObservation(TEXT, 2), TypeError, "no fixed shape"),
        (lambda: wrappers.FrameStackObservation(Track(), 0), ValueError, "stack_size"),
        (lambda: wrappers.FrameStackObservation(Track(), 2, padding_type="0"), ValueError, "zero"),
        (lambda: wrappers.NormalizeObservation(Walk()), TypeError, "FlattenObservation first"),
        (lambda: wrappers.NormalizeObservation(Track(), 0), ValueError, "epsilon"),
        (lambda: wrappers.NormalizeReward(Track(), 1.5), ValueError, "gamma"),
        (lambda: wrappers.NormalizeReward(Track(), statistics={}), ValueError, "keys"),
        (lambda: jax.eval_shape(TWICE.reset, KEY), ValueError, "another stats_key"),
    ],
)
def test_bad_arguments_are_explained(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse()
