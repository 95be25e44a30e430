"""The replacements that emitted code uses for XLA's own operations."""

import jax
import numpy as np
import pytest

from gymjax._compiler.emit import moves, trigonometry

FUNCTIONS = [(trigonometry.sin, np.sin, np.cos), (trigonometry.cos, np.cos, lambda x: -np.sin(x))]


@pytest.mark.parametrize(("function", "reference", "slope"), FUNCTIONS)
def test_trigonometry_is_accurate_over_the_whole_float_range(function, reference, slope):
    anywhere = np.random.default_rng(0).integers(2**32, size=200_000, dtype=np.uint32).view("f")
    x = np.concatenate([anywhere[np.isfinite(anywhere)], np.linspace(-9, 9, 100_000, dtype="f")])
    value, gradient = jax.jit(jax.vmap(jax.value_and_grad(function)))(x)
    assert np.abs(value - reference(x.astype(float))).max() < 2e-7
    assert np.abs(gradient - slope(x.astype(float))).max() < 2e-7
    assert np.abs(value).max() <= 1
    assert np.isnan(function(np.array([np.inf, -np.inf, np.nan], "f"))).all()


def test_sine_of_a_small_angle_keeps_its_relative_accuracy():
    x = np.geomspace(1e-30, 1.5, 1000, dtype="f")
    np.testing.assert_allclose(trigonometry.sin(x), np.sin(x.astype(float)), rtol=2e-7)


MOVES = {
    "slice": lambda a: a[1:3, ::2],
    "transposed": lambda a: a.transpose(2, 0, 1)[1:],
    "reversed": lambda a: a[::-1, 1, ::-2],
    "rolled": lambda a: np.roll(a, 2, 1),
    "repeated": lambda a: np.broadcast_to(a[:, :1], a.shape),
    "across rows": lambda a: a.ravel()[3:40],
    "diagonal": lambda a: a.diagonal(axis1=1, axis2=2),
}


@pytest.mark.parametrize("name", MOVES)
def test_known_indices_move_the_right_elements(name):
    array = np.random.default_rng(0).random((4, 6, 5), dtype="f")
    index = np.array(MOVES[name](np.arange(array.size, dtype=np.int32).reshape(array.shape)))
    np.testing.assert_array_equal(
        jax.jit(lambda a: moves.take(a, index))(array), MOVES[name](array)
    )
    if name != "repeated":
        values, expected = -np.ones(index.shape, "f").cumsum().reshape(index.shape), array.copy()
        expected.ravel()[index] = values
        written = jax.jit(lambda a, v: moves.put(a, index, v))(array, values)
        np.testing.assert_array_equal(written, expected)
