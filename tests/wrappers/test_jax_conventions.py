"""Wrappers, native envs and `rollout` under donation, strict promotion, meshes and shard_map.

The meshes have all the devices of this process. One is enough to check the types.
"""

import contextlib
import enum

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import gymjax
from gymjax import rollout, wrappers
from tests.core.small_envs import KEY, keys
from tests.wrappers.test_own_wrappers import Hooked, Written, slow

Side = enum.Enum("Side", "LEFT RIGHT")


class Lookup(gymjax.Env):
    """Its state holds a constant, its own array, the action and the observation."""

    observation_space = spaces.Box(-9, 9, (2,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self):
        self.table = jnp.arange(8.0).reshape(4, 2)

    def initial(self, key, params):
        obs = jnp.zeros(2)
        return (0, self.table, jnp.zeros(1), obs), gymjax.TimeStep(obs)

    def transition(self, key, state, action, params):
        obs = self.table[(jax.random.key_data(key)[0] % 4).astype(int)]
        return (state[0] + 1, self.table, action, obs), gymjax.TimeStep(obs, 1, state[0] > 1)


def stack(mode, shared=True):
    env = wrappers.TimeLimit(Hooked(Written(Lookup())), 3)
    env = wrappers.ClipAction(wrappers.RescaleAction(wrappers.AutoReset(env, mode), 0, 1))
    env = wrappers.RecordEpisodeStatistics(wrappers.NormalizeObservation(env, shared=shared))
    env = wrappers.FlattenObservation(wrappers.NormalizeReward(env, shared=shared))
    return wrappers.FrameStackObservation(env, 2)


def buffers(tree):
    return [leaf.unsafe_buffer_pointer() for leaf in jax.tree.leaves(tree)]


def test_every_result_has_an_array_of_its_own():
    inner, action = Lookup(), jnp.zeros(1)
    for env in (inner, wrappers.AutoReset(wrappers.FrameStackObservation(inner, 2))):
        first = env.reset(KEY)
        found = buffers((inner.table, action, first, env.step(first[0], action)))
        assert len(set(found)) == len(found)


@pytest.mark.longest
def test_donating_the_end_of_a_rollout_spares_the_params():
    params = jnp.zeros(100)
    steps = rollout(Lookup(), None, KEY, 1, params=params)
    found = buffers((params, steps))
    assert len(set(found)) == len(found)


def play(env, key):
    state, first = env.reset(key)
    return jax.lax.scan(
        lambda carry, a: (env.step(carry[0], a), a), (state, first), jnp.ones((2, 1))
    )[0]


def mesh_of(kind):
    return jax.make_mesh((jax.device_count(),), ("lanes",), axis_types=(kind,))


@pytest.mark.parametrize("mode", ["same_step", slow("next_step")])
def test_a_full_stack_traces_in_a_checked_shard_map_with_strict_rank_promotion(mode):
    env = stack(mode)

    def train(keys):
        def own(key, obs):
            return jnp.ones(1) * jax.lax.axis_index("lanes") + obs[0, :1]

        by_hand = jax.vmap(lambda key: play(env, key))(keys)
        return by_hand, rollout(env, own, KEY, 2, 2).end

    spread = jax.shard_map(
        train, mesh=mesh_of(AxisType.Auto), in_specs=P("lanes"), out_specs=P("lanes")
    )
    with jax.numpy_rank_promotion("raise"):
        assert jax.eval_shape(spread, keys(8))[0][1].obs.shape == (8, 2, 2)


@pytest.mark.parametrize(("mode", "is_set"), [("same_step", True), slow("next_step", False)])
def test_a_full_stack_is_sharded_like_its_keys_on_explicit_axes(mode, is_set):
    env, mesh = stack(mode), mesh_of(AxisType.Explicit)
    spread = jax.device_put(keys(8), NamedSharding(mesh, P("lanes")))

    def train(key):
        def policy(key, obs):
            return jnp.tanh(obs[0, :1])

        return play(env, key), rollout(env, policy, key, 2, 2).reward

    with jax.set_mesh(mesh) if is_set else contextlib.nullcontext():
        types = jax.make_jaxpr(jax.vmap(train))(spread).out_avals
    assert {each.sharding.spec[0] for each in types} == {"lanes"}


class Scales(gymjax.Env):
    observation_space = action_space = spaces.Dict(
        [(key, spaces.Discrete(2)) for key in (Side.RIGHT, Side.LEFT, 0, "name")]
    )

    def initial(self, key, params):
        return 0, gymjax.TimeStep(dict.fromkeys(self.observation_space, 0), info={2: 0, 1: 0})

    def transition(self, key, state, action, params):
        return 0, gymjax.TimeStep(dict(reversed(action.items())), 1, True, info={1: 1, 2: 2})


@pytest.mark.longest
def test_dict_keys_that_jax_cannot_sort():
    def policy(key, obs):
        return {"name": 0, 0: 0, Side.LEFT: 1 - obs[Side.LEFT][0], Side.RIGHT: 0}

    env = wrappers.RecordEpisodeStatistics(wrappers.FrameStackObservation(Scales(), 2))
    steps = rollout(env, policy, KEY, 1)
    assert steps.next_obs[Side.LEFT].tolist() == [[[0, 1]]]
    assert steps.info[2] == 2

    env = wrappers.AutoReset(wrappers.FlattenObservation(env))
    state, first = jax.eval_shape(env.reset, KEY)
    later = jax.eval_shape(lambda s: env.step(s, dict.fromkeys(env.action_space, 0)), state)[1]
    assert jax.tree.structure(first) == jax.tree.structure(later)


@pytest.mark.longest
def test_flattening_a_discrete_observation_outside_its_space_fails_the_lane():
    env = wrappers.FlattenObservation(Scales())
    with pytest.raises(IndexError, match="outside its space"):
        rollout(env, lambda key, obs: dict.fromkeys(env.action_space, np.int32(2)), KEY, 1)
