"""Envs that the tests name on the command line."""

import time
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Corridor(gym.Env):
    """Every episode takes `length` steps, and each step pays `pay`."""

    observation_space = spaces.Discrete(100)
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, pay=1.0):
        if length < 1:
            raise ValueError("a corridor needs a length")
        self.length, self.pay = length, pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return self.position, {}

    def step(self, action):
        self.position += 1
        return self.position, self.pay, self.position >= self.length, False, {}


class Trapdoor(Corridor):
    def step(self, action):
        assert self.position < 2, "fell through"
        return super().step(action)


class Clocked(Corridor):
    def step(self, action):
        self.pay = time.time()
        return super().step(action)


class Chatty(Corridor):
    def __init__(self):
        super().__init__(pay=np.inf)
        print("welcome")


class Leaky(Corridor):
    """Its instances share a counter, so a lane is unlike the env run alone."""

    steps = 0

    def step(self, action):
        Leaky.steps += 1
        obs, _, *rest = super().step(action)
        return obs, float(Leaky.steps), *rest


class Interrupted(Corridor):
    def __init__(self):
        raise KeyboardInterrupt


class Unbatchable(Corridor):
    """`SyncVectorEnv` cannot store an `info` entry whose type differs between its envs."""

    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {"note": "left" if action else 0}


class Market(gym.Env):
    """Dict spaces and a vector reward."""

    observation_space = spaces.Dict(day=spaces.Discrete(3), price=spaces.Box(0.0, 1.0, (1,)))
    action_space = spaces.Dict(buy=spaces.Discrete(2), bid=spaces.Box(0.0, 1.0, (1,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return {"day": self.day, "price": np.zeros(1, np.float32)}, {}

    def step(self, action):
        self.day += 1
        obs = {"day": self.day, "price": action["bid"]}
        return obs, np.array([action["buy"], -2.0]), False, self.day == 2, {}


class Queue(Corridor):
    """Its list grows by one item a step, and the reward reads it."""

    def reset(self, *, seed=None, options=None):
        self.waiting = []
        return super().reset(seed=seed)

    def step(self, action):
        self.waiting.append(action)
        obs, _, *rest = super().step(action)
        return obs, float(self.waiting[-1]), *rest


class Picky(Corridor):
    def __init__(self, goal=(0, 0), walls=None, gains: np.ndarray | None = None):
        super().__init__()
        assert (goal, walls, type(gains)) == ((1, 2), [[3, 4]], np.ndarray)


class Bonus(gym.RewardWrapper):
    def __init__(self, env, amount):
        super().__init__(env)
        self.amount = amount

    def reward(self, reward):
        return reward + self.amount


def long_corridor():
    return Corridor(length=5)


class Painter(Corridor):
    """Draws its position in red and its number of steps in green, which only `render` needs."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode, self.trail = render_mode, []

    def step(self, action):
        if self.render_mode == "rgb_array":
            self.trail.append(action)
        return super().step(action)

    def render(self):
        return np.full((2, 2, 3), [80 * self.position, 2 * len(self.trail), 0], np.uint8)
