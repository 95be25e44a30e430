"""Gymnasium's own pure-Python envs compile and agree with their originals, with every option."""

import inspect

import gymnasium as gym
import jax
import pytest
from gymnasium.envs.toy_text import TaxiEnv

import gymjax

# Gymnasium 1.3 and 1.2.3 renamed these two.
TAXI = "Taxi-v4" if "Taxi-v4" in gym.registry else "Taxi-v3"
CLIFF = "CliffWalking-v1" if "CliffWalking-v1" in gym.registry else "CliffWalking-v0"
TAXI_HAS_OPTIONS = "is_rainy" in inspect.signature(TaxiEnv).parameters
NINE = (
    *("CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1", "Acrobot-v1"),
    *("FrozenLake-v1", CLIFF, TAXI, "Blackjack-v1"),
)
# The reset options start near the goal or the edge, which random actions would rarely reach.
OPTIONS = [
    ("CartPole-v1", {"sutton_barto_reward": True}, {"low": -0.2, "high": 0.2}),
    ("MountainCar-v0", {"goal_velocity": 0.001}, {"low": 0.45, "high": 0.55}),
    ("MountainCarContinuous-v0", {"goal_velocity": 0.001}, {"low": 0.4, "high": 0.5}),
    ("Pendulum-v1", {"g": 1.62}, {"x_init": 0.5, "y_init": 7.9}),
    ("Acrobot-v1", {}, {"low": -3.0, "high": 3.0}),
    ("FrozenLake-v1", {"map_name": "8x8"}, None),
    ("FrozenLake-v1", {"desc": ["SFH", "FSG"], "is_slippery": False}, None),
    (CLIFF, {"is_slippery": True}, None),
    *[(TAXI, {"is_rainy": True, "fickle_passenger": True}, None)] * TAXI_HAS_OPTIONS,
    ("Blackjack-v1", {"natural": True, "sab": False}, None),
]


def assert_passes(env_id, arguments=None, options=None):
    env = gymjax.make(env_id, backend="jax", max_episode_steps=25, **arguments or {})
    report = gymjax.check(env, num_steps=60, num_envs=2, options=options)
    assert (report.problems, report.warnings) == ([], [])


@pytest.mark.slow
@pytest.mark.parametrize("env_id", NINE)
def test_as_registered(env_id):
    assert_passes(env_id)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["Pendulum-v1", "FrozenLake-v1"])
def test_under_x64(env_id):
    with jax.enable_x64(True):
        assert_passes(env_id)


@pytest.mark.parametrize(
    ("env_id", "arguments", "options"),
    OPTIONS,
    ids=[f"{env_id}-{'-'.join([*given, *(options or ())])}" for env_id, given, options in OPTIONS],
)
@pytest.mark.longest
def test_constructor_and_reset_options(env_id, arguments, options):
    assert_passes(env_id, arguments, options)


@pytest.mark.skipif(not TAXI_HAS_OPTIONS, reason="This Gymnasium's Taxi takes no options.")
@pytest.mark.longest
def test_a_fickle_passenger_changes_destination():
    # Random driving seldom picks anyone up, so every episode starts where that can happen.
    taxi = gym.make(TAXI, fickle_passenger=True, max_episode_steps=10)
    starts = taxi.unwrapped.initial_state_distrib
    starts[:] = 0
    starts[taxi.unwrapped.encode(0, 0, 0, 1)] = 1
    report = gymjax.check(gymjax.wrap(taxi, backend="jax"), num_steps=400, num_envs=1)
    assert (report.problems, report.warnings) == ([], [])
    assert "taxi.py" not in str(report)
