"""Free runs, with nothing replayed: no draw tells anything about another."""

import gymnasium as gym
import jax
import numpy as np
import pytest

import gymjax
from gymjax.wrappers import AutoReset
from tests.compiler.env_support import KEY, compiled, made


class Noise(gym.Env):
    action_space = gym.spaces.Discrete(1)
    observation_space = gym.spaces.Box(0, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.float32([self.np_random.random()]), {}

    def step(self, action):
        self.t += 1
        return np.float32([self.np_random.random()]), 0.0, self.t == 2, False, {}


def assert_uncorrelated(columns):
    """Each column is one draw, in many lanes."""
    columns = np.asarray(columns, float)
    correlations = np.corrcoef(columns) - np.eye(len(columns))
    assert np.abs(correlations).max() < 5.5 / np.sqrt(columns.shape[1])


def test_resets_and_steps_of_a_rollout_draw_apart():
    run = gymjax.rollout(compiled(Noise()), None, KEY, 6, 20_000)
    assert_uncorrelated([*run.obs[::2, :, 0], *run.next_obs[:, :, 0]])


@pytest.mark.parametrize("options", [None, {"level": 1}])
def test_resets_and_steps_draw_apart_when_the_next_step_resets(options):
    env = AutoReset(compiled(Noise()), mode="next_step")

    def draws(key):
        state, first = env.reset(key, options=options)
        return first.obs[0], jax.lax.scan(env.step, state, np.zeros(7, int))[1].obs[:, 0]

    first, later = jax.jit(jax.vmap(draws))(jax.random.split(KEY, 20_000))
    assert_uncorrelated([first, *later.T])


def test_the_first_card_taken_in_blackjack_is_not_the_dealers():
    run = gymjax.rollout(made("Blackjack-v1"), lambda key, obs: 1, KEY, 1, 50_000)
    (before, dealer, _), (after, _, _) = jax.tree.map(np.asarray, (run.obs, run.next_obs))
    # From 11 to 21 without an ace that counts as 11, the sum grows by the card's own value.
    plain = (before >= 11) & (np.asarray(run.obs[2]) == 0)
    same = np.mean((after - before == dealer)[plain])
    assert same == pytest.approx(9 / 169 + 16 / 169, abs=0.01)
