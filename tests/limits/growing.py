"""Envs whose grid, table or list has as many items as their argument says."""

import math

import gymnasium as gym
import numpy as np
from gymnasium import spaces

MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))


class Sized(gym.Env):
    """Subclasses write `start`, and `move`, which returns the reward."""

    action_space = spaces.Discrete(4)
    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)

    def __init__(self, size):
        self.size, self.side = size, math.isqrt(size)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row = self.column = 0
        self.start()
        return self.observe(), {}

    def step(self, action):
        reward = self.move(action)
        return self.observe(), reward, False, False, {}

    def start(self):
        pass

    def observe(self):
        return np.array([self.row, self.column], np.float32)


class ArrayGrid(Sized):
    def start(self):
        self.grid = np.zeros((self.side, self.side), int)

    def move(self, action):
        down, right = MOVES[action]
        row, column = (self.row + down) % self.side, (self.column + right) % self.side
        if self.grid[row][column] < 3:
            self.row, self.column = row, column
        self.grid[self.row][self.column] += 1
        return self.grid[row][column] - self.grid[column][row]


class ListGrid(ArrayGrid):
    def start(self):
        self.grid = [[0] * self.side for _ in range(self.side)]


class ObservedListGrid(ListGrid):
    def __init__(self, size):
        super().__init__(size)
        self.observation_space = spaces.Box(0, np.inf, (self.side, self.side), np.float32)

    def observe(self):
        return np.array(self.grid, np.float32)


class TextGrid(Sized):
    def start(self):
        self.grid = [["." for _ in range(self.side)] for _ in range(self.side)]

    def move(self, action):
        down, right = MOVES[action]
        self.row, self.column = (self.row + down) % self.side, (self.column + right) % self.side
        is_new = self.grid[self.row][self.column] == "."
        self.grid[self.row][self.column] = "#"
        return float(is_new)


class Scanning:
    def move(self, action):
        total = super().move(action)
        for row in range(self.side):
            for column in range(self.side):
                if self.grid[row][column] > 1:
                    total += row - column
        return total


class ScannedArrayGrid(Scanning, ArrayGrid):
    pass


class ScannedListGrid(Scanning, ListGrid):
    pass


class Table(Sized):
    """Transitions in the form of Gymnasium's toy text envs."""

    def __init__(self, size):
        super().__init__(size)
        self.table = {
            state: {
                action: [(0.5, (7 * state + action + k) % size, state % 3 - k) for k in range(2)]
                for action in range(4)
            }
            for state in range(size)
        }

    def move(self, action):
        _, self.row, reward = self.table[self.row][action][action % 2]
        return reward


class ScannedTable(Table):
    def move(self, action):
        total = super().move(action)
        for state in range(self.size):
            for chance, following, reward in self.table[state][action]:
                if following == self.row:
                    total += chance * reward
        return total


class WrittenList(Sized):
    def start(self):
        self.items = [0] * self.size

    def move(self, action):
        self.row = (7 * self.row + action + 1) % self.size
        self.items[self.row] += 0.5
        return self.items[self.row] - self.items[action]


class ScannedList(WrittenList):
    def move(self, action):
        total = super().move(action)
        for position, item in enumerate(self.items):
            if item > 0.5:
                total += position
        return total + sum(self.items) + max(self.items)


class Slots(Sized):
    def start(self):
        self.items = [None] * self.size

    def move(self, action):
        self.row = (7 * self.row + action + 1) % self.size
        found = self.items[self.row]
        self.items[self.row] = (int(action), 0.5) if found is None else None
        return 0.0 if found is None else found[0] + found[1]


class Queue(Sized):
    def start(self):
        self.items = []

    def move(self, action):
        if action and len(self.items) < self.size:
            self.items.append(0.5 * action)
        elif self.items:
            self.items.pop(0)
        total = 0.0
        for item in self.items:
            total = 0.5 * total + item
        return total


# Each env with its usual number of items.
USUAL = {
    "grid in an array": (ArrayGrid, 400),
    "grid in an array, looped over": (ScannedArrayGrid, 400),
    "grid in lists": (ListGrid, 400),
    "grid in lists, observed": (ObservedListGrid, 400),
    "grid in lists, looped over": (ScannedListGrid, 400),
    "grid of characters in lists": (TextGrid, 400),
    "transition table": (Table, 500),
    "transition table, looped over": (ScannedTable, 500),
    "list of numbers": (WrittenList, 100),
    "list of numbers, looped over": (ScannedList, 100),
    "list of tuples and None": (Slots, 100),
    "list of run-time length, looped over": (Queue, 64),
}
