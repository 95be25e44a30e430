"""One small env for each thing that real envs do with their state, checked against Python."""

import collections
import dataclasses
import enum

import gymnasium as gym
import jax
import numpy as np
import pytest

import gymjax


class Small(gym.Env):
    """Subclasses write `start`, `act`, which returns the reward, and `look`, four numbers."""

    action_space = gym.spaces.Discrete(4)
    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        self.start()
        return np.array(self.look(), np.float64), {}

    def step(self, action):
        self.clock += 1
        reward = self.act(action)
        return np.array(self.look(), np.float64), reward, False, self.clock >= 12, {}


class ChangingTypes(Small):
    def start(self):
        self.position, self.total = np.zeros(2, np.float32), 0

    def act(self, action):
        x, y = self.position
        self.position = (x + 0.5, y) if action % 2 else np.array([x, y + action])
        self.total += 1 if action < 2 else 0.25
        return self.total

    def look(self):
        return [*self.position, isinstance(self.total, int), isinstance(self.position, tuple)]


class NoneAsState(Small):
    def start(self):
        self.held = None

    def act(self, action):
        if self.held is None:
            self.held = (action, self.clock)
        elif action == self.held[0]:
            self.last_match, self.held = self.clock, None
        return (self.held and self.held[1]) or -1

    def look(self):
        return [self.held is None, *(self.held or (0, 0)), getattr(self, "last_match", -1)]


class Lookups(Small):
    MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))

    def __init__(self):
        self.walls = {(0, 2), (1, 1), (-1, 0)}
        self.prizes = {(0, 1): [1.0, 2.0], (1, 0): [3.0], (0, -1): [4.0, 5.0, 6.0]}

    def start(self):
        self.cell = (0, 0)

    def act(self, action):
        target = (self.cell[0] + self.MOVES[action][0], self.cell[1] + self.MOVES[action][1])
        self.cell = self.cell if target in self.walls else target
        return sum(self.prizes.get(self.cell, []))

    def look(self):
        return [*self.cell, self.cell in self.prizes, 0]


@dataclasses.dataclass
class Body:
    position: np.ndarray
    speed: float = 0.0

    def push(self, force):
        self.speed += force
        self.position += self.speed


class HelperObjects(Small):
    def start(self):
        self.bodies = [Body(np.zeros(1)), Body(np.ones(1))]
        self.chosen = self.bodies[0]

    def act(self, action):
        if action < 2:
            self.chosen = self.bodies[action]
        self.chosen.push(action / 4)
        return self.chosen is self.bodies[1]

    def look(self):
        return [*self.bodies[0].position, *self.bodies[1].position, self.chosen.speed, 0]


class Phase(enum.Enum):
    DAY, NIGHT = 1, 2


class SymbolsAsState(Small):
    def start(self):
        self.phase, self.mood, self.rule = Phase.DAY, "calm", abs

    def act(self, action):
        self.phase = Phase.NIGHT if action == 3 else Phase.DAY if action == 0 else self.phase
        self.mood = {"calm": "wary", "wary": "angry", "angry": "calm"}[self.mood]
        reward = self.rule(action - 2.0)
        self.rule = (abs, np.square, np.negative, np.sign)[action]
        return reward

    def look(self):
        return [self.phase.value, len(self.mood), self.mood == "angry", self.rule is abs]


class Logs(Small):
    def __init__(self):
        self.history = []

    def start(self):
        self.where, self.story = np.zeros(4), ""

    def act(self, action):
        self.where = self.where + action
        self.history.append({"where": self.where, "note": f"at {self.where}"})
        self.story += "step "
        return 0

    def look(self):
        return self.where


class VaryingContainers(Small):
    def start(self):
        self.stack, self.window = [], collections.deque(maxlen=3)
        self.seen, self.counts = set(), {}

    def act(self, action):
        if action:
            self.stack.append(action * self.clock)
        elif self.stack:
            self.window.append(self.stack.pop())
        self.seen.add((action, self.clock % 2))
        self.counts[action] = self.counts.get(action, 0) + 1
        return self.counts[action]

    def look(self):
        return [sum(self.stack), max(self.window, default=-1), len(self.seen), len(self.counts)]


class Swarm(Small):
    def start(self):
        self.bees = []

    def act(self, action):
        self.bees.append([action, 0])
        for bee in self.bees:
            bee[1] += 1
            if bee[1] > bee[0]:
                self.bees.remove(bee)
        return len(self.bees)

    def look(self):
        return [*(self.bees[0] if self.bees else [-1, -1]), sum(b[1] for b in self.bees), 0]


class Herd(Small):
    def start(self):
        self.herd, self.leader = [], None

    def act(self, action):
        newcomer = Body(np.array([float(action)]))
        self.herd.append(newcomer)
        newcomer.speed = 1.0
        for body in self.herd:
            body.push(0.5)
        self.herd = [body for body in self.herd if body.position[0] < 8]
        self.leader = max(self.herd, key=lambda body: body.position[0])
        return len(self.herd)

    def look(self):
        return [len(self.herd), self.leader.speed if self.leader else 0, 0, 0]


