"""How a rollout scales with the number of cores, the batch size and the length.

    python tests/benchmarks/scaling.py

It runs compiled CartPole and keeps each lane's total reward with `fold`. Every figure is the best
of several runs after compilation, in a new process that is held to its cores. The first table is
wall time, so it needs two idle cores. It fails unless every layout gives the same totals.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import time
import zlib

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.multihost_utils import process_allgather

import gymjax

# For each process, the indices of its cores and its number of devices.
LAYOUTS = {
    "1 core": [([0], 1)],
    "2 cores, 1 device": [([0, 1], 1)],
    "2 cores, 2 devices": [([0, 1], 2)],
    "2 cores, 2 processes": [([0], 1), ([1], 1)],
}
BATCHES = [4**power for power in range(11)]
LENGTHS = [100, 10_000, 1_000_000]
TOTAL = (lambda total, step: total + step.reward * jnp.abs(step.obs[0]), 0.0)


def network(weights, key, obs):
    for weight in weights[:-1]:
        obs = jnp.tanh(obs @ weight)
    return (obs @ weights[-1]).argmax()


def policies():
    rng = np.random.default_rng(0)
    shapes = [(4, 64), (64, 64), (64, 2)]
    weights = [rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32) for shape in shapes]
    return {"random": None, "network": jax.tree_util.Partial(network, weights)}


def best_time(clock, repeats, *arguments, **options):
    """The least time of a whole call of `rollout`, and its result."""
    times = []
    for _ in range(repeats + 1):
        start = clock()
        result = jax.block_until_ready(gymjax.rollout(*arguments, fold=TOTAL, **options))
        times.append(clock() - start)
    return min(times[1:]), result


def measure_layout(env, options):
    key, figures = jax.random.key(0), {}
    for name, policy in policies().items():
        steps = options.steps // options.num_envs // (1 if policy is None else 10) + 1
        arguments = env, policy, key, steps, options.num_envs
        seconds, result = best_time(
            time.perf_counter, options.repeats, *arguments, devices=jax.devices()
        )
        figures[name] = steps * options.num_envs / seconds
        if policy is None:
            totals = process_allgather(result.value, tiled=True)
            figures["checksum"] = zlib.crc32(totals.tobytes())
    return figures


def measure_sizes(env, options):
    key = jax.random.key(0)

    def memory(num_steps, num_envs, fold):
        program = jax.jit(
            lambda key: gymjax.rollout(env, None, key, num_steps, num_envs, fold=fold)
        )
        sizes = program.lower(key).compile().memory_analysis()
        return sizes.temp_size_in_bytes + sizes.output_size_in_bytes

    rows = ["| Envs | ns per env step | M steps/s |", "|---|---|---|"]
    for count in (count for count in BATCHES if count <= options.largest):
        steps = min(max(options.steps // count, 200), options.steps // 100)
        seconds, _ = best_time(time.process_time, options.repeats, env, None, key, steps, count)
        each = seconds / (steps * count)
        rows.append(f"| {count:,} | {each * 1e9:.1f} | {1e-6 / each:.1f} |")
    rows += ["", "| Steps of 4,096 envs | With fold, MB | Whole trajectory, MB |", "|---|---|---|"]
    for steps in LENGTHS:
        folded, whole = (memory(steps, 4096, fold) / 1e6 for fold in (TOTAL, None))
        rows.append(f"| {steps:,} | {folded:,.2f} | {whole:,.0f} |")
    return rows


def work(options):
    job = json.loads(options.job)
    if hasattr(os, "sched_setaffinity"):
        available = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {available[index] for index in job["cores"]})
    jax.config.update("jax_num_cpu_devices", job["devices"])
    if job["processes"] > 1:
        jax.distributed.initialize(
            job["address"],
            job["processes"],
            job["rank"],
            coordinator_bind_address=job["address"],
            cluster_detection_method="deactivate",
        )
    env = gymjax.make("CartPole-v1", backend="jax")
    measure = measure_sizes if job["sizes"] else measure_layout
    print(json.dumps(measure(env, options)))


def launch(layout, sizes=False):
    """What the first process of `layout` measures."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"
    common = {"address": address, "processes": len(layout), "sizes": sizes}
    jobs = [common | {"rank": i, "cores": c, "devices": d} for i, (c, d) in enumerate(layout)]
    processes = [
        subprocess.Popen(
            [sys.executable, *sys.argv, "--job", json.dumps(job)],
            env=os.environ | {"JAX_PLATFORMS": "cpu"},
            stdout=subprocess.PIPE,
        )
        for job in jobs
    ]
    outputs = [process.communicate()[0] for process in processes]
    if any(process.returncode for process in processes):
        sys.exit("A measurement failed.")
    return json.loads(outputs[0].splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--num-envs", type=int, default=8192, help="in the table of cores")
    parser.add_argument("--steps", type=int, default=30_000_000, help="env steps in a timed run")
    parser.add_argument("--largest", type=int, default=BATCHES[-1], help="the largest batch")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--job", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        return work(options)
    print(f"jax {jax.__version__}\n")
    print("| Layout | Random, M steps/s | Speed-up | 64x64 network, M steps/s | Speed-up |")
    print("|---" * 5 + "|")
    figures = []
    for name, layout in LAYOUTS.items():
        figures.append(own := launch(layout))
        cells = [
            f"{own[p] / 1e6:.1f} | {own[p] / figures[0][p]:.2f}" for p in ("random", "network")
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print("", *launch(LAYOUTS["1 core"], sizes=True), sep="\n")
    if len({own["checksum"] for own in figures}) > 1:
        sys.exit("The layouts gave different totals.")


if __name__ == "__main__":
    main()
