"""Gradients at points where a part of the function has none, against plain Python's slopes."""

import contextlib
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

from tests.compiler.env_support import KEY, Scalar, compiled


@contextlib.contextmanager
def strictly():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        yield


def as_function(program, size=2):
    """`program(v, rng)`, whose result is a vector, through a compiled env."""

    class Computing(Scalar):
        action_space = spaces.Box(-9, 9, (size,), np.float32)

        def step(self, action):
            values = np.array(program(action, self.np_random), float)
            return np.zeros(1), 0.0, False, False, {"values": values}

    env = compiled(Computing())
    return lambda v: env.step(env.reset(KEY)[0], v)[1].info["values"]


def assert_has_pythons_slopes(program, point):
    point = np.array(point, float)
    with np.errstate(all="ignore"):
        nudges = np.eye(len(point)) * 1e-7
        slopes = [np.subtract(program(point + d), program(point - d)) / 2e-7 for d in nudges]
    function = as_function(lambda v, rng: program(v), len(point))
    with strictly():
        found = jax.jit(lambda v: [mode(function)(v) for mode in (jax.jacrev, jax.jacfwd)])(
            np.float32(point)
        )
    for each in found:
        np.testing.assert_allclose(each, np.transpose(slopes), atol=2e-3, rtol=1e-4)


@pytest.mark.slow
def test_drag_at_rest_however_it_is_written():
    def program(v):
        x, y = float(v[0]), float(v[1])
        speed, angle = np.sqrt(v @ v), math.atan2(y, x)
        speeds = (
            *(np.linalg.norm(v), np.linalg.norm(v, 3), np.linalg.norm(np.tile(v, 20)), speed),
            *(math.sqrt(x * x + y * y), (x**2 + y**2) ** 0.5, np.sum(v**2) ** 0.5, np.std(v)),
            *(math.hypot(x, y), np.hypot(x, y), math.dist(v, (0, 0)), abs(x), abs(x) ** 0.9),
        )
        return [
            *(y - each * x for each in speeds),
            x + speed**2 * math.cos(angle),
            x + np.where(speed > 0, -(speed**2) * (v / speed), 0)[0],
            x + np.where(y > 1, x * np.log(y - 1) + np.sqrt(y - 1), 0),
            x + math.sqrt(max(y - 1, 0.0)) + np.var(v) + abs(y) ** (2 + x),
            x + np.arccos(np.clip(2 + y, -1, 1)) + 1 / (1 + np.exp(200 - y)),
        ]

    assert_has_pythons_slopes(program, [0, 0])


def test_second_derivatives_at_rest():
    function = as_function(lambda v, rng: [np.linalg.norm(v) ** 2, np.linalg.norm(v) ** 3])
    found = jax.jit(jax.hessian(function))(jnp.zeros(2))
    np.testing.assert_array_equal(found, [2 * np.eye(2), np.zeros((2, 2))])


@pytest.mark.slow
@pytest.mark.parametrize("size", [3, pytest.param(8, marks=pytest.mark.longest)])
def test_the_determinant_of_a_singular_matrix(size):
    first_column, two_columns = (np.eye(size) * (np.arange(size) >= n) for n in (1, 2))
    shifted, other = np.eye(size, k=1), np.arange(size * size).reshape(size, size) % 7 + 1

    def program(v):
        return [np.linalg.det(a + v[0] * other) for a in (first_column, two_columns, shifted)]

    assert_has_pythons_slopes(program, [0])


@pytest.mark.longest
def test_repeated_eigenvalues():
    def program(v):
        a = np.eye(3) * (2 + v[0]) + v[1] * np.ones((3, 3))
        sizes = np.linalg.eigvalsh(a), np.linalg.svdvals(a), np.linalg.pinv(a)
        return [(each**2).sum() for each in sizes]

    assert_has_pythons_slopes(program, [0, 0])


@pytest.mark.slow
def test_multivariate_normal_with_equal_or_no_variances():
    def program(v, rng):
        full = np.array([[v[0], v[1]], [v[1], v[0]]])
        drawn = [rng.multivariate_normal([0, 0], c, 20_000) for c in (full, v[0] * np.ones((2, 2)))]
        return [np.mean(each[:, 0] * each[:, i]) for each in drawn for i in (0, 1)]

    function, point = as_function(program), jnp.array([0.5, 0.0])
    with strictly():
        first, second = jax.jit(lambda v: (jax.jacrev(function)(v), jax.hessian(function)(v)))(
            point
        )
    np.testing.assert_allclose(first, [[1, 0], [0, 1], [1, 0], [1, 0]], atol=0.04)
    np.testing.assert_allclose(second, 0, atol=0.04)


@pytest.mark.longest
def test_draws_move_with_their_shape_parameters():
    def program(v, rng):
        a, size = v[0], 20_000
        return [
            *(rng.gamma(each, 1, size).mean() for each in (a / 4, a, a + 1e4)),
            rng.beta(a, 2, size).mean(),
            np.cos(rng.vonmises(0, a, size)).mean(),
            stats.truncnorm.rvs(a, np.inf, size=size).mean(),
        ]

    with strictly():
        found = jax.jit(jax.jacrev(as_function(program, 1)))(jnp.array([2.0]))
    np.testing.assert_allclose(found[:, 0], [0.25, 1, 1, 0.125, 0.1642, 0.8857], rtol=0.04)
