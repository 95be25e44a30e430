"""Input that has no end or is far too large, tried under a cap on CPU time and memory.

    python -m tests.limits.runaways [NAME ...]

Prints a line of JSON for each case: its name, the error, its CPU seconds and the peak memory.
"""

import functools
import itertools
import json
import pathlib
import resource
import sys
import tempfile
import time

import jax
import numpy as np

import gymjax
from tests.compiler.env_support import KEY, Scalar

CPU_SECONDS, MEMORY = 150, 3 * 2**30
# For each name, what to run and the words that its error must have.
CASES = {}


def refused(words, **attributes):
    """Registers an env whose `move` this is. Its `attributes` are made by these functions."""

    def register(move):
        def run():
            env = type("Runaway", (Scalar,), {"move": move})()
            vars(env).update({name: make() for name, make in attributes.items()})
            env = gymjax.wrap(env, backend="jax")
            env.raise_if_failed(jax.jit(env.step)(env.reset(KEY)[0], 1)[0])

        CASES[move.__name__] = run, words
        return move

    return register


@refused("takes too long")
def endless_loop(self, action):
    while True:
        self.x += 1


@refused("100,000 iterations")
def endless_loop_at_run_time(self, action):
    while action > 0:
        self.x += 1
    return 0.0


@refused("100,000 iterations")
def nested_endless_loops_at_run_time(self, action):
    while action > 0:
        while self.x >= 0:
            self.x += action
    return 0.0


@refused("100,000 iterations")
def endless_count_at_run_time(self, action):
    for count in itertools.count():
        if count < -action:
            return count


@refused("100,000 iterations")
def endless_loop_in_a_long_one(self, action):
    for _ in range(50_000):
        while self.x >= 0:
            self.x += action
    return 0.0


@refused("100,000 iterations")
def loop_of_two_billion(self, action):
    for _ in range(2 * 10**9):
        self.x += action
    return 0.0


@refused("takes too long")
def endless_squaring(self, action):
    number = 3
    while number:
        number *= number


@refused("takes too long")
def endless_doubling_of_text(self, action):
    text = "ab"
    while text:
        text += text


@refused("takes too long")
def endless_doubling_of_a_list(self, action):
    items = [0]
    while items:
        items += items


@refused("1,073,741,824 bytes")
def endless_work_on_a_large_array(self, action):
    grid = np.zeros((1000, 1000))
    while grid[0, 0] >= 0:
        grid += 1


@refused("more than 100 deep")
def endless_recursion(self, action):
    return self.move(action)


@refused("more than 100 deep")
def recursion_at_run_time(self, action):
    return self.move(action - 1) + self.move(action - 2) if action > 0 else 1.0


def nest(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), [])


@refused("8,000 frames", chain=lambda: nest(10**5))
def data_too_deep_to_copy(self, action):
    return len(self.chain)


@refused("8,000 frames", chain=lambda: nest(5000))
def data_too_deep_to_read(self, action):
    return len(self.chain)


@refused("67,108,864 elements")
def huge_zeros(self, action):
    return np.zeros((10**5, 10**5))[action, 0]


@refused("67,108,864 elements")
def huge_range_of_numbers(self, action):
    return np.arange(10**8)[action]


@refused("too large")
def array_beyond_the_memory(self, action):
    return np.linspace(0, 1, 10**10)[action]


@refused("67,108,864 elements")
def huge_broadcast(self, action):
    row = np.arange(10**5) * action
    return (row[:, None] * row).sum()


@refused("takes too long")
def huge_list(self, action):
    return ([0] * 10**10)[action]


@refused("takes too long")
def huge_power(self, action):
    return 7 ** (10**10) % 5


@refused("takes too long")
def huge_shift(self, action):
    return (1 << 10**11) % 7


@refused("67,108,864 elements", table=lambda: np.zeros(2**26 + 1, np.int8))
def huge_table_in_an_array(self, action):
    return self.table[action]


@refused("1,000,000 items", table=lambda: [[0.5] * 2000 for _ in range(2000)])
def huge_table_in_lists(self, action):
    return self.table[action][action]


def config_file(name, words, text):
    def run():
        with tempfile.TemporaryDirectory() as folder:
            file = pathlib.Path(folder, "config.yaml")
            file.write_text(text)
            gymjax.config.load(file)

    CASES[name] = run, words


_LEVELS = [f"k{i}: &k{i} [{', '.join([f'*k{i - 1}'] * 9)}]" for i in range(1, 30)]
config_file("config_of_aliases", "20,000 keys", "\n".join(["k0: &k0 1", *_LEVELS]))
config_file("config_of_brackets", "32 levels", "k: " + "[" * 10**6)
config_file("config_of_many_values", "20,000 keys", "k: [" + "1," * 400_000 + "]")
config_file("config_of_many_bytes", "1,048,576 bytes", "#" * 2**21)


def main(names):
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    for name in names or CASES:
        start, outcome = time.process_time(), "no error"
        try:
            CASES[name][0]()
        except Exception as error:
            outcome = f"{type(error).__name__}: {getattr(error, 'cause', error)}"
        seconds = time.process_time() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        print(json.dumps([name, outcome, seconds, peak]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
