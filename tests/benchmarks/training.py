"""The example PPO on compiled envs and on gymnax's hand ports, on one pinned core.

    pip install ".[examples]" -r tests/benchmarks/training.requirements.txt
    python tests/benchmarks/training.py

Each side of each env trains in a new process, one seed after another, with the example's config.
Times are CPU seconds, and leave out imports and evaluation. A task is solved after the first
stretch at which the policy's most likely actions reach the goal, over 200 episodes. The policies
that were trained on compiled envs then play the original Gymnasium envs.

It fails if a task is not solved, if Breakout does not improve, or if a policy's two scores are
more than three standard errors apart.
"""

import argparse
import importlib.metadata
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import gymnasium as gym
import gymnax
import jax
import numpy as np

import gymjax

EXAMPLES = Path(__file__).parents[2] / "examples"
sys.path.insert(0, str(EXAMPLES))
import ppo  # noqa: E402


class Task(NamedTuple):
    gymnax_id: str
    goal: float | None
    horizon: int  # Evaluation stops an episode here.
    seeds: int


TASKS = {
    "cartpole": Task("CartPole-v1", 475, 500, 5),
    "pendulum": Task("Pendulum-v1", -200, 200, 5),
    "breakout": Task("Breakout-MinAtar", None, 500, 1),
}
SIDES = ("gymjax", "gymnax")


def act(greedy, agent, key, obs):
    return agent.policy(obs).mode() if greedy else agent(key, obs)


def first_episode(carry, step):
    total, playing = carry
    return total + playing * step.reward, playing & ~step.done


def returns_in_jax(env, agent, greedy, horizon, episodes, seed):
    policy = jax.tree_util.Partial(lambda *args: act(greedy, *args), agent)
    fold = first_episode, (0.0, True)
    result = gymjax.rollout(env, policy, jax.random.key(seed), horizon, episodes, fold=fold)
    return np.asarray(result.value[0], float)


act_in_batch = jax.jit(jax.vmap(act, (None, None, 0, 0)), static_argnums=0)


def returns_in_gymnasium(env_id, agent, greedy, horizon, episodes, seed):
    envs = [gym.wrappers.FlattenObservation(gym.make(env_id)) for _ in range(episodes)]
    obs = np.stack([env.reset(seed=seed * episodes + i)[0] for i, env in enumerate(envs)])
    totals, playing, space = np.zeros(episodes), set(range(episodes)), envs[0].action_space
    for keys in jax.random.split(jax.random.key(seed), (horizon, episodes)):
        actions = np.asarray(act_in_batch(greedy, agent, keys, obs))
        if isinstance(space, gym.spaces.Box):
            actions = actions.clip(space.low, space.high)
        for i in sorted(playing):
            obs[i], reward, terminated, truncated, _ = envs[i].step(actions[i])
            totals[i] += reward
            if terminated or truncated:
                playing.remove(i)
    return totals


def timed(function, *args):
    start = time.process_time()
    result = jax.block_until_ready(function(*args))
    return result, time.process_time() - start


def only_agent(runs):
    return jax.tree.map(lambda x: x[0], runs.agent)


