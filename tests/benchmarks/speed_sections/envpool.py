"""The section of speed.py that puts compiled envs beside EnvPool's C++ ports.

EnvPool has one thread, on the same core. Its trajectory is kept too, and the calls in which it only
resets an env count as steps.
"""

import contextlib
import importlib
import warnings

import envpool
import gymnasium as gym
from corpus import CORPUS

import gymjax
from speed_sections.rollouts import draw_actions, ours, side
from speed_sections.timing import chosen, rate_of, size, take_turns

BATCHES = (64, 512, 4096)
ENV_STEPS = 32_768
# The corpus's packages that EnvPool ports. Its Knapsack-v1 and TSP-v1 are Jumanji's, other tasks.
PORTED = ("highway_env", "minigrid")


def shared_ids():
    """The ids that EnvPool shares with Gymnasium's own envs and with the corpus."""
    ids = [i for i, spec in gym.registry.items() if str(spec.entry_point).startswith("gymnasium.")]
    for package in PORTED:
        importlib.import_module(package)
        ids += [env_id for env_id, entry in CORPUS.items() if entry["import"] == package]
    offered = set(envpool.list_all_envs())
    return [env_id for env_id in ids if env_id in offered]


def why_left_out(env_id):
    try:
        ours(env_id)
    except gymjax.CompileError:
        return "does not compile"
    except (gym.error.DependencyNotInstalled, ImportError):
        return "needs a package that is not installed"
    return None


def pool_side(stack, env_id, steps, count):
    pool = envpool.make_gymnasium(env_id, num_envs=count, num_threads=1)
    stack.callback(pool.close)
    pool.reset()
    actions = draw_actions(env_id, steps, count)
    return rate_of(lambda: [pool.step(batch) for batch in actions], steps * count)


def compare(env_id, options):
    if reason := why_left_out(env_id):
        return {"left out": reason}
    with contextlib.ExitStack() as stack:
        sides = {"gymjax": side("gymjax", env_id, *size(options))}
        for batch in BATCHES:
            sides[batch] = pool_side(stack, env_id, *size(options, ENV_STEPS // batch, batch))
        best = take_turns(sides, turns=5, budget=1)
    return {"gymjax": best.pop("gymjax"), "envpool": best}


def beside_envpool(options):
    for env_id in chosen(shared_ids(), options):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*(is out of date|precision lowered)")
            figures = compare(env_id, options)
        yield env_id, figures
