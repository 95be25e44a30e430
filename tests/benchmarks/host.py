"""The host backend's speed beside Gymnasium's vector envs and EnvPool, and its use of memory.

    pip install -r tests/benchmarks/host.requirements.txt
    python tests/benchmarks/host.py speed
    python tests/benchmarks/host.py speed --quick
    python tests/benchmarks/host.py memory

Every contender steps the same random actions and resets finished episodes on the next step.
"""

import argparse
import contextlib
import importlib.metadata
import os
import platform
import random
import statistics
import time

import gymnasium as gym
import numpy as np
import psutil

# Steps per lane in one timed run, which takes about a second.
STEPS = {
    "CartPole-v1": 1500,
    "DrawsFromNumpy-v0": 2500,
    "DrawsFromRandom-v0": 2500,
    "LunarLander-v3": 300,
    "HalfCheetah-v5": 250,
    "ALE/Pong-v5": 40,
}
QUICK = ["CartPole-v1", "DrawsFromNumpy-v0", "DrawsFromRandom-v0"]
PACKAGES = ("gymjax", "jax", "gymnasium", "box2d", "mujoco", "ale-py", "envpool")


class DrawsFromNumpy(gym.Env):
    """It does next to nothing else, so that the cost of a generator for each lane shows."""

    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Box(0, 90, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.float32([self.steps]), self.draw(), self.steps >= 90, False, {}

    def draw(self):
        return np.random.random()


class DrawsFromRandom(DrawsFromNumpy):
    def draw(self):
        return random.random()


gym.register("DrawsFromNumpy-v0", DrawsFromNumpy)
gym.register("DrawsFromRandom-v0", DrawsFromRandom)


def full_id(name):
    return f"ale_py:{name}" if name.startswith("ALE/") else name


@contextlib.contextmanager
def gymjax_runner(name, actions, workers):
    # AsyncVectorEnv's processes import this file, and have no use for JAX.
    import jax

    import gymjax

    env = gymjax.make(full_id(name), backend="host", workers=workers)
    env = gymjax.wrappers.AutoReset(env, mode="next_step")

    @jax.jit
    def scan(states, actions):
        def step(carry, action):
            states, timesteps = jax.vmap(env.step)(carry[0], action)
            return (states, timesteps), timesteps.reward

        return jax.lax.scan(step, states, actions)

    carry = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), actions.shape[1]))

    def run():
        nonlocal carry
        carry, _ = jax.block_until_ready(scan(carry, actions))
        env.raise_if_failed(carry[0])

    with contextlib.closing(env):
        yield run


@contextlib.contextmanager
def gymnasium_runner(name, actions, vector_class, **options):
    envs = vector_class([lambda: gym.make(full_id(name))] * actions.shape[1], **options)
    envs.reset(seed=0)
    with contextlib.closing(envs):
        yield lambda: step_through(envs, actions)


@contextlib.contextmanager
def envpool_runner(name, actions, threads):
    import envpool

    options = {}
    if name.startswith("ALE/"):
        # The same frames as the original, rather than EnvPool's small grey stack.
        options = dict(img_height=210, img_width=160, gray_scale=False, stack_num=1)
    envs = envpool.make_gymnasium(
        name.removeprefix("ALE/"), num_envs=actions.shape[1], num_threads=threads, **options
    )
    envs.reset()
    actions = actions.astype(envs.action_space.dtype)
    with contextlib.closing(envs):
        yield lambda: step_through(envs, actions)


def step_through(envs, actions):
    for action in actions:
        envs.step(action)


def random_actions(name, steps, num_envs):
    with contextlib.closing(gym.make(full_id(name))) as env:
        space = gym.vector.utils.batch_space(env.action_space, num_envs)
    space.seed(0)
    return np.stack([space.sample() for _ in range(steps)])


def family():
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def cpu_seconds():
    return sum(sum(process.cpu_times()[:2]) for process in family())


