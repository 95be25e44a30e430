"""The space functions give Gymnasium's answer, inside jit as outside."""

import enum
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import gymjax
from gymjax.spaces import contains, flatten, sample, unflatten

Side = enum.Enum("Side", "LEFT RIGHT")

PAIRS = [[1, 2], (1, 0), [1, 300], [-1, 2], [1.5, 2], [-0.5, 1.0], [9.5, 1.0], [np.nan, 1.0]]
PAIRS += [[True, False], [np.int32(1), np.int8(2)], [1e20, 1.0], [[1, 2]], [1]]
PAIRS += [np.int32([1, 2]), np.uint8([1, 2]), np.float32([0.5, 2]), np.array([True, False])]
SINGLES = [1, 10, -1, 256, 1.5, 1.0, np.array(1, np.int32), np.array(1.0, np.float32)]


def by_gymnasium(space, x):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return bool(space.contains(x))
        except OverflowError:
            return False


@pytest.mark.parametrize(
    ("space", "values"),
    [
        (spaces.Box(0, 9, (2,), np.uint8), PAIRS),
        (spaces.Box(0, 9, (2,), np.int64), PAIRS),
        (spaces.Box(0, 9, (2,), np.float16), PAIRS),
        (spaces.Box(0, 9, (2,), np.float32), PAIRS),
        (spaces.Box(0, 1, (2,), np.bool_), PAIRS),
        (spaces.MultiDiscrete([10, 10]), PAIRS),
        (spaces.MultiDiscrete([10, 10], np.int8), PAIRS),
        (spaces.MultiBinary(2), PAIRS),
        (spaces.Tuple([spaces.Discrete(10)] * 2), PAIRS[:8]),
        (spaces.Box(0, 9, (2, 1), np.uint8), [[[1], [2]], [[1], [10]], [[1], 2]]),
        (spaces.Box(0, 9, (), np.uint8), SINGLES),
        (spaces.Discrete(10), SINGLES),
    ],
    ids=lambda each: str(each) if isinstance(each, spaces.Space) else "",
)
def test_contains_takes_lists_and_numbers_as_gymnasium_does(space, values):
    expected = [by_gymnasium(space, x) for x in values]
    with jax.numpy_rank_promotion("raise"):
        assert [bool(contains(space, x)) for x in values] == expected
        answers = jax.jit(lambda values: [contains(space, x) for x in values])(values)
    assert list(map(bool, answers)) == expected


def test_a_constant_outside_the_space_raises_under_jit_too():
    space = spaces.Discrete(3)
    with pytest.raises(ValueError, match="to be in Discrete"):
        jax.jit(lambda: flatten(space, 3))()
    with pytest.raises(ValueError, match="one-hot"):
        jax.jit(lambda: unflatten(space, np.zeros(3)))()


def test_flatten_does_not_wrap_a_list():
    with pytest.raises(OverflowError, match="300"):
        flatten(spaces.Box(0, 255, (2,), np.uint8), [1, 300])


@pytest.mark.parametrize(
    "keys", [list(Side), pytest.param([1, "a"], marks=pytest.mark.longest)], ids=str
)
def test_keys_that_cannot_be_sorted_and_strict_rank_promotion(keys):
    parts = [spaces.MultiDiscrete([[2, 3], [4, 5]]), spaces.Box(0, np.inf, (2, 3))]
    inner = spaces.Dict(list(zip(keys, parts, strict=True)))
    backwards = spaces.Dict(list(inner.items())[::-1])
    space = spaces.Tuple([inner, spaces.OneOf([inner, backwards]), spaces.MultiBinary((2, 2))])

    def program(space, key):
        x = sample(space, key)
        flat = flatten(space, x)
        return x[0], contains(space, x), flat, unflatten(space, flat)[0]

    with jax.numpy_rank_promotion("raise"):
        x, inside, flat, back = jax.jit(program)(space, jax.random.key(0))
    assert inside and list(x) == keys and inner.contains({k: np.asarray(v) for k, v in x.items()})
    np.testing.assert_array_equal(flat[: spaces.flatdim(inner)], spaces.flatten(inner, x))
    assert jax.tree.all(jax.tree.map(np.array_equal, x, back))
    zeros = gymjax.tree_map(lambda leaf: jnp.zeros(leaf.shape), inner)
    assert jax.tree.structure(zeros) == jax.tree.structure(x)
