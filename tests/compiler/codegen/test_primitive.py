"""A compiled step under each of JAX's transformations, on both code generators."""

import gc
import re
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.core import jaxpr_as_fun

from gymjax._compiler.codegen.llvm import handler
from gymjax.wrappers import AutoReset
from tests.compiler.codegen.ledger import (
    GENERATORS,
    ORDERS,
    TOLERANCE,
    Ledger,
    assert_stands_like,
    in_python,
    ledger,
    played,
)
from tests.compiler.env_support import KEY, Scalar, compiled

on_both = pytest.mark.parametrize("generator", GENERATORS)


def one_by_one(step, state):
    for order in ORDERS:
        state, _ = step(state, order)
    return state


def in_a_while_loop(step, state):
    def turn(carry):
        return carry[0] + 1, step(carry[1], jnp.asarray(ORDERS)[carry[0]])[0]

    return lax.while_loop(lambda carry: carry[0] < len(ORDERS), turn, (0, state))[1]


def in_a_branch(step, state):
    def maybe(state, order):
        return lax.cond(order > 0, lambda: step(state, order)[0], lambda: state), None

    return lax.scan(maybe, state, np.insert(ORDERS, 2, -1))[0]


def without_jit(step, state):
    with jax.disable_jit():
        return lax.scan(step, state, ORDERS)[0]


def under_strict_rules(step, state):
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        return jax.jit(one_by_one, static_argnums=0)(step, state)


WAYS = {
    "plain": one_by_one,
    "jit": lambda step, state: one_by_one(jax.jit(step), state),
    "donated": lambda step, state: one_by_one(jax.jit(step, donate_argnums=0), state),
    "scan": lambda step, state: lax.scan(step, state, ORDERS)[0],
    "checkpoint": lambda step, state: lax.scan(jax.checkpoint(step), state, ORDERS)[0],
    "while": in_a_while_loop,
    "cond": in_a_branch,
    "disable_jit": without_jit,
    "strict": under_strict_rules,
}


@on_both
@pytest.mark.parametrize("way", WAYS)
def test_steps_keep_64_bits(generator, way):
    env = ledger(generator)
    state = WAYS[way](env.step, env.reset(KEY)[0])
    assert_stands_like(env, state, in_python()[0], TOLERANCE[generator])
    assert max(leaf.dtype.itemsize for leaf in jax.tree.leaves(state)) == 4


@on_both
def test_nested_lanes_with_params_that_only_some_axes_have(generator):
    env, fees, strides = ledger(generator), np.float32([0.5, 2**-10]), np.int32([-7, 1, 2**31 - 1])
    orders = ORDERS[:, None] * np.float32([1, 2])

    def cell(fee, stride, orders):
        return played(env, orders, env.params.replace(fee=fee, stride=stride))[0]

    grid = jax.vmap(jax.vmap(jax.vmap(cell, (None, None, 1)), (None, 0, None)), (0, None, None))
    with jax.numpy_dtype_promotion("strict"):
        exported = env.export_state(jax.jit(grid)(fees, strides, orders))
    for i, j, k in np.ndindex(2, 3, 2):
        original = in_python(orders[:, k], fee=float(fees[i]), stride=int(strides[j]))[0]
        assert exported["cash"][i, j, k] == original.cash
        assert exported["serial"][i, j, k] == original.serial


@on_both
@pytest.mark.parametrize("batch", [(0,), (2, 0)])
def test_an_empty_batch(generator, batch):
    def lane(orders):
        return played(AutoReset(ledger(generator)), orders)[1]

    lanes = jax.vmap(jax.vmap(lane)) if batch[1:] else jax.vmap(lane)
    assert np.asarray(jax.jit(lanes)(np.zeros((*batch, 4), "f"))).shape == (*batch, 4)


def python_total(x):
    """Of the first order, which can have more digits than the space's, and the fee."""
    return in_python([x[0], *ORDERS[1:]], fee=x[1])[1].sum()


def differences(function, x, h=2.0**-6):
    return np.array([(function(x + d) - function(x - d)) / (2 * h) for d in h * np.eye(len(x))])


def total(env, x):
    return played(
        env, jnp.asarray(ORDERS).at[0].set(x[0].astype("f")), env.params.replace(fee=x[1])
    )[1].sum()


POINT = np.array([0.5, 0.01])
FIRST_ORDER = {
    "forward": jax.jacfwd,
    "reverse": jax.grad,
    "checkpoint": lambda function: jax.grad(jax.checkpoint(function)),
}


