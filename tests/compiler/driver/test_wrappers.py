"""Gymnasium's own wrappers, compiled from their source."""

import functools

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium import wrappers as w

import gymjax
from tests.compiler.env_support import KEY, Scalar, compiled, play
from tests.compiler.harness import assert_matches_python


class Slider(gym.Env):
    """Short episodes that end in both ways."""

    observation_space = spaces.Box(-4, 4, (4,), np.float32)
    action_space = spaces.Box(-1, 1, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.time = self.np_random.uniform(-1, 1, 2), 0
        return self.observe(np.zeros(2)), {}

    def step(self, action):
        self.position = np.clip(self.position + action, -4, 4)
        self.time += 1
        reward = float(self.position.sum())
        return self.observe(action), reward, bool(self.position[0] > 1.5), self.time >= 7, {}

    def observe(self, action):
        return np.concatenate([self.position, np.clip(action, -4, 4)]).astype(np.float32)


class Nested(gym.Env):
    observation_space = spaces.Dict(
        level=spaces.Box(0, 1, (2,), np.float32),
        cell=spaces.Discrete(4, start=1),
        pair=spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]),
    )
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.total = 0
        return self.observe(), {}

    def step(self, action):
        self.total += int(action)
        return self.observe(), self.total, self.total > 5, False, {}

    def observe(self):
        n = self.total
        pair = np.array([n % 2, n % 3]), np.array([n > 1, n > 3], np.int8)
        level = self.np_random.uniform(size=2).astype(np.float32)
        return {"level": level, "cell": n % 4 + 1, "pair": pair}


def stack(env, *wrappers):
    for wrapper, *args in wrappers:
        env = wrapper(env, *args)
    return env


def with_options(wrapper, **options):
    return functools.partial(wrapper, **options)


def newer(name):
    """A wrapper that the oldest supported Gymnasium lacks."""
    return getattr(w, name, None) or (lambda *_: pytest.skip(f"This Gymnasium has no {name}."))


HALVED = spaces.Box(-2, 2, (4,), np.float32)
STACKS = {
    "transforms": (
        Slider,
        (w.TransformAction, lambda action: action[::-1] * 0.5, None),
        (w.TransformObservation, lambda obs: obs / 2, HALVED),
        (w.TransformReward, lambda reward: 2 * reward + 1),
        (w.ClipReward, -1.0, 2.0),
    ),
    "clip and rescale": (
        Slider,
        (w.RescaleAction, np.float32(0), np.float32(5)),
        (w.ClipAction,),
        (w.RescaleObservation, np.float32(-10), np.float32(30)),
        (w.ReshapeObservation, (2, 2)),
        (w.DtypeObservation, np.int32),
    ),
    "filter and flatten": (
        Nested,
        (w.FilterObservation, ["pair", "cell"]),
        (w.FlattenObservation,),
    ),
    "frames": (Slider, (w.FrameStackObservation, 3), (w.FlattenObservation,)),
    "nested frames": (Nested, (with_options(w.FrameStackObservation, padding_type="zero"), 2)),
    "normalisation": (Slider, (w.NormalizeObservation,), (w.NormalizeReward,)),
    "time": (Slider, (w.TimeLimit, 5), (w.TimeAwareObservation,)),
    "nested time": (
        Nested,
        (w.TimeLimit, 5),
        (with_options(w.TimeAwareObservation, flatten=False, normalize_time=True),),
    ),
    "delay": (Slider, (w.DelayObservation, 2)),
    "nested delay": (Nested, (w.DelayObservation, 1)),
    "sticky": (Slider, (w.StickyAction, 0.4, (1, 3))),
    "skip": (Slider, (w.MaxAndSkipObservation, 3), (w.RecordEpisodeStatistics,)),
    "repeat": (Slider, (newer("RepeatAction"), 2)),
    "autoreset": (Nested, (w.RecordEpisodeStatistics,), (w.Autoreset,)),
    "discretise": (Slider, (newer("DiscretizeAction"), 3), (newer("DiscretizeObservation"), 3)),
    "as for training": (
        Slider,
        (w.RecordEpisodeStatistics,),
        (w.ClipAction,),
        (w.NormalizeObservation,),
        (w.TransformObservation, lambda obs: np.clip(obs, -2, 2), HALVED),
        (w.NormalizeReward,),
        (w.FrameStackObservation, 2),
    ),
}


