import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

from gymjax.spaces import contains, flatten, sample, unflatten
from tests.spaces.strategies import quick_jit

PAIR = spaces.Dict(z=spaces.Discrete(3), a=spaces.Box(0, 1, (2,)))
EITHER = spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (3,))])
HALVES = np.float32([0.5, 0.5])


@pytest.mark.parametrize(
    ("space", "x", "expected"),
    [
        (PAIR, {"a": HALVES, "z": 2}, True),
        (PAIR, {"a": [0.5, 1], "z": np.int8(0)}, True),
        (PAIR, {"a": HALVES, "z": 3}, False),
        (PAIR, {"a": HALVES, "z": 1.0}, False),
        (PAIR, {"a": HALVES * np.nan, "z": 1}, False),
        (PAIR, {"a": HALVES[:1], "z": 1}, False),
        (PAIR, {"a": [0.5, [0.5]], "z": 1}, False),
        (PAIR, {"a": np.int32([0, 1]), "z": 1}, False),
        (PAIR, {"a": HALVES}, False),
        (PAIR, (HALVES, 1), False),
        (spaces.Tuple([spaces.Discrete(2)] * 2), np.array([1, 0]), True),
        (spaces.Tuple([spaces.Discrete(2)] * 2), (1,), False),
        (spaces.MultiDiscrete([2, 2]), [1, [0]], False),
        (spaces.Box(0, 200, (), np.uint8), 200, True),
        (spaces.Box(0, 200, (), np.uint8), 256, False),
        (spaces.Box(-5, 5, (), np.int64), np.array(2**32 - 1, np.uint32), False),
        (spaces.Box(0, np.inf, (), np.int64), np.array(2**32 - 1, np.uint32), True),
        (spaces.Box(0, 2**31 - 1, (), np.int64), np.array(2**31, np.uint32), False),
        (EITHER, (0, 1), True),
        (EITHER, (1, 1), False),
        (EITHER, (2, 1), False),
        (EITHER, (0.0, 1), False),
        (spaces.Dict(), {}, True),
    ],
)
def test_contains_answers_alike_on_the_host_and_under_jit(space, x, expected):
    assert contains(space, x).item() is expected
    assert quick_jit(contains)(space, x).item() is expected


def test_contains_is_exact_beyond_32_bits():
    assert not contains(spaces.Discrete(3), np.int64(2**32 + 1))
    assert contains(spaces.Discrete(2**40), 2**39)
    assert contains(spaces.Discrete(2**40), jnp.int32(2**31 - 1))
    assert not contains(spaces.Discrete(3, start=2**32), jnp.int32(2**31 - 1))
    assert not contains(spaces.Box(0, 1e300, (), np.float64), jnp.float32(np.inf))


def test_a_value_clipped_to_a_float64_bound_is_contained():
    assert contains(spaces.Box(0.7, 0.9, (), np.float64), jnp.clip(jnp.float32(0), 0.7, 0.9))


def test_flatten_follows_the_spaces_key_order_and_passes_gradients():
    np.testing.assert_array_equal(flatten(PAIR, {"a": HALVES, "z": 1}), [0, 1, 0, 0.5, 0.5])
    assert list(unflatten(PAIR, [0, 1, 0, 0.5, 0.5])) == ["z", "a"]
    grad = quick_jit(jax.grad(lambda a: flatten(PAIR, {"a": a, "z": 1}) @ np.arange(5.0)))(HALVES)
    np.testing.assert_array_equal(grad, [3, 4])


def test_one_of_with_a_known_index_takes_and_checks_only_that_alternative():
    for x in (0, 1), (1, np.zeros(3, np.float32)):
        flat = flatten(EITHER, x)
        np.testing.assert_array_equal(flat, spaces.flatten(EITHER, x))
        index, values = unflatten(EITHER, flat)
        np.testing.assert_equal((int(index), np.asarray(values[index])), x)


def test_traced_values_outside_the_space_have_the_documented_results():
    space = spaces.Discrete(3, start=5)
    np.testing.assert_array_equal(quick_jit(flatten)(space, 4), [0, 0, 0])
    assert quick_jit(unflatten)(space, np.zeros(3)) == 5


def test_empty_containers():
    space = spaces.Tuple([spaces.Dict(), spaces.MultiBinary(1)])
    flat = flatten(space, ({}, [1]))
    assert flat.dtype == np.int8 and unflatten(space, flat) == ({}, 1)


WIDE = spaces.Box(-np.inf, np.inf, (), np.int64)
MIXED = spaces.Tuple([spaces.Box(0, 2**32 - 1, (), np.uint32), spaces.MultiBinary(1)])


@pytest.mark.parametrize(
    ("function", "space", "x", "error", "message"),
    [
        (flatten, PAIR, {"a": HALVES}, ValueError, r"at x: expected keys \['z', 'a'\]"),
        (flatten, PAIR, {"a": np.ones((4, 2)), "z": 0}, ValueError, r"x\['a'\] of shape.*vmap"),
        (flatten, PAIR, {"a": HALVES, "z": 3}, ValueError, r"x\['z'\] to be in Discrete\(3\)"),
        (flatten, PAIR, {"a": HALVES, "z": 1.0}, TypeError, "integer"),
        (flatten, PAIR, {"a": "left", "z": 1}, TypeError, "numbers"),
        (flatten, EITHER, 1, ValueError, "a pair"),
        (flatten, EITHER, (2, 1), ValueError, "from 0 to 1"),
        (jax.jit(flatten), EITHER, (0, HALVES), ValueError, "fits no alternative"),
        (flatten, WIDE, np.int64(2**40), OverflowError, "x reaches"),
        (flatten, MIXED, (0, [1]), OverflowError, r"space\[0\]\.high"),
        (unflatten, WIDE, [2.0**40], OverflowError, "reaches"),
        (unflatten, PAIR, np.zeros(4), ValueError, r"shape \(5,\), got shape \(4,\)"),
        (unflatten, PAIR, np.zeros(5), ValueError, r"space\['z'\] to be one-hot"),
        (unflatten, EITHER, np.full(4, 2), ValueError, "no alternative"),
    ],
)
def test_bad_values(function, space, x, error, message):
    with pytest.raises(error, match=message):
        function(space, x)


@pytest.mark.parametrize("function", [sample, contains, flatten, unflatten])
def test_spaces_without_a_fixed_shape_are_refused(function):
    for space in spaces.Text(3), spaces.Sequence(PAIR), spaces.Graph(spaces.Discrete(2), None):
        with pytest.raises(TypeError, match=r"space\['a'\].*no fixed shape"):
            function(spaces.Dict(a=space), jax.random.key(0))


def test_a_subclass_is_refused_only_for_what_it_redefines():
    class Even(spaces.Discrete):
        def contains(self, x):
            return x % 2 == 0

    assert flatten(Even(2), 1).tolist() == [0, 1]
    with pytest.raises(TypeError, match="Even has its own definition of contains"):
        contains(Even(2), 1)
    spaces.flatten.register(Even)(lambda space, x: np.array([x // 2]))
    with pytest.raises(TypeError, match="Even has its own definition of flatten"):
        flatten(Even(2), 1)