@pytest.mark.parametrize("x64", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("mode", FIRST_ORDER)
def test_gradients_match_finite_differences(mode, x64):
    with jax.enable_x64(x64):
        found = jax.jit(FIRST_ORDER[mode](lambda x: total(ledger(), x)))(POINT)
    np.testing.assert_allclose(found, differences(python_total, POINT), rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("outer", ["forward", "reverse"])
def test_second_derivatives_match_finite_differences(outer):
    found = jax.jit(FIRST_ORDER[outer](lambda x: jax.grad(lambda x: total(ledger(), x))(x)[0]))
    expected = differences(lambda x: differences(python_total, x)[0], POINT)
    np.testing.assert_allclose(found(POINT), expected, rtol=1e-4)


class Logistic(Scalar):
    """Chaotic: a difference in the last bit shows in the reward."""

    rate = 3.9

    def move(self, action):
        x = 0.3 + action / 10
        for _ in range(80):
            x = self.rate * x - self.rate * x * x
        return x


def test_values_are_pythons_with_a_gradient_too():
    env = compiled(Logistic())

    def reward(rate):
        return env.step(env.reset(KEY)[0], 1, env.params.replace(rate=rate))[1].reward

    values = jax.jit(reward)(3.9), jax.jit(jax.value_and_grad(reward))(3.9)[0]
    expected = np.float32(Logistic().move(1)) if handler.IS_SUPPORTED else values[0]
    assert values == (expected, expected)


def test_a_derivative_follows_the_branch_of_64_bits():
    class Edge(Scalar):
        gain = 1.0

        def move(self, action):
            return 2 * self.gain if self.gain + 1e-12 > 1 else 3 * self.gain

    env = compiled(Edge())
    state = env.reset(KEY)[0]
    slope = jax.grad(lambda gain: env.step(state, 0, env.params.replace(gain=gain))[1].reward)
    assert slope(1.0) == 2


class Costly(Scalar):
    def step(self, action):
        info = {"table": np.exp(np.arange(777.0) / (action + 800)), "share": 1 / int(action)}
        return np.zeros(1), 1.0, False, False, info


@on_both
def test_an_unused_output_is_not_computed_and_still_fails(generator):
    env = compiled(Costly(), kernel=generator == "kernel")
    state = env.reset(KEY)[0]
    whole = jax.jit(jax.vmap(lambda action: env.step(state, action)))
    lean = jax.jit(lambda actions: whole(actions)[0].failure)
    actions = np.arange(3)
    assert "777" in whole.lower(actions).compile().as_text().partition("FileNames")[0]
    assert not re.search(r"\b777\]", lean.lower(actions).compile().as_text())
    np.testing.assert_array_equal(lean(actions), whole(actions)[0].failure)
    assert list(lean(actions) != 0) == [True, False, False]


@on_both
def test_threads_lower_and_run_one_env_at_once(generator):
    env = compiled(Ledger(), kernel=generator == "kernel")

    def run(lanes):
        orders = np.tile(ORDERS, (lanes, 1))
        state = jax.jit(jax.vmap(lambda orders: played(env, orders)[0]))(orders)
        return state, jax.config.jax_enable_x64

    with ThreadPoolExecutor(4) as pool:
        for state, has_x64 in pool.map(run, [1, 2, 500, 500]):
            assert_stands_like(env, state, in_python()[0], TOLERANCE[generator])
            assert not has_x64


@pytest.mark.slow
@on_both
def test_what_was_compiled_for_an_env_is_freed_with_it(generator):
    def used():
        env = compiled(Ledger(), kernel=generator == "kernel")
        jax.vmap(AutoReset(env).step, (None, 0))(env.reset(KEY)[0], ORDERS)
        without_jit(env.step, env.reset(KEY)[0])
        jax.grad(lambda order: env.step(env.reset(KEY)[0], order)[1].reward)(1.0)
        routines = [entry.routine for entry in env._program._entries.values()]
        return [weakref.ref(each) for each in (env, *routines, *(r._code for r in routines))]

    references = used()
    # Each round empties entries of JAX's weak caches, which held the keys of others.
    while gc.collect():
        pass
    assert [each() for each in references if each()] == []


def test_a_trace_outlives_its_env():
    traced = jax.make_jaxpr(lambda orders: played(compiled(Ledger()), orders)[1][-1])(ORDERS)
    while gc.collect():
        pass
    reward, slopes = jax.value_and_grad(lambda x: jaxpr_as_fun(traced)(x)[0])(ORDERS)
    assert reward == np.float32(in_python()[1][-1])
    np.testing.assert_allclose(slopes, 2 * 0.01 * ORDERS, rtol=1e-6)
