"""Compiled envs beside gymnax's hand ports and Gymnasium's SyncVectorEnv, on one pinned core.

    pip install . -r tests/benchmarks/classic.requirements.txt
    python tests/benchmarks/classic.py

Both JAX sides run `scan(vmap(step))` with same-step autoreset on pre-drawn actions, and keep the
trajectory's observations, rewards and flags. They take turns, and the best run of each counts. The
time to the first result is taken in a new process, after its imports.
"""

import argparse
import importlib.metadata
import os
import statistics
import subprocess
import sys
import time

if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import gymnasium as gym
import gymnax
import jax
import numpy as np

import gymjax

ENVS = ("CartPole-v1", "MountainCar-v0", "Pendulum-v1", "Acrobot-v1")


def draw_actions(env_id, steps, count):
    space, rng = gym.make(env_id).action_space, np.random.default_rng(0)
    if isinstance(space, gym.spaces.Discrete):
        return rng.integers(space.n, size=(steps, count), dtype=np.int32)
    return rng.uniform(space.low, space.high, (steps, count, *space.shape)).astype(space.dtype)


def ours(env_id):
    env = gymjax.wrappers.AutoReset(gymjax.make(env_id, backend="jax"))

    def step(states, actions):
        states, ts = jax.vmap(env.step)(states, actions)
        return states, (ts.obs, ts.reward, ts.terminated, ts.truncated)

    @jax.jit
    def run(key, actions):
        states, _ = jax.vmap(env.reset)(jax.random.split(key, actions.shape[1]))
        return jax.lax.scan(step, states, actions)[1]

    return run


def hand_port(env_id):
    env, params = gymnax.make(env_id)

    def step(carry, actions):
        key, subkey = jax.random.split(carry[0])
        keys = jax.random.split(subkey, len(actions))
        obs, states, *rest, _ = jax.vmap(env.step, (0, 0, 0, None))(keys, carry[1], actions, params)
        return (key, states), (obs, *rest)

    @jax.jit
    def run(key, actions):
        _, states = jax.vmap(env.reset, (0, None))(jax.random.split(key, actions.shape[1]), params)
        return jax.lax.scan(step, (key, states), actions)[1]

    return run


SIDES = {"gymjax": ours, "gymnax": hand_port}


def seconds(action):
    """CPU time, which on one core is the wall time less what other processes took."""
    start = time.process_time()
    jax.block_until_ready(action())
    return time.process_time() - start


def sync_rate(env_id, actions):
    mode = gym.vector.AutoresetMode.SAME_STEP
    envs = gym.vector.SyncVectorEnv(
        [lambda: gym.make(env_id)] * actions.shape[1], autoreset_mode=mode
    )
    envs.reset(seed=0)
    # Gymnasium checks each env's first two steps.
    for batch in actions[:2]:
        envs.step(batch)
    timed = actions[2:7]
    return timed.shape[0] * timed.shape[1] / seconds(lambda: [envs.step(b) for b in timed] and None)


def first_result(side, env_id, options):
    command = [sys.executable, __file__, env_id, "--first-result", side]
    command += ["--num-envs", str(options.num_envs), "--num-steps", str(options.num_steps)]
    return min(float(subprocess.check_output(command)) for _ in range(2))


def measure(env_id, options):
    actions = draw_actions(env_id, options.num_steps, options.num_envs)
    key, on_device = jax.random.key(0), jax.device_put(actions)
    runs = {side: make(env_id) for side, make in SIDES.items()}
    best = dict.fromkeys(SIDES, float("inf"))
    for _ in range(options.repeats + 1):
        for side, run in runs.items():
            best[side] = min(best[side], seconds(lambda run=run: run(key, on_device)))
    rate, port = (options.num_steps * options.num_envs / best[side] for side in SIDES)
    row = f"| {env_id} | {rate / 1e6:.1f} | {port / 1e6:.1f} | {rate / port:.1f} |"
    if not options.quick:
        waits = [first_result(side, env_id, options) for side in SIDES]
        row += f" {rate / sync_rate(env_id, actions):,.0f} | {waits[0]:.2f} | {waits[1]:.2f} |"
    print(row, flush=True)
    return rate / port


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("envs", nargs="*", default=ENVS)
    parser.add_argument("--num-envs", type=int, default=4096)
    parser.add_argument("--num-steps", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--quick", action="store_true", help="only the ratio to gymnax")
    parser.add_argument("--first-result", choices=SIDES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.first_result:
        env_id, key = options.envs[0], jax.block_until_ready(jax.random.key(0))
        actions = draw_actions(env_id, options.num_steps, options.num_envs)
        return print(seconds(lambda: SIDES[options.first_result](env_id)(key, actions)))
    print(", ".join(f"{p} {importlib.metadata.version(p)}" for p in ("jax", "gymnax", "gymnasium")))
    columns = ["Env", "gymjax, M steps/s", "gymnax, M steps/s", "x gymnax"]
    if not options.quick:
        columns += ["x SyncVectorEnv", "First result, s", "gymnax's, s"]
    print("", "| " + " | ".join(columns) + " |", "|---" * len(columns) + "|", sep="\n")
    ratios = [measure(env_id, options) for env_id in options.envs]
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.1f} x gymnax")


if __name__ == "__main__":
    main()