QUICK = ("transforms", "frames", "nested time")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name in QUICK else pytest.mark.longest) for name in STACKS],
)
def test_a_stack_of_wrappers_agrees_with_the_original(name):
    base, *wrappers = STACKS[name]
    report = gymjax.check(compiled(stack(base(), *wrappers)), num_steps=24, num_envs=2)
    assert report.ok, report


class Counter(Scalar):
    def move(self, action):
        self.x += action
        return self.x


def test_statistics_survive_automatic_resets():
    def build():
        return stack(Counter(), (w.TimeLimit, 3), (w.NormalizeObservation,), (w.NormalizeReward,))

    actions = [1, 2, 0, 2, 2, 1, 0, 1, 2]
    _, steps = play(gymjax.wrappers.AutoReset(compiled(build())), actions)
    original = build()
    original.reset()
    for i, action in enumerate(actions):
        obs, reward, _, truncated, _ = original.step(action)
        obs = original.reset()[0] if truncated else obs
        np.testing.assert_allclose(steps.obs[i], obs, rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(steps.reward[i], reward, rtol=1e-4)


@pytest.mark.parametrize("mode", ["same_step", "next_step"])
def test_episode_statistics_start_afresh_and_leave_out_the_clock(mode):
    env = compiled(stack(Counter(), (w.TimeLimit, 3), (w.RecordEpisodeStatistics,)))
    _, steps = play(gymjax.wrappers.AutoReset(env, mode=mode), [1] * 11)
    info = steps.info.get("final_info", steps.info)
    ended = np.asarray(info["_episode"])
    np.testing.assert_array_equal(ended, steps.truncated)
    assert info["episode"]["l"][ended].tolist() == [3, 3, 3]
    assert info["episode"]["r"][ended].tolist() == [6, 6, 6]
    assert "t" not in info["episode"]
    assert "info['episode']['t']" in env.explain()


def test_nested_observations_pass_through_a_rollout():
    traj = gymjax.rollout(compiled(Nested()), None, KEY, 12, 2)
    last = jax.tree.map(lambda x: np.asarray(x[-1, 0]), traj.next_obs)
    assert gymjax.spaces.contains(Nested.observation_space, last)
    assert traj.terminated.any()


@functools.singledispatch
def describe(value, scale=1):
    return -1


@describe.register
def _(value: int, scale=1):
    return value * scale


@describe.register(list)
@describe.register(tuple)
def _(value, scale=1):
    return describe(value[0], scale) + len(value)


def test_singledispatch_follows_the_type_at_run_time():
    def program(n):
        either = n if n > 2 else None
        return describe(either, scale=3), describe([n, 1]), describe((0.5,)), describe(n > 1)

    assert_matches_python(program, (1,), (4,))


def test_joining_into_an_output_array():
    def program(x, rows):
        out = np.zeros((2, 2), np.float32)
        same = np.stack([x, 2 * x], out=out) is out
        np.concatenate([x[:1], x[:1]], out=out[0])
        if rows != 2:
            np.stack([x], out=out)
        return same, out

    assert_matches_python(program, (np.array([1.0, 2.0]), 2), (np.array([1.0, 2.0]), 1))


def test_a_dict_space_has_the_methods_of_a_mapping():
    space = spaces.Dict(a=spaces.Discrete(2), b=spaces.Discrete(5))

    def program(x):
        sizes = [x * each.n for each in space.values()]
        return sizes, [key for key, _ in space.items()], space.get("c", x), space.get("b").n

    assert_matches_python(program, (3,))
