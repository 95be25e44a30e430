"""A compiled env under JAX's conventions: meshes, shard_map, donation and strict promotion.

The mesh has all the devices of this process. One is enough to check the types.
"""

import contextlib
import functools

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import gymjax
from gymjax.wrappers import AutoReset
from tests.compiler.codegen.ledger import ORDERS, in_python, ledger, played
from tests.devices.test_devices import run_together

LANES = 8


class Yard(gym.Env):
    """It has a table, a large array, a list, loops of both kinds, constant state and a param."""

    action_space = gym.spaces.Discrete(3)
    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,), np.float32)

    def __init__(self):
        self.rate = 0.5
        self.prices = np.arange(40.0) % 7

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.grid, self.queue, self.t = np.zeros((12, 12), int), [], 0
        self.level = float(self.np_random.integers(1, 30))
        return np.zeros(3, np.float32), {"kind": 1}

    def step(self, action):
        self.t += 1
        self.queue.append(int(self.np_random.integers(12)))
        for job in self.queue:
            self.grid[job, action] += 1
        load = self.level
        while load > 1:
            load *= self.rate
        spread = (self.grid * self.prices[:12]).sum()
        obs = np.array([spread, load, len(self.queue)], np.float32)
        return obs, load * self.prices[self.queue[0] + action], self.t > action, False, {"kind": 2}


@functools.cache
def yard():
    return gymjax.wrap(Yard(), backend="jax", capacities={"*": 4})


def play(env, key, rate=None):
    params = None if rate is None else env.params.replace(rate=rate)
    state, first = env.reset(key, params)
    state, steps = jax.lax.scan(lambda s, a: env.step(s, a, params), state, np.array([1, 2, 0]))
    return first.obs, steps.obs, steps.reward, steps.done


def inputs():
    return jax.random.split(jax.random.key(0), LANES), jnp.full(LANES, 0.25)


@functools.cache
def on_one_device():
    return jax.jit(jax.vmap(functools.partial(play, AutoReset(yard()))))(*inputs())


def mesh_of(kind):
    return jax.make_mesh((jax.device_count(),), ("lanes",), axis_types=(kind,))


def spread(tree, mesh):
    return jax.device_put(tree, NamedSharding(mesh, P("lanes")))


def assert_equal(found, expected):
    jax.tree.map(np.testing.assert_array_equal, found, expected)


@pytest.mark.skipif(jax.device_count() == 1, reason="the last test runs this on four devices")
@pytest.mark.parametrize("kind", [AxisType.Explicit, AxisType.Auto])
def test_sharded_lanes_equal_unsharded_ones(kind):
    mesh = mesh_of(kind)
    found = jax.jit(jax.vmap(functools.partial(play, AutoReset(yard()))))(*spread(inputs(), mesh))
    assert_equal(found, on_one_device())


@pytest.mark.skipif(jax.device_count() == 1, reason="the last test runs this on four devices")
def test_lanes_inside_shard_map_equal_unsharded_ones():
    mesh = mesh_of(AxisType.Auto)
    lanes = jax.vmap(functools.partial(play, AutoReset(yard())))
    found = jax.jit(jax.shard_map(lanes, mesh=mesh, in_specs=P("lanes"), out_specs=P("lanes")))
    assert_equal(found(*inputs()), on_one_device())


@pytest.mark.skipif(jax.device_count() == 1, reason="the last test runs this on four devices")
@pytest.mark.parametrize("way", ["auto", "explicit", "shard_map", "half_manual"])
def test_sharded_values_and_gradients_are_the_unsharded_ones(way):
    env, orders = ledger(), np.linspace(0.5, 2, LANES, dtype="f")[:, None] * ORDERS

    def lane(orders, fee):
        state, _ = env.reset(jax.random.key(orders[0].astype(int)))
        return played(env, orders, env.params.replace(fee=fee), state)[1]

    lanes = jax.vmap(lane, (0, None))
    kind = AxisType.Explicit if way == "explicit" else AxisType.Auto
    mesh = jax.make_mesh((2, 2), ("lanes", "copies"), axis_types=(kind, kind))
    if manual := {"shard_map": {"lanes", "copies"}, "half_manual": {"lanes"}}.get(way):
        specs = {"in_specs": (P("lanes"), P()), "out_specs": P("lanes")}
        lanes = jax.shard_map(lanes, mesh=mesh, axis_names=manual, **specs)
    with jax.set_mesh(mesh):
        arguments = spread(orders, mesh), 0.01
        program = jax.jit(lanes).lower(*arguments).compile()
        rewards = program(*arguments)
        slopes = jax.jit(jax.grad(lambda *x: lanes(*x)[:, -1].sum(), (0, 1)))(*arguments)
    assert ('target="gymjax_' in program.as_text()) == (way == "shard_map")
    assert "all-gather" not in program.as_text()
    np.testing.assert_allclose(rewards, [in_python(each)[1] for each in orders], rtol=1e-6)
    np.testing.assert_allclose(slopes[0], 2 * 0.01 * orders, rtol=1e-6)
    np.testing.assert_allclose(slopes[1], (orders**2).sum(), rtol=1e-6)


