"""What oversized input costs before it is refused, how compiling grows, and whether wrapping leaks.

    python -m tests.benchmarks.limits [refusals] [growth] [leaks]

Times are CPU seconds. Compiling is `wrap`, then machine code for `step` and `reset` under vmap.
Each size is compiled in a new process, after a tiny env, and its memory is how far the peak rises
above what that took. It fails if a case is not refused, if ten times the items cost more than ten
times as much, or if an env outlives its last reference.
"""

import argparse
import gc
import json
import pathlib
import resource
import subprocess
import sys
import time
import weakref

import jax
import numpy as np

import gymjax
from tests.limits import growing, runaways

MIB = 2**20
# The peak moves by this much for no reason.
NOISE = 16 * MIB
WRAPS = 1000


def lines_of(*arguments):
    done = subprocess.run([sys.executable, "-m", *arguments], stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def table(*columns):
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def refusals():
    table("Input", "Seconds", "Error")
    results = lines_of("tests.limits.runaways")
    for name, outcome, seconds, _ in results:
        row(name.replace("_", " "), f"{seconds:.1f}", outcome.splitlines()[0])
    print(f"\nPeak memory: {results[-1][3] / MIB:.0f} MiB.")
    return all(runaways.CASES[name][1] in outcome for name, outcome, *_ in results)


def peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def compile_whole(make, size):
    """CPU seconds for wrapping, and for all of it."""
    original = make(size)
    start = time.process_time()
    capacities = {"items": size} if make is growing.Queue else None
    env = gymjax.wrap(original, backend="jax", capacities=capacities)
    wrapped = time.process_time()

    def lane(key, state, action):
        return env.reset(key), env.step(state, action)

    keys = jax.random.split(jax.random.key(0), 8)
    states, _ = jax.eval_shape(jax.vmap(env.reset), keys)
    jax.jit(jax.vmap(lane)).lower(keys, states, np.zeros(8, int)).compile()
    return wrapped - start, time.process_time() - start


def measure(name, factor):
    make, size = growing.USUAL[name]
    compile_whole(growing.ArrayGrid, 1)
    before = peak_memory()
    print(json.dumps([*compile_whole(make, size * int(factor)), peak_memory() - before]))


def growth():
    table("Env", "Items", "Seconds (of which wrap)", "At 10x", "MiB", "At 10x")
    fine = True
    for name, (_, size) in growing.USUAL.items():
        small, large = (lines_of(__spec__.name, "--measure", name, n)[0] for n in ("1", "10"))
        seconds = [f"{whole:.1f} ({wrap:.1f})" for wrap, whole, _ in (small, large)]
        row(name, size, *seconds, *(f"{each[2] / MIB:.0f}" for each in (small, large)))
        fine &= large[1] <= 10 * small[1] and large[2] <= 10 * max(small[2], NOISE)
    return fine


class Tiny(growing.Sized):
    def move(self, action):
        self.row += self.size
        return 0.0


def resident_memory():
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def leaks():
    table("Wraps", "Envs alive", "Python objects", "Resident MiB")
    alive = weakref.WeakSet()
    for count in range(1, WRAPS + 1):
        alive.add(gymjax.wrap(Tiny(count), backend="jax")._program)
        if count % (WRAPS // 5) == 0:
            gc.collect()
            row(count, len(alive), len(gc.get_objects()), f"{resident_memory() / MIB:.1f}")
    return not alive


def main():
    parts = {part.__name__: part for part in (refusals, growth, leaks)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(*options.measure)
    failed = [name for name in options.parts if not parts[name]()]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
