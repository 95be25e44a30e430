"""What a trial episode cannot know gets room or fails loudly, and the trial leaves no trace."""

import enum
import logging
import subprocess
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces

import gymjax
from tests.host.envs import Walk, run_eagerly
from tests.host.test_values import Scripted

KEY = jax.random.key(0)
Side = enum.Enum("Side", "LEFT RIGHT")
HISTORY = []


def infos(env, *actions):
    return jax.tree.map(lambda x: x[:, 0].tolist(), run_eagerly(env, (0,), actions)[1].info)


class Race(Walk):
    """Only action 7, which no trial takes, wins."""

    def __init__(self):
        super().__init__(length=40)
        self.profit, self.prices, self.goal = 0, [2.5], np.ones(2)

    def step(self, action):
        won = action == 7
        info = {"cost": 0.5 if won else 0, "lap": 30.0 if won else None, "steps": self.steps}
        if won:
            self.profit += self.prices[0]
            info["goal"] = self.goal.copy()
            info.update(summary={"laps": 3}, reason="won")
            self.celebrate(info)
        info["profit"] = self.profit
        return *super().step(0)[:4], info | ({"is_success": True} if won else {})

    def celebrate(self, report):
        for medal in ("gold", "silver"):
            report[medal] = 1


def test_what_only_a_good_policy_reaches_has_room(host):
    info = infos(host(Race()), 0, 7)
    assert {key: value for key, value in info.items() if not key.startswith("_")} == {
        "cost": [0, 0.5],
        "lap": [0, 30],
        "steps": [0, 1],
        "profit": [0, 2.5],
        "goal": [[0, 0], [1, 1]],
        "summary": {"laps": [0, 3], "_laps": [False, True]},
        "gold": [0, 1],
        "silver": [0, 1],
        "is_success": [False, True],
    }
    assert info["_lap"] == info["_is_success"] == [False, True] and info["_cost"] == [True, True]
    assert type(info["steps"][0]) is int


@pytest.mark.parametrize(
    ("info", "example"),
    [
        ({"n": 0.5}, 0.0),
        ({"n": 2**40}, 0.0),
        ({"rare": [1, 2]}, [0, 0]),
        ({"a": {"b": 1}}, {"b": 0}),
    ],
)
def test_info_without_room_fails_until_the_user_makes_some(host, info, example):
    given, (key,) = Scripted("info", info), info
    with pytest.raises(ValueError, match=rf"(?s)as info\['{key}'\].*wrap\(env, info=\{{'{key}'"):
        infos(host(given), 7)
    found = infos(host(given, info={key: example}), 7)[key]
    assert found["b"] == [1] if key == "a" else found == [info[key]]
    for unwanted in ({key: None}, {...: None}):
        assert infos(host(given, info=unwanted), 7).get(f"_{key}", [False]) == [False]


def test_a_seed_and_a_clock_in_info_fit(host):
    class Stamped(Walk):
        def reset(self, *, seed=None, options=None):
            return super().reset()[0], {"seed": seed, "ms": 2**41}

    info = host(Stamped()).reset(jax.random.key(2**31 + 1))[1].info
    assert (info["seed"].item(), info["ms"].item()) == (2**31 + 1, 2**41)


def test_keys_that_jax_cannot_sort(host):
    class Scales(Walk):
        observation_space = action_space = spaces.Dict({side: spaces.Discrete(2) for side in Side})

        def reset(self, *, seed=None, options=None):
            return dict.fromkeys(Side, 0), {}

        def step(self, action):
            return action, 0.0, False, False, {0: 1.5, "x": 2, Side.LEFT: {3: 4}}

    run = gymjax.rollout(host(Scales()), None, KEY, 2, 2)
    np.testing.assert_array_equal(run.next_obs[Side.RIGHT], run.action[Side.RIGHT])
    assert (
        (run.info[0] == 1.5).all() and run.info["_0"].all() and (run.info[Side.LEFT][3] == 4).all()
    )


def test_an_entry_named_like_a_mask_is_kept_until_the_mask_is_needed(host):
    class Underscore(Walk):
        def report(self):
            return {"_x": 7.5, "x": 1.0} if self.steps < 2 else {"_x": 7.5}

    env = host(Underscore())
    assert infos(env, 0)["_x"] == [7.5]
    with pytest.raises(ValueError, match="would be its mask"):
        infos(env, 0, 0)


