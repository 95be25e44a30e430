"""Save a batch of envs with Orbax, and go on from there in another process.

Run `python examples/checkpoint.py checkpoints` twice: the second run resumes. Together they print
what one run with `--rounds 4` does.
"""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp

import gymjax
from gymjax.wrappers import AutoReset, NormalizeObservation

NUM_ENVS, STEPS_PER_ROUND = 16, 100


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the checkpoints are kept")
    parser.add_argument("--rounds", type=int, default=2, help="rounds to play, saving after each")
    args = parser.parse_args(arguments)

    # The vmaps below are over the lanes of one run, which share their statistics.
    env = AutoReset(NormalizeObservation(gymjax.make("CartPole-v1", backend="jax"), shared=True))

    @jax.jit
    def play(states, obs):
        def step(carry, _):
            states, obs = carry
            lean = obs[:, 2] > 0
            states, timestep = jax.vmap(env.step)(states, lean.astype(int))
            return (states, timestep.obs), timestep.done

        (states, obs), done = jax.lax.scan(step, (states, obs), length=STEPS_PER_ROUND)
        return states, obs, done.sum()

    options = ocp.CheckpointManagerOptions(max_to_keep=2)
    with ocp.CheckpointManager(args.folder.resolve(), options=options) as manager:
        finished = manager.latest_step() or 0
        if finished:
            # With no target, Orbax gives back what was saved, whichever release exported it.
            saved = manager.restore(finished, args=ocp.args.StandardRestore())
            states, obs = env.import_state(saved["envs"]), jnp.asarray(saved["obs"])
        else:
            keys = jax.random.split(jax.random.key(0), NUM_ENVS)
            states, first = jax.jit(jax.vmap(env.reset))(keys)
            obs = first.obs

        for number in range(finished + 1, finished + 1 + args.rounds):
            states, obs, episodes = play(states, obs)
            env.raise_if_failed(states)
            # The policy needs the last observation, which is not part of the state.
            checkpoint = {"envs": env.export_state(states), "obs": np.asarray(obs)}
            manager.save(number, args=ocp.args.StandardSave(checkpoint))
            print(f"round {number}: {episodes} episodes ended, mean observation {obs.mean():.9g}")


if __name__ == "__main__":
    main()