class RunTimeSlices(Small):
    def start(self):
        self.tape = np.arange(16.0)

    def act(self, action):
        self.tape[self.clock : self.clock + action] += 1
        return self.tape[action : self.clock].sum()

    def look(self):
        return self.tape[self.clock : self.clock + 4]


class RunTimeLoops(Small):
    def start(self):
        self.number, self.rounds = 7, 0

    def act(self, action):
        while self.number % 5 != action:
            self.number += 1
            if self.number % 7 == 0:
                break
        for step in range(self.clock):
            if step % 2:
                continue
            if step > 2 * action:
                return step
            self.rounds += 1
        return -1

    def look(self):
        return [self.number, self.rounds, 0, 0]


class Masks(Small):
    def start(self):
        self.board = np.zeros((5, 5), np.int8)

    def act(self, action):
        rows, columns = np.where(self.board == 0)
        pick = self.np_random.integers(len(rows))
        self.board[rows[pick], columns[pick]] = action + 1
        self.board[self.board > 3] -= 2
        return self.board[self.board > 1].sum()

    def look(self):
        return self.board.sum(axis=0)[:4]


class Views(Small):
    def __init__(self):
        self.memory = np.zeros(8)
        self.upper = self.memory[4:]

    def start(self):
        self.grid = np.zeros((2, 4))
        self.row, self.spare = self.grid[0], np.zeros(4)

    def act(self, action):
        self.grid.ravel()[action + 2] += 1
        (self.row if action % 2 else self.spare)[action] += 10
        self.upper[action] += 1
        if action == 0:
            self.row = self.grid[self.clock % 2]
        return self.memory[5] + self.spare.sum()

    def look(self):
        return self.row


class GridOfCharacters(Small):
    def start(self):
        self.cells = np.full((5, 4), ".")

    def act(self, action):
        here = self.cells[self.clock % 5, action]
        self.cells[self.clock % 5, action] = {".": "o", "o": "#"}.get(here, "tall")
        self.cells[0, self.cells[1] == "#"] = "x"
        return here in "o#"

    def look(self):
        return [(self.cells == mark).sum() for mark in (".", "#", "t", "tall")]


class GrowingArray(Small):
    def start(self):
        self.samples = np.array([1.0])

    def act(self, action):
        self.samples = np.append(self.samples, action) if action else self.samples[1:]
        return self.samples.sum()

    def look(self):
        return [len(self.samples), 0, 0, 0]


class ExceptionsAsControlFlow(Small):
    def start(self):
        self.stock, self.tries = {0: 2, 1: 0, 2: 1}, 0

    def act(self, action):
        try:
            share = 6 // self.stock[action]
        except KeyError:
            return -1
        except ZeroDivisionError:
            self.stock[action] = 3
            return -2
        finally:
            self.tries += 1
        self.stock[action] -= 1
        return share

    def look(self):
        return [*self.stock.values(), self.tries]


@pytest.mark.slow
@pytest.mark.parametrize("cls", Small.__subclasses__(), ids=lambda cls: cls.__name__)
def test_agrees_with_python_over_several_episodes(cls):
    env = gymjax.wrappers.AutoReset(gymjax.wrap(cls(), backend="jax"))
    actions = np.random.default_rng(0).integers(4, size=(30, 6))
    if cls is Masks:
        assert gymjax.check(env, num_steps=30, num_envs=2)
        return

    @jax.jit
    def run(keys, actions):
        return jax.lax.scan(jax.vmap(env.step), jax.vmap(env.reset)(keys)[0], actions)

    state, steps = run(jax.random.split(jax.random.key(0), 6), actions)
    env.raise_if_failed(state)
    for lane in range(6):
        original = cls()
        original.reset()
        for time, action in enumerate(actions[:, lane]):
            obs, reward, _, truncated, _ = original.step(action)
            obs = original.reset()[0] if truncated else obs
            np.testing.assert_allclose(steps.obs[time, lane], obs, rtol=1e-6)
            np.testing.assert_allclose(steps.reward[time, lane], reward, rtol=1e-6)


def test_logs_that_no_output_needs_are_dropped():
    state, dropped = gymjax.wrap(Logs(), backend="jax").explain().split("dropped:")
    assert "history" in dropped and "story" in dropped
    assert "history" not in state


def test_a_constant_beyond_32_bits_keeps_its_digits():
    class Floored(Logs):
        def act(self, action):
            return np.maximum(action, 10**10) - action - (10**10 - 5)

    env = gymjax.wrap(Floored(), backend="jax")
    assert env.step(env.reset(jax.random.key(0))[0], 2)[1].reward == 3
