"""The classes, tables and functions that every generated env may use."""

import gymnasium as gym
import numpy as np

TABLE = [[2], [0, 3], [4, 1, 5]]


def checksum(number):
    """Every bit of an integer counts, and float32 holds the result."""
    return int(number) % 65521


def coarse(number):
    """A float's first digits. The odd factor keeps round numbers away from the steps."""
    return int(97.31719 * min(99.0, max(-99.0, float(number))))


class Traced(gym.Env):
    """Integers are noted in a checksum. Floats are put in `shown`, where every bit is compared."""

    def __init__(self, slots):
        self.trace = 0
        self.shown = np.full(slots, np.e)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        # What no output needs would not be in the state.
        self.note(np.count_nonzero(self.shown > np.pi))

    def note(self, value):
        self.trace = (5 * self.trace + checksum(value)) & 1023

    def show(self, slot, value):
        self.shown[slot] = value
        self.note(coarse(value))


class Blocked(Exception):
    def __init__(self, amount):
        super().__init__("blocked")
        self.amount = amount


class Item:
    def __init__(self, value):
        self.value = value
        self.bag = []

    @property
    def level(self):
        return self.value // 2

    @level.setter
    def level(self, level):
        self.value = 2 * level

    def bump(self, amount):
        self.value = (self.value + amount) % 9
        return self.value

    def keep(self, thing):
        if len(self.bag) >= 2:
            self.bag.pop(0)
        self.bag.append(thing)

    def spend(self, amount):
        self.value -= 1
        if amount > self.value:
            raise Blocked(amount)
        self.value -= amount


class Heavy(Item):
    def bump(self, amount):
        return super().bump(2 * amount) - 1


def countdown(start):
    while start > 0:
        yield start
        start -= 1
