"""Blackjack's mean return under a fixed policy, compiled and in Python, with nothing replayed.

    python tests/benchmarks/blackjack.py --games 1000000

It exits with an error if the two are more than three standard errors apart.
"""

import argparse
import sys

import gymnasium as gym
import jax
import numpy as np

import gymjax

# A player who draws below 17 has stopped after this many steps, even with aces alone.
LONGEST_GAME = 13
BATCH = 20_000


def policy(obs):
    return (obs[0] < 17) * 1


def python_returns(games):
    env, returns = gym.make("Blackjack-v1").unwrapped, np.zeros(games)
    env.reset(seed=0)
    for game in range(games):
        obs, over = env.reset()[0], False
        while not over:
            obs, returns[game], over, _, _ = env.step(policy(obs))
    return returns


def compiled_returns(games):
    """Those of each lane's first game, so that short games count no more than long ones."""
    env, returns = gymjax.make("Blackjack-v1", backend="jax"), []
    for batch in range(-(-games // BATCH)):
        key = jax.random.key(batch)
        run = gymjax.rollout(env, lambda key, obs: policy(obs), key, LONGEST_GAME, BATCH)
        done = np.asarray(run.done)
        assert done.any(axis=0).all()
        returns.append(np.asarray(run.reward)[done.argmax(axis=0), np.arange(BATCH)])
    return np.concatenate(returns)[:games].astype(float)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--games", type=int, default=1_000_000)
    games = parser.parse_args().games
    sides = {"compiled": compiled_returns(games), "Python": python_returns(games)}
    errors = {name: returns.std() / np.sqrt(games) for name, returns in sides.items()}
    for name, returns in sides.items():
        print(f"{name}: {returns.mean():.4f} ± {errors[name]:.4f}")
    apart = abs(sides["compiled"].mean() - sides["Python"].mean()) / np.hypot(*errors.values())
    print(f"{apart:.2f} standard errors apart")
    sys.exit(int(apart > 3))


if __name__ == "__main__":
    main()
