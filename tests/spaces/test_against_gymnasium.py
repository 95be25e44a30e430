"""Properties of random nested spaces, with Gymnasium's own functions as the reference."""

import copy
import pickle

import jax
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import gymjax
from gymjax.spaces import contains, flatten, sample, unflatten
from tests.spaces.strategies import (
    examples,
    fundamental_spaces,
    keys,
    lanes,
    nested_spaces,
    quick_jit,
    to_gymnasium,
)

EXAMPLES = 8
# Before Gymnasium 1.4, a OneOf's index widens the flat value beyond the dtype of its flat space.
INDEX_PROMOTES = spaces.flatten(spaces.OneOf([spaces.MultiBinary(1)]), (0, [1])).dtype != np.int8


@pytest.mark.slow
@examples(EXAMPLES)
@given(nested_spaces(), st.booleans(), st.booleans())
def test_samples_are_contained_and_flatten_as_in_gymnasium(space, x64, traced):
    def program(passed, key):
        used = passed if traced else space
        x = sample(used, key)
        flat = flatten(used, x)
        return x, contains(used, x), flat, unflatten(used, flat)

    with jax.enable_x64(x64):
        for x, inside, flat, back in lanes(quick_jit(jax.vmap(program, (None, 0)))(space, keys(8))):
            x = to_gymnasium(space, x)
            assert inside and space.contains(x)
            expected = spaces.flatten(space, x)
            if not (INDEX_PROMOTES and "OneOf" in repr(space)):
                assert flat.dtype == jax.dtypes.canonicalize_dtype(expected.dtype)
            np.testing.assert_array_equal(flat, expected)
            np.testing.assert_equal(to_gymnasium(space, back), spaces.unflatten(space, expected))


@examples(EXAMPLES)
@given(nested_spaces())
def test_gymnasiums_own_values_are_accepted_under_jit(space):
    space.seed(0)
    x = space.sample()
    inside, flat = quick_jit(lambda x: (contains(space, x), flatten(space, x)))(x)
    assert inside and contains(space, x)
    np.testing.assert_array_equal(flat, spaces.flatten(space, x).astype(flat.dtype))


@examples(3 * EXAMPLES)
@given(fundamental_spaces, st.sampled_from([None, np.int8, np.uint32, np.float32]), st.booleans())
def test_contains_agrees_near_the_bounds(space, dtype, traced):
    space.seed(0)
    values = np.array([space.sample() for _ in range(64)], np.float64)
    rng = np.random.default_rng(0)
    values += rng.choice([0, 0, 0, 0, -1, 1, -9, 9], values.shape)
    dtype = jax.dtypes.canonicalize_dtype(dtype or space.dtype)
    values = values.astype(dtype if dtype.kind == "f" else np.int64).astype(dtype)
    check = jax.vmap(lambda passed, x: contains(passed if traced else space, x), (None, 0))
    expected = [space.contains(np.asarray(x)) for x in values]
    np.testing.assert_array_equal(quick_jit(check)(space, values), expected)


@pytest.mark.parametrize("x64", [False, True])
@examples(2 * EXAMPLES)
@given(nested_spaces())
def test_what_leaves_jit_is_what_went_in(x64, space):
    with jax.enable_x64(x64):
        result = quick_jit(lambda space: space)(space)
    assert result == space and repr(result) == repr(space)
    assert pickle.loads(pickle.dumps(result)) == copy.deepcopy(result) == space
    assert jax.tree.structure(result) == jax.tree.structure(space)
    result.seed(1), space.seed(1)
    np.testing.assert_equal(result.sample(), space.sample())


@examples(5 * EXAMPLES)
@given(nested_spaces())
def test_tree_map_zips_a_space_with_its_values(space):
    assert gymjax.tree_map(lambda leaf: leaf, space) == space
    x = gymjax.tree_map(lambda leaf: leaf.sample(), space)
    assert contains(space, x)
    parts = []
    gymjax.tree_map(lambda leaf, part: parts.append(spaces.flatten(leaf, part)), space, x)
    np.testing.assert_array_equal(np.concatenate(parts), spaces.flatten(space, x))
