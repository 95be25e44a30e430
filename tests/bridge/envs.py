"""One small env, written for each interface. Nothing here knows of gymjax."""

import contextlib
import io
import random

import dm_env
import gymnasium
import numpy as np
from dm_env import specs

with contextlib.redirect_stderr(io.StringIO()):  # It prints that it is no longer maintained.
    import gym

ACTIONS = gymnasium.spaces.Discrete(3)


class Rules:
    """A walk that ends at 4 or after 6 steps. The noise is 0 unless it is set."""

    def __init__(self, stride=1.0, noise=0.0):
        self.stride, self.noise = stride, noise
        self.goal = 4 * stride

    def draw(self):
        return np.random.random() + random.random()

    def begin(self):
        self.x, self.t = self.noise * self.draw(), 0
        return self.observe()

    def observe(self):
        return np.float32([self.x, self.t])

    def advance(self, action):
        self.x += self.stride * (action - 1) + self.noise * self.draw()
        self.t += 1
        return self.observe(), -abs(self.x - self.goal), self.x >= self.goal, self.t >= 6

    def picture(self):
        return np.full((2, 2, 3), 10 * self.t, np.uint8)

    def old_step(self, action):
        obs, reward, arrived, late = self.advance(action)
        info = {"t": self.t, "TimeLimit.truncated": late and not arrived}
        return obs, reward, arrived or late, info


class Modern(Rules, gymnasium.Env):
    action_space = ACTIONS
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.begin(), {}

    def step(self, action):
        obs, reward, arrived, late = self.advance(action)
        info = {"t": self.t, "TimeLimit.truncated": late and not arrived}
        return obs, reward, arrived, late and not arrived, info

    def render(self):
        return self.picture()


class FourValues(Modern):
    def step(self, action):
        return self.old_step(action)


class OldMethods(FourValues):
    def reset(self):
        return self.begin()


class OldGym(Rules, gym.Env):
    def __init__(self, stride=1.0, noise=0.0):
        super().__init__(stride, noise)
        self.action_space = gym.spaces.Discrete(3)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))

    def draw(self):
        return self.np_random.random() + self.action_space.sample()

    def reset(self):
        return self.begin()

    def step(self, action):
        return self.old_step(action)

    def render(self, mode="human"):
        return self.picture() if mode == "rgb_array" else None


class Plain(Rules):
    def reset(self):
        return self.begin()

    def step(self, action):
        return self.old_step(action)

    def render(self):
        return self.picture()


class DeepMind(Rules, dm_env.Environment):
    def action_spec(self):
        return specs.DiscreteArray(3)

    def observation_spec(self):
        return specs.Array((2,), np.float32)

    def reset(self):
        return dm_env.restart(self.begin())

    def step(self, action):
        obs, reward, arrived, late = self.advance(action)
        if arrived:
            return dm_env.termination(reward, obs)
        return dm_env.truncation(reward, obs) if late else dm_env.transition(reward, obs)

    def render(self):
        return self.picture()


def needs(cls):
    """The arguments of `wrap` that a class cannot do without."""
    return {"action_space": ACTIONS} if issubclass(cls, Plain) else {}


STYLES = [FourValues, OldMethods, OldGym, Plain, DeepMind]
