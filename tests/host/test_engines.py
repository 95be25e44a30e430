"""Box2D, MuJoCo and ALE, against the originals."""

import contextlib

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import gymjax
from tests.host.envs import scan


@pytest.fixture(autouse=True)
def away_from_the_repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log file.


def assert_runs_like(env, make_original, num_steps):
    """Returns the number of episodes that ended."""
    vector = gym.vector.SyncVectorEnv([make_original] * 2, autoreset_mode=AutoresetMode.SAME_STEP)
    vector.action_space.seed(0)
    actions = np.stack([vector.action_space.sample() for _ in range(num_steps)])
    first, run = scan(gymjax.wrappers.AutoReset(env), (5, 6), actions)

    def assert_same(found, expected):
        np.testing.assert_array_equal(found, np.asarray(expected, found.dtype))

    with contextlib.closing(vector):
        assert_same(first.obs, vector.reset(seed=5)[0])
        for row, action in enumerate(actions):
            *expected, info = vector.step(action)
            found = run.obs, run.reward, run.terminated, run.truncated
            for column, value in zip(found, expected, strict=True):
                assert_same(column[row], value)
            for lane in np.flatnonzero(run.terminated[row] | run.truncated[row]):
                assert_same(run.info["final_obs"][row, lane], info["final_obs"][lane])
            for key in info.keys() - {"final_obs", "final_info"}:
                assert_same(run.info[key][row], info[key])
    return np.sum(run.terminated | run.truncated)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "workers"),
    [
        ("LunarLander-v3", None),
        ("LunarLander-v3", 2),
        ("BipedalWalker-v3", None),
        ("HalfCheetah-v5", None),
        ("HalfCheetah-v5", 2),
        ("ale_py:ALE/Pong-v5", None),
    ],
)
def test_trajectories_equal_the_originals(host, name, workers):
    def original():
        return gym.make(name, max_episode_steps=120)

    assert assert_runs_like(host(original(), workers=workers), original, 250) >= 4


@pytest.mark.slow
@pytest.mark.parametrize("name", ["LunarLander-v3", "HalfCheetah-v5", "ale_py:ALE/Pong-v5"])
def test_auto_takes_the_host(name):
    with pytest.warns(UserWarning, match="runs on the host"):
        assert gymjax.make(name, max_episode_steps=5).backend == "host"


def windy_lander():
    env = gym.make("LunarLander-v3", enable_wind=True)
    env.reset(seed=0)
    env.step(2)
    env.unwrapped.wind_power = 3.0
    return gym.wrappers.TransformReward(env, lambda reward: reward * env.unwrapped.wind_power)


def lunar_walker():
    env = gym.make("BipedalWalker-v3")
    env.unwrapped.world.gravity = (0, -1.6)
    return env


def lunar_cheetah():
    env = gym.make("HalfCheetah-v5")
    env.unwrapped.model.opt.gravity[2] = -1.6
    return env


@pytest.mark.slow
@pytest.mark.parametrize(
    ("original", "workers"),
    [(windy_lander, None), (windy_lander, 1), (lunar_walker, None), (lunar_cheetah, 1)],
)
def test_changes_after_construction_are_kept(host, original, workers):
    assert_runs_like(host(original(), workers=workers), original, 20)


def sticky_pong():
    env = gym.make("ale_py:ALE/Pong-v5", obs_type="ram")
    env.unwrapped.ale.setFloat("repeat_action_probability", 1.0)
    env.unwrapped.load_game()
    return env


def blocked_walker():
    env = gym.make("BipedalWalker-v3")
    env.reset(seed=0)
    env.unwrapped.world.CreateStaticBody(position=(4.7, 4.2))
    return env


@pytest.mark.parametrize("original", [sticky_pong, blocked_walker])
def test_what_an_engines_methods_have_set_asks_for_a_function(host, original):
    with pytest.raises(TypeError, match=r"has been changed.*Pass a function"):
        host(original())


def test_the_users_env_goes_on_undisturbed(host):
    given, twin = windy_lander(), windy_lander()
    env = host(given)
    env.step(env.reset(jax.random.key(0))[0], 1)
    env.close()
    np.testing.assert_array_equal(given.step(1)[0], twin.step(1)[0])


def test_render_draws_the_lanes_own_frame(host):
    env = host(gym.make("LunarLander-v3"))
    original = gym.make("LunarLander-v3", render_mode="rgb_array")
    original.reset(seed=3)
    state, _ = env.reset(jax.random.key(3))
    np.testing.assert_array_equal(env.render(state), original.render())
    assert "only its constructor can make: world" in env.explain()
