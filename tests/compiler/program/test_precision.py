"""`precision=32` narrows the floats of 64 bits, and nothing else."""

import pickle

import jax
import numpy as np
import pytest

import gymjax
from tests.compiler.codegen.ledger import GENERATORS, ORDERS, Ledger, in_python, ledger, played
from tests.compiler.env_support import KEY, Scalar, compiled
from tests.compiler.harness import on_both_generators, run_compiled

on_both = pytest.mark.parametrize("generator", GENERATORS)


@on_both
@pytest.mark.parametrize("x64", [False, True])
def test_floats_are_narrowed_and_integers_are_not(generator, x64):
    env = ledger(generator, 32)
    with jax.enable_x64(x64):
        state, rewards = played(env, params=env.params.replace(fee=0.3, stride=2**40 + 1))
        exported = env.export_state(state)
    # Python's float takes the dtype of a NumPy scalar.
    original = in_python(fee=np.float32(0.3), stride=2**40 + 1)[0]
    assert exported["cash"] == original.cash != in_python(fee=0.3)[0].cash
    assert exported["serial"] == original.serial
    assert rewards.dtype == (np.float64 if x64 else np.float32)


@pytest.mark.parametrize("precision", [32, 64])
def test_the_envs_float32_array_stays_float32(precision):
    env = ledger("kernel", precision)
    orders = env.export_state(played(env)[0])["orders"]
    np.testing.assert_array_equal(orders, in_python()[0].orders, strict=True)


@on_both
def test_an_integer_that_outgrows_64_bits_fails_its_lane(generator):
    env = ledger(generator, 32)
    state, rewards = played(env, params=env.params.replace(stride=2**62))
    assert list(np.isnan(rewards)) == [False, True, True, True]
    with pytest.raises(OverflowError, match="64 bits"):
        env.raise_if_failed(state)


def test_gradients():
    env = ledger("kernel", 32)
    spent = jax.grad(lambda x, fee: played(env, x, env.params.replace(fee=fee))[1][-1], (0, 1))
    by_order, by_fee = jax.jit(spent)(ORDERS, 0.25)
    np.testing.assert_array_equal(by_order, 2 * 0.25 * ORDERS)
    assert by_fee == (ORDERS**2).sum()


def test_an_export_crosses_between_precisions_and_a_state_does_not():
    wide, narrow = ledger(), ledger("kernel", 32)
    state = played(wide)[0]
    exported = wide.export_state(state)
    back = wide.export_state(wide.import_state(narrow.export_state(narrow.import_state(exported))))
    assert back["cash"] == np.float32(exported["cash"]) != exported["cash"]
    assert back["serial"] == exported["serial"]
    with pytest.raises(ValueError, match="only holds float32 numbers"):
        narrow.import_state(exported | {"cash": np.array(1e300)})
    with pytest.raises(ValueError, match="another precision"):
        narrow.step(state, 0.0)


class Drawn(Ledger):
    def render(self):
        return np.full((1, 1, 3), [int(1e6 - self.cash), self.serial >> 40, self.fee], np.uint8)


@pytest.mark.parametrize("precision", [32, 64])
def test_a_live_state_is_read_drawn_and_pickled(precision):
    original = Drawn(fee=2.0)
    original.render_mode = "rgb_array"
    env = compiled(original, precision=precision)
    original.reset()
    original.step(np.float32(3))
    pickled = pickle.dumps((env, env.state_from(original, KEY)))
    # An env that is alive would be taken as it is.
    gymjax._compiler.program.env._ALIVE.clear()
    env, state = pickle.loads(pickled)
    assert f"precision: {precision}" in env.explain()
    np.testing.assert_array_equal(env.render(state), original.render())
    assert env.step(state, 1.0)[1].reward == original.step(np.float32(1))[1]


class Lottery(Scalar):
    def move(self, action):
        return self.np_random.random(1000).min()


@pytest.mark.slow
@on_both
@pytest.mark.parametrize("precision", [32, 64])
def test_a_rare_event_keeps_its_rate(generator, precision):
    # The least draws are spread evenly below 2**-24, where 24 random bits would give only zero.
    env = compiled(Lottery(), precision=precision, kernel=generator == "kernel")
    least = jax.jit(jax.vmap(lambda key: env.step(env.reset(key)[0], 0)[1].reward))
    steps = np.asarray(least(jax.random.split(KEY, 4000)), float) * 2**24
    inside = steps[steps < 2**10] % 1
    assert len(inside) > 150
    assert (inside < 1e-9 * 2**24).mean() < 0.06
    assert abs(inside.mean() - 0.5) < 0.08


def test_make_points_to_wrap():
    for name, value in ("precision", 32), ("kernel", False):
        with pytest.raises(TypeError, match=f"Pass {name}= to gymjax.wrap"):
            gymjax.make("CartPole-v1", **{name: value})


def test_a_fallback_to_the_host_takes_any_precision():
    class Opaque(Scalar):
        def move(self, action):
            return eval(f"1e300 * {action}")

    with pytest.warns(UserWarning, match="runs on the host"):
        env = gymjax.wrap(Opaque(), precision=32, kernel=False)
    assert env.step(env.reset(KEY)[0], 1)[1].reward == np.inf
    env.close()


@on_both_generators
def test_float_power_is_narrowed_although_numpy_only_has_it_in_64_bits(kernel):
    def program(x, y):
        return np.float_power(x, y) + np.float_power(x[3], y) + x

    case = np.arange(20.0), 1.5
    (found,) = run_compiled(program, case, kernel=kernel, precision=32)
    np.testing.assert_allclose(found, program(*case), rtol=1e-6)