@pytest.mark.parametrize("is_set", [pytest.param(False, marks=pytest.mark.longest), True])
def test_every_result_is_sharded_like_the_keys(is_set):
    jit = jax.jit if is_set else lambda function: function
    env, mesh = gymjax.make("FrozenLake-v1"), mesh_of(AxisType.Explicit)
    keys, actions = spread((inputs()[0], jnp.ones(LANES, int)), mesh)
    with jax.set_mesh(mesh) if is_set else contextlib.nullcontext():
        state, first = jit(jax.vmap(env.reset))(keys)
        results = first, jit(jax.vmap(env.step))(state, actions)
    assert {jax.typeof(leaf).sharding.spec[0] for leaf in jax.tree.leaves(results)} == {"lanes"}


@pytest.mark.longest
@pytest.mark.parametrize(("mode", "manual"), [("next_step", False), ("same_step", True)])
def test_gradients_trace_on_a_mesh(mode, manual):
    env, mesh = AutoReset(yard(), mode), mesh_of(AxisType.Explicit)

    def total(rate, keys):
        return jax.vmap(lambda key: play(env, key, rate)[2])(keys).sum()

    slope = jax.grad(total)
    if manual:
        slope = jax.shard_map(slope, mesh=mesh, in_specs=(P(), P("lanes")), out_specs=P())
    with jax.set_mesh(mesh):
        assert jax.jit(slope).lower(0.25, spread(inputs()[0], mesh)).out_info.shape == ()


def test_params_stay_exact_in_a_wrapper_on_explicit_axes():
    env, mesh = AutoReset(ledger()), mesh_of(AxisType.Explicit)
    state, _ = env.reset(jax.device_put(jax.random.key(0), NamedSharding(mesh, P())))
    state, _ = env.step(state, 1.0, env.params.replace(fee=0.1))
    assert env.export_state(state)["cash"] == 1e6 - 0.1


def test_an_env_varies_only_along_the_axes_of_its_inputs():
    mesh = jax.make_mesh((jax.device_count(), 1), ("lanes", "copies"))

    def lane(keys):
        return play(AutoReset(yard()), keys[0])[2]

    with jax.set_mesh(mesh):
        mapped = jax.shard_map(lane, in_specs=P("lanes"), out_specs=P("lanes"))
        rewards = jax.eval_shape(mapped, spread(inputs()[0], mesh))
    assert rewards.shape == (3 * jax.device_count(),)


def test_strict_promotion_rules_do_not_reach_the_env():
    class Mixed(Yard):
        def step(self, action):
            corners = np.linspace(self.prices[:3], self.prices[3:6] + action, 5)
            drawn = self.np_random.gamma(corners + 1, self.prices[1:4])
            return drawn[0].astype(np.float32), float(np.round(self.level) % 3), False, False, {}

    def run(env):
        return jax.jit(jax.vmap(functools.partial(play, AutoReset(env))))

    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        for env in (yard(), gymjax.wrap(Mixed(), backend="jax")):
            assert jax.eval_shape(run(env), inputs()[0])[1].shape == (LANES, 3, 3)


class Echo(gym.Env):
    """Its arrays go from the action and the params to the state and the observation, unchanged."""

    action_space = gym.spaces.Box(-1, 1, (20,), np.float32)
    observation_space = gym.spaces.Tuple([action_space] * 3)

    def __init__(self):
        self.home = np.ones(20, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = self.np_random.random(20, np.float32)
        self.last = self.before = self.home.copy()
        return (self.goal, self.last, self.before), {}

    def step(self, action):
        oldest, self.before, self.last = self.before, self.last, action
        return (self.goal, self.last, oldest), 0.0, False, False, {}


def test_donating_a_state_deletes_nothing_else():
    env = gymjax.wrap(Echo(), backend="jax")
    key, action = jax.random.key(0), jnp.zeros(20)
    params = env.params.replace(home=jnp.full(20, 0.5))
    donating = jax.jit(env.step, donate_argnums=0)
    start, first = env.reset(key, params)
    state, second = env.step(start, action, params)
    state, third = donating(state, action, params)
    donating(state, action, params)
    kept = jax.tree.leaves((start, first, second, third, action, params))
    assert not any(leaf.is_deleted() for leaf in kept)
    donating(start, action, params)
    assert not any(leaf.is_deleted() for leaf in jax.tree.leaves((first, second, action, params)))


@pytest.mark.longest
def test_on_four_simulated_devices(tmp_path):
    chosen = ["-k", "unsharded_ones"]
    run_together([["pytest", "-q", "-p", "no:cacheprovider", __file__, *chosen]], 4, tmp_path)
