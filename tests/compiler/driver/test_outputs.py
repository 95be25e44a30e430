"""How `reset` is called, and what becomes of `info` and of Dict observations."""

import enum

import jax
import numpy as np
import pytest
from gymnasium import spaces

import gymjax
from gymjax.wrappers import AutoReset, RecordEpisodeStatistics
from tests.compiler.env_support import KEY, Scalar, compiled, play

Side = enum.Enum("Side", "LEFT RIGHT")


class Levels(Scalar):
    def reset(self, *, seed=None, options={"level": 2}):  # noqa: B006
        self.x = float(options["level"] if options else 0)
        return np.array([self.x]), {}

    def step(self, action):
        return np.array([self.x]), 0.0, True, False, {}


def test_the_default_of_options_holds_in_every_episode():
    env = compiled(Levels())
    assert gymjax.rollout(env, None, KEY, 3, 1).obs.ravel().tolist() == [2, 2, 2]
    assert env.reset(KEY, options={"level": 5})[1].obs == 5


def test_the_default_of_seed_holds_in_every_episode():
    class FixedGoal(Levels):
        def reset(self, *, seed=42, options=None):
            self.x = np.random.default_rng(seed).random()
            return np.array([self.x]), {}

    goals = gymjax.rollout(compiled(FixedGoal()), None, KEY, 3, 2).obs
    assert (goals == np.float32(FixedGoal().reset()[0])).all()


def test_seed_and_options_without_a_default_are_none():
    class Strict(Levels):
        def reset(self, seed, options):
            self.x = float(seed is None and options is None)
            return np.array([self.x]), {}

    assert compiled(Strict()).reset(KEY)[1].obs == 1


def reporting(make_info):
    class Reporting(Scalar):
        def step(self, action):
            return np.zeros(1), 0.0, False, False, make_info(action)

    return Reporting()


def test_info_keeps_keys_that_are_not_strings():
    def make_info(action):
        info = {"cost": 1.5, 0: action, Side.LEFT: {1: 2.0, "b": 3.0}}
        return info | {(1, 2): 7} if action == 1 else info

    env = AutoReset(RecordEpisodeStatistics(compiled(reporting(make_info))))
    info = play(env, [1, 2])[1].info
    assert info[0].tolist() == [1, 2]
    assert info["cost"].tolist() == [1.5, 1.5]
    assert info[Side.LEFT][1].tolist() == [2, 2]
    assert (info[1, 2].tolist(), info["_(1, 2)"].tolist()) == ([7, 0], [True, False])


def test_computed_keys_with_few_values_are_entries():
    env = compiled(reporting(lambda action: {"ok": True, f"cost_{int(action > 0)}": 1.0}))
    info = play(env, [0, 2])[1].info
    assert (info["cost_0"].tolist(), info["cost_1"].tolist()) == ([1, 0], [0, 1])


@pytest.mark.parametrize("key", [lambda action: f"cost_{action}", lambda action: int(action)])
def test_other_computed_keys_send_the_env_to_the_host(key):
    def make_info(action):
        info = {"is_success": action == 2}
        info[key(action)] = 1.0
        return info

    with pytest.warns(UserWarning, match="keys of `info` are only known at run time"):
        env = gymjax.wrap(reporting(make_info))
    info = play(env, [0, 2])[1].info
    assert info["is_success"].tolist() == [False, True]
    assert info[key(2)].tolist() == [0, 1]


def test_an_entry_named_like_a_mask_is_never_overwritten():
    with pytest.raises(gymjax.CompileError, match=r"info\['_x'\], which would be its mask"):
        compiled(reporting(lambda action: {"_x": 7.5, "x": 1.0} if action else {"_x": 7.5}))

    class Always(Scalar):
        def reset(self, *, seed=None, options=None):
            return np.zeros(1), {"x": 0.0, "_x": 7.5}

        def step(self, action):
            return np.zeros(1), 0.0, False, False, {"x": 1.0, "_x": 7.5}

    assert play(AutoReset(compiled(Always())), [0])[1].info["_x"] == 7.5


def test_dict_spaces_take_keys_that_jax_cannot_sort():
    class Scales(Scalar):
        action_space = spaces.Dict({side: spaces.Discrete(2) for side in Side})
        observation_space = spaces.Dict({Side.LEFT: spaces.Discrete(2), "sum": spaces.Discrete(3)})

        def reset(self, *, seed=None, options=None):
            return {Side.LEFT: 0, "sum": 0}, {}

        def step(self, action):
            obs = {"sum": sum(action.values()), Side.LEFT: action[Side.LEFT]}
            return obs, 0.0, False, False, {}

    run = jax.device_get(gymjax.rollout(compiled(Scales()), None, KEY, 4, 8))
    assert (run.next_obs[Side.LEFT] == run.action[Side.LEFT]).all()
    assert (run.next_obs["sum"] == run.action[Side.LEFT] + run.action[Side.RIGHT]).all()