def speed(arguments):
    count = arguments.workers
    contenders = {
        "SyncVectorEnv": lambda *given: gymnasium_runner(*given, gym.vector.SyncVectorEnv),
        "gymjax": lambda *given: gymjax_runner(*given, None),
        f"gymjax, {count} workers": lambda *given: gymjax_runner(*given, count),
        "AsyncVectorEnv": lambda *given: gymnasium_runner(
            *given, gym.vector.AsyncVectorEnv, context="spawn"
        ),
        f"EnvPool, {count} threads": lambda *given: envpool_runner(*given, count),
    }
    contenders = {k: v for k, v in contenders.items() if not k.startswith(tuple(arguments.skip))}
    print("| Env | Runner | Steps/s | Range | vs Sync | vs EnvPool | CPU µs/step |")
    print("|---|---|---|---|---|---|---|")
    for name in arguments.envs or STEPS:
        steps = STEPS.get(name, 200) // (10 if arguments.quick else 1)
        actions = random_actions(name, steps, arguments.num_envs)
        rates, costs = take_turns(contenders, name, actions, arguments.repeats)
        medians = {label: statistics.median(values) for label, values in rates.items()}
        references = [medians.get("SyncVectorEnv"), medians.get(f"EnvPool, {count} threads")]
        for label, median in medians.items():
            ratios = " | ".join(f"{median / other:.2f}" if other else "-" for other in references)
            spread = f"{min(rates[label]):,.0f} to {max(rates[label]):,.0f}"
            cost = statistics.median(costs[label])
            print(f"| {name} | {label} | {median:,.0f} | {spread} | {ratios} | {cost:.1f} |")


def take_turns(contenders, name, actions, repeats):
    """Each contender's rates and CPU costs. Turns spread the machine's drift over all of them."""
    steps = actions.shape[0] * actions.shape[1]
    rates, costs = ({label: [] for label in contenders} for _ in range(2))
    with contextlib.ExitStack() as stack:
        runs = {k: stack.enter_context(start(name, actions)) for k, start in contenders.items()}
        for run in runs.values():
            run()
        for _ in range(repeats):
            for label, run in runs.items():
                cpu, start = cpu_seconds(), time.perf_counter()
                run()
                rates[label].append(steps / (time.perf_counter() - start))
                costs[label].append(1e6 * (cpu_seconds() - cpu) / steps)
    return rates, costs


def memory(arguments):
    import jax

    import gymjax

    lanes, rounds, key = arguments.num_envs, 1000, jax.random.key(0)
    steps = -(-1_000_000 // (lanes * rounds))
    print(f"MiB in use over {rounds} resets of {lanes} envs, and {rounds * lanes * steps:,} steps")
    print("| Env | Workers | " + " | ".join(f"{tenth}0%" for tenth in range(1, 11)) + " |")
    print("|---|---|" + "---|" * 10)
    for name in arguments.envs or ["CartPole-v1", "LunarLander-v3", "HalfCheetah-v5"]:
        for workers in (0, arguments.workers):
            used = []
            with contextlib.closing(
                gymjax.make(full_id(name), backend="host", workers=workers)
            ) as env:
                for done in range(1, rounds + 1):
                    gymjax.rollout(env, None, jax.random.fold_in(key, done), steps, lanes)
                    if done % (rounds // 10) == 0:
                        used.append(sum(p.memory_info().rss for p in family()) / 2**20)
            print(f"| {name} | {workers} | " + " | ".join(f"{x:.0f}" for x in used) + " |")


def describe_machine():
    versions = []
    for package in PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions.append(f"{package} {importlib.metadata.version(package)}")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    print(f"{platform.machine()}, {cores} cores, Python {platform.python_version()}")
    print(", ".join(versions))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["speed", "memory"])
    parser.add_argument("--envs", nargs="+", help="Gymnasium ids")
    parser.add_argument("--num-envs", type=int, default=64)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--skip", nargs="+", default=[], help="runners, such as Async or EnvPool")
    parser.add_argument("--quick", action="store_true", help="short runs of the quick envs alone")
    arguments = parser.parse_args()
    if arguments.quick:
        arguments.envs = arguments.envs or QUICK
        arguments.skip += ["gymjax,", "Async", "EnvPool"]
    describe_machine()
    {"speed": speed, "memory": memory}[arguments.what](arguments)


if __name__ == "__main__":
    main()
