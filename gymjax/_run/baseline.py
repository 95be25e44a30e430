"""How fast Gymnasium itself steps the same env."""

import contextlib
import time
from collections.abc import Callable

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TransformReward

from gymjax._process.quiet import quietly

# `SyncVectorEnv` steps its envs in turn, so a larger batch is hardly faster for each step.
_MOST_ENVS = 32
_SECONDS = 0.4


def time_gymnasium(
    make_env: Callable[[], gym.Env], num_envs: int, seed: int, vector_reward: bool
) -> float:
    """Steps a second of a `SyncVectorEnv`, leaving out construction and the drawing of actions."""

    def make_one() -> gym.Env:
        env = make_env()
        # `SyncVectorEnv` has room for one number as each env's reward.
        return TransformReward(env, lambda r: float(np.asarray(r).sum())) if vector_reward else env

    num_envs = min(num_envs, _MOST_ENVS)
    mode = gym.vector.AutoresetMode.SAME_STEP
    with quietly():  # Every copy would repeat the env's warnings.
        envs = gym.vector.SyncVectorEnv([make_one] * num_envs, autoreset_mode=mode)
        with contextlib.closing(envs):
            envs.action_space.seed(seed)
            envs.reset(seed=seed)
            for _ in range(2):  # Gymnasium's checker inspects the first steps.
                envs.step(envs.action_space.sample())
            steps, seconds, deadline = 0, 0.0, time.perf_counter() + _SECONDS
            while not seconds or time.perf_counter() < deadline:
                actions = envs.action_space.sample()
                started = time.perf_counter()
                envs.step(actions)
                steps, seconds = steps + num_envs, seconds + time.perf_counter() - started
    return steps / seconds