def train(name, side):
    """The times of one side, and for gymjax the scores of its policies."""
    task, config = TASKS[name], gymjax.config.load(EXAMPLES / f"ppo_{name}.yaml", ppo.Config)
    if name == "breakout":
        importlib.import_module("minatar.gym")  # Its slow import is not part of the setup.
    keys = jax.random.split(jax.random.key(config.seed), (task.seeds, 1))

    def set_up():
        if side == "gymnax":
            env = gymjax.wrap(gymnax.make(task.gymnax_id)[0])
        else:
            env = ppo.make_env(gymjax.config.replace(config, {"backend": "jax"}))
        trainer = ppo.Trainer(env, config)
        trainer.advance.lower(trainer.begin(keys[0])).compile()
        return ppo.prepare(env), trainer

    (env, trainer), setup = timed(set_up)
    stretch = trainer.updates_per_stretch * trainer.steps_per_update
    result = {"setup": setup, "seconds": [], "steps": [], "scores": []}

    def compare(label, agent, greedy):
        arguments = agent, greedy, task.horizon
        seed = 1 + len(result["scores"])
        compiled = returns_in_jax(env, *arguments, 1000, seed)
        original = returns_in_gymnasium(config.env, *arguments, 300, seed)
        pair = [[x.mean(), x.std(ddof=1) / np.sqrt(len(x))] for x in (compiled, original)]
        result["scores"].append([label, *pair])

    for seed, key in enumerate(keys):
        # Only the first seed of the compiled env goes on after the task is solved.
        to_the_end = side == "gymjax" and seed == 0
        runs, seconds = timed(trainer.begin, key)
        if to_the_end:
            compare("untrained, sampling", only_agent(runs), greedy=False)
        solved = None
        for done in range(1, trainer.stretches + 1):
            (runs, _), spent = timed(trainer.advance, runs)
            seconds += spent
            if task.goal is None:
                solved = seconds, done * stretch
            elif solved is None:
                returns = returns_in_jax(env, only_agent(runs), True, task.horizon, 200, 0)
                solved = (seconds, done * stretch) if returns.mean() >= task.goal else None
            if solved and task.goal is not None and not to_the_end:
                break
            if to_the_end and done == 2:
                compare(f"after {done * stretch:,} steps, sampling", only_agent(runs), greedy=False)
        if to_the_end:
            greedy = task.goal is not None
            compare("trained" + ("" if greedy else ", sampling"), only_agent(runs), greedy)
        if solved:
            result["seconds"].append(solved[0])
            result["steps"].append(solved[1])
    return result


def print_times(results):
    print(
        "\n| Task | Env from | Seeds done | Steps | Training, s | Setup, s | Total, s | µs/step |"
    )
    print("|---" * 8 + "|")
    for (name, side), result in results.items():
        seconds, steps = (result[key] or [np.nan] for key in ("seconds", "steps"))
        middle = statistics.median(seconds)
        print(
            f"| {name} | {side} | {len(result['steps'])} of {TASKS[name].seeds} "
            f"| {statistics.median(steps):,.0f} "
            f"| {middle:.2f} ({min(seconds):.2f} to {max(seconds):.2f}) | {result['setup']:.1f} "
            f"| {middle + result['setup']:.1f} | {1e6 * sum(seconds) / sum(steps):.1f} |"
        )


def print_scores(results):
    print("\n| Task | Policy | Compiled env | Gymnasium's env |\n|---|---|---|---|")
    for (name, _), result in results.items():
        for label, *scores in result["scores"]:
            shown = " | ".join(f"{mean:.2f} ± {error:.2f}" for mean, error in scores)
            print(f"| {name} | {label} | {shown} |")


def shortfalls(name, result):
    task, scores = TASKS[name], result["scores"]
    if len(result["steps"]) < task.seeds:
        yield f"{name}: a seed did not reach the goal"
    for label, (compiled, error), (original, other_error) in scores:
        if abs(compiled - original) > 3 * np.hypot(error, other_error):
            yield f"{name}, {label}: the two scores differ"
    untrained, trained = scores[0][2][0], scores[-1][2][0]
    if trained < (5 * untrained if task.goal is None else task.goal):
        yield f"{name}: the trained policy scores only {trained:.1f} on Gymnasium's env"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        return print(json.dumps(train(options.tasks[0], options.side)))
    print(", ".join(f"{p} {importlib.metadata.version(p)}" for p in ("jax", "gymnax", "gymnasium")))
    results = {}
    for name in options.tasks:
        for side in SIDES:
            command = [sys.executable, __file__, "--tasks", name, "--side", side]
            results[name, side] = json.loads(subprocess.check_output(command).splitlines()[-1])
    print_times(results)
    print_scores(results)
    problems = [
        text for name in options.tasks for text in shortfalls(name, results[name, "gymjax"])
    ]
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