class Shelf(Walk):
    action_space = spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.action_space = spaces.Discrete((options or {}).get("items", 5))
        return super().reset(seed=seed)

    def step(self, action):
        if action == 7:
            self.action_space = spaces.Discrete(2)
        return super().step(action)


def test_the_spaces_are_those_after_a_reset_and_must_stay(host):
    env = host(gym.wrappers.TimeLimit(Shelf(), 9))
    assert env.action_space == spaces.Discrete(5)
    with pytest.raises(ValueError, match="Pass action_space="):
        env.raise_if_failed(env.reset(KEY, options={"items": 6})[0])
    with pytest.raises(ValueError, match="Pass action_space="):
        infos(env, 7)
    assert infos(host(Shelf(), action_space=spaces.Discrete(8)), 7) == {}


def test_a_space_that_is_changed_in_place_fails_the_lane(host):
    class Growing(Walk):
        def reset(self, *, seed=None, options=None):
            self.action_space.n += bool(options)
            return super().reset(seed=seed)

    given = Growing()
    given.action_space = spaces.Discrete(3)
    env = host(given)
    with pytest.raises(ValueError, match=r"action_space is now Discrete\(4\)"):
        env.raise_if_failed(env.reset(KEY, options={"more": True})[0])


class Diarist(Walk):
    """Writes in every way, and counts in a global and a class attribute."""

    made = 0

    def __init__(self, folder, handle, logger):
        super().__init__()
        self.folder, self.handle, self.logger = folder, handle, logger

    def step(self, action):
        Diarist.made += 1
        HISTORY.append(action)
        (self.folder / "runs").mkdir(exist_ok=True)
        (self.folder / "runs" / "last").write_text("step")
        print("step", file=self.handle, flush=True)
        self.logger.error("step")
        return super().step(action)


@pytest.mark.parametrize("as_factory", [False, pytest.param(True, marks=pytest.mark.longest)])
def test_only_the_users_own_steps_write(host, tmp_path, as_factory):
    def files():
        return {path.name: path.read_text() for path in tmp_path.rglob("*") if path.is_file()}

    logger, handler = logging.getLogger(str(tmp_path)), logging.FileHandler(tmp_path / "log")
    logger.addHandler(handler)
    before = Diarist.made, len(HISTORY)
    with open(tmp_path / "table", "w") as handle, closing(handler):
        given = Diarist(tmp_path, handle, logger)
        env = host((lambda: Diarist(tmp_path, handle, logger)) if as_factory else given)
        if as_factory:
            assert gymjax.check(gymjax.wrappers.AutoReset(env), num_steps=2, num_envs=1).ok
        assert files() == {"log": "", "table": ""} and (Diarist.made, len(HISTORY)) == before
        env.step(env.reset(KEY)[0], 1)
        assert files() == {"log": "step\n", "table": "step\n", "last": "step"}


def test_an_env_whose_subprocess_must_write_still_runs(host, tmp_path):
    class Caller(Walk):
        def step(self, action):
            subprocess.run(["touch", tmp_path / "made"], check=True)
            return *super().step(action)[:4], {"calls": 1}

    env = host(Caller())
    assert not list(tmp_path.iterdir())
    assert infos(env, 0)["calls"] == [1] and Path(tmp_path / "made").exists()


@pytest.mark.parametrize("method", ["reset", "step"])
def test_an_env_that_never_works_is_an_error_from_wrap(host, method):
    def broken(self, *args, seed=None, options=None):
        return self.missing

    with pytest.raises(AttributeError, match=f"(?s)missing.*its {method} raised every time"):
        host(type("Broken", (Walk,), {method: broken})())


def test_an_env_that_needs_options_or_valid_actions_is_not_broken(host):
    class Picky(Walk):
        def step(self, action):
            assert action == 7
            return super().step(action)

    class Levels(Walk):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed, options={"start": options["level"]})

    assert run_eagerly(host(Picky()), (0,), [7])[1].reward == 7
    assert host(Levels()).reset(KEY, options={"level": 3})[1].obs[0] == 3
