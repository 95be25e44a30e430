import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gymjax
from gymjax._rollout.lanes import Lanes
from gymjax.wrappers import NormalizeObservation, TimeLimit
from tests.core.small_envs import KEY, Walk

MANY = 70_000
LAST_OBS = (lambda _, step: step.next_obs, np.zeros(2, np.float32))


@pytest.fixture(scope="module")
def env():
    return TimeLimit(gymjax.make("MountainCar-v0", backend="jax"), 3)


@pytest.mark.slow
@pytest.mark.parametrize("devices", [None, jax.devices()[:1]])
def test_lanes_in_blocks_equal_those_of_one_batch(env, devices):
    params = env.params.replace(force=jnp.linspace(0.001, 0.002, MANY))
    folded = gymjax.rollout(env, None, KEY, 5, MANY, params=params, fold=LAST_OBS, devices=devices)
    whole = gymjax.rollout(env, None, KEY, 5, MANY, params=params)
    np.testing.assert_array_equal(folded.value, whole.next_obs[-1])
    chex.assert_trees_all_equal(*(jax.tree.leaves(each.end) for each in (folded, whole)))


def test_only_many_independent_lanes_are_divided(env):
    def size(env, count):
        return Lanes(count, (), None).block_size(env)

    assert size(env, MANY) == size(NormalizeObservation(env, shared=False), MANY) == 14_000
    assert size(NormalizeObservation(env), MANY) is None
    assert size(Walk(), MANY) is None
    assert size(env, 65_536) is None
    assert size(env, 65_537) is None  # A prime.
