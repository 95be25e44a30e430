"""The sections of speed.py that put compiled envs beside gymnax's hand ports."""

import gymnasium as gym
import numpy as np

from speed_sections.processes import first_result
from speed_sections.rollouts import (
    GYMNAX_IDS,
    LIBRARIES,
    MINATAR,
    draw_actions,
    make_original,
    make_port,
    policy_side,
    side,
)
from speed_sections.timing import CLASSIC, chosen, seconds, size, take_turns

# Runs of a few milliseconds at least, and trajectories of 300 MB at most.
STEPS_BY_BATCH = {1: 100_000, 64: 5_000, 65_536: 50}
GAME_SIZES = {
    "FrozenLake-v1": (200, 4096),
    **dict.fromkeys(MINATAR, (100, 1024)),
    "MinAtar/Seaquest-v1": (50, 1024),
}


def compare(env_id, steps, count, make_side=side, **turns):
    sides = {library: make_side(library, env_id, steps, count) for library in LIBRARIES}
    return {"steps": steps, "envs": count, **take_turns(sides, **turns)}


def sync_rate(env_id, count):
    actions = draw_actions(env_id, 7, count)
    mode = gym.vector.AutoresetMode.SAME_STEP
    envs = gym.vector.SyncVectorEnv([lambda: gym.make(env_id)] * count, autoreset_mode=mode)
    envs.reset(seed=0)
    # Gymnasium checks each env's first two steps.
    for batch in actions[:2]:
        envs.step(batch)
    timed = actions[2:]
    return len(timed) * count / seconds(lambda: [envs.step(batch) for batch in timed])


def first_results(env_id, options):
    waits = {"gymjax": [], "gymnax": []}
    for _ in range(1 if options.smoke else 3):
        for library, own in waits.items():
            # Importing gymnax warms JAX up, so both sides do it before their clocks start.
            own.append(first_result(library, env_id, options, imports=["gymnax"])["seconds"])
    return {library: min(own) for library, own in waits.items()}


def classic(options):
    steps, count = size(options)
    for env_id in chosen(CLASSIC, options):
        figures = compare(env_id, steps, count)
        if not options.quick:
            figures |= {"sync": sync_rate(env_id, count), "first": first_results(env_id, options)}
        yield env_id, figures


def batches(options):
    for env_id in chosen(CLASSIC, options):
        for count, steps in STEPS_BY_BATCH.items():
            yield f"{env_id} x {count}", compare(env_id, *size(options, steps, count), budget=1)


def require_alike(env_id):
    """Raise unless the port has the original's actions, and its map and odds or its screen."""
    original, (port, params) = make_original(env_id), make_port(env_id)
    env = original.unwrapped
    pairs = {"actions": (env.action_space.n, port.num_actions)}
    if env_id in MINATAR:
        pairs["action set"] = env.action_set, port.action_set
        pairs["screen"] = env.observation_space.shape, port.observation_space(params).shape
    else:
        slip = (1 - port.success_rate) / 2 if port.is_slippery else 0
        pairs["map"] = [["SFHG".index(t.decode()) for t in row] for row in env.desc], port.desc
        pairs["odds"] = [outcome[0] for outcome in env.P[0][0]], [slip, 1 - 2 * slip, slip]
        pairs["time limit"] = original.spec.max_episode_steps, params.max_steps_in_episode
    for what, (expected, found) in pairs.items():
        np.testing.assert_allclose(found, expected, err_msg=f"{GYMNAX_IDS[env_id]}: other {what}")


def games(options):
    for env_id in chosen(GAME_SIZES, options):
        require_alike(env_id)
        yield env_id, compare(env_id, *size(options, *GAME_SIZES[env_id]), budget=2)


def policy(options):
    """CartPole, or the classic envs that are asked for."""
    for env_id in chosen(CLASSIC, options) if options.envs else ["CartPole-v1"]:
        yield env_id, compare(env_id, *size(options), policy_side, budget=2)
