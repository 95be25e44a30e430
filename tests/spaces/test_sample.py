import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

from gymjax.spaces import _random, contains, flatten, sample, unflatten
from tests.spaces.strategies import keys, lanes, quick_jit, to_gymnasium

KEY = jax.random.key(0)
COUNT = 3000
inf = np.inf


def draw(space, mask=None):
    return quick_jit(jax.vmap(lambda key, m: sample(space, key, m), (0, None)))(keys(COUNT), mask)


def assert_same_distribution(space, ours, mask=None):
    """Column by column. The threshold is small because this file makes dozens of comparisons."""
    space.seed(0)
    theirs = np.array([space.sample(mask) for _ in range(COUNT)], float).reshape(COUNT, -1)
    ours = np.asarray(ours, float).reshape(COUNT, -1)
    for column, reference in zip(ours.T, theirs.T, strict=True):
        values = np.unique(np.concatenate([column, reference]))
        if len(values) < 8:
            assert set(column) == set(reference)
        assert stats.ks_2samp(column, reference, method="asymp").pvalue > 1e-4


def int8(*values):
    return np.array(values, np.int8)


EVERY_KIND_OF_BOUND = np.array([-2, 1, -inf, -inf, 4]), np.array([5, inf, 3, inf, 4])


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (spaces.Box(-1, 3, (2, 2)), None),
        (spaces.Box(0, 255, (2,), np.uint8), None),
        (spaces.Box(0, 1, (2,), bool), None),
        (spaces.Box(-(2**31), 2**31 - 1, (), np.int32), None),
        (spaces.Discrete(3 * 2**29, start=-5), None),
        (spaces.Discrete(5, start=-2), None),
        (spaces.Discrete(5, start=-2), int8(0, 1, 0, 1, 1)),
        (spaces.Discrete(3, start=7), int8(0, 0, 0)),
        (spaces.MultiDiscrete([2, 7], start=[-1, 3]), None),
        (spaces.MultiDiscrete([[3], [2]], start=[[4], [9]]), ((int8(1, 0, 1),), (int8(0, 0),))),
        (spaces.MultiBinary(3), None),
        (spaces.MultiBinary(3), int8(0, 1, 2)),
    ],
    ids=repr,
)
def test_distribution_is_gymnasiums(space, mask):
    assert_same_distribution(space, draw(space, mask), mask)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "x64"), [("f4", False), ("f8", True), ("i4", False)])
def test_unbounded_samples_are_finite_contained_and_distributed_as_in_gymnasium(dtype, x64):
    ends = (end.astype("f4" if dtype == "f4" else "f8") for end in EVERY_KIND_OF_BOUND)
    space = spaces.Box(*ends, dtype=dtype)
    with jax.enable_x64(x64):
        both = jax.vmap(lambda passed, key: (sample(space, key), sample(passed, key)), (None, 0))
        for samples in jax.device_get(quick_jit(both)(space, keys(COUNT))):
            assert samples.dtype == dtype and np.isfinite(samples).all()
            assert (samples >= space.low).all() and (samples <= space.high).all()
            assert_same_distribution(space, samples)


def test_elements_parts_and_consecutive_seeds_are_independent():
    space = spaces.Tuple([spaces.MultiDiscrete([4, 4]), spaces.Discrete(4)])
    pair, single = quick_jit(jax.vmap(lambda seed: sample(space, jax.random.key(seed))))(
        np.arange(40_000)
    )
    pair, single = np.asarray(pair), np.asarray(single)
    joint = pair[::2, 0] + 4 * pair[::2, 1] + 16 * single[::2] + 64 * single[1::2]
    assert stats.chisquare(np.bincount(joint, minlength=256)).pvalue > 1e-4


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_integer_scaling_is_exact(dtype):
    width, greatest = np.iinfo(dtype).bits, np.iinfo(dtype).max
    words = np.random.default_rng(0).integers(0, greatest, (3, 500), dtype, endpoint=True)
    words[:, :8] = np.array(list(np.ndindex(2, 2, 2)), dtype).T * dtype(greatest)
    upper, lower, span = words.astype(object)
    with jax.enable_x64(True):
        scaled = np.asarray(_random._scale(*words))
    assert scaled.tolist() == ((((upper << width) + lower) * (span + 1)) >> 2 * width).tolist()


def test_the_whole_float32_range_does_not_overflow():
    greatest = np.finfo(np.float32).max
    samples = np.asarray(draw(spaces.Box(-greatest, greatest, ())), float)
    assert stats.kstest(samples / greatest, "uniform", (-1, 2)).pvalue > 1e-4


def test_float64_bounds_round_inwards_in_32_bit_mode():
    # float32 rounds the first bound down and the second up, and has few values between them.
    space = spaces.Box(0.7, 0.7000001, (), np.float64)
    assert all(space.contains(x[...]) for x in np.unique(draw(space)))


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(2**40),
        spaces.Discrete(2, start=2**31 - 1),
        spaces.MultiDiscrete([2, 2**40]),
        spaces.Box(0, 2**40, (), np.int64),
        spaces.Box(0, 2**63 - 1, (), np.int64),
        spaces.Box(0, 1e300, (), np.float64),
    ],
    ids=repr,
)
def test_ranges_beyond_32_bits_are_refused(space):
    with pytest.raises(OverflowError, match=r"space\['a'\].*jax_enable_x64"):
        sample(spaces.Dict(a=space), KEY)


def test_ranges_beyond_32_bits_work_in_64_bit_mode():
    space = spaces.Discrete(3 * 2**61, start=-(2**62))
    with jax.enable_x64(True):
        assert_same_distribution(space, draw(space))


def test_a_sample_depends_only_on_its_key():
    space = spaces.Dict(z=spaces.Discrete(1000), a=spaces.Discrete(1000), seed=0)
    generator = space["z"].np_random.bit_generator.state
    key = keys(COUNT)[0]
    alone = sample(space, key)
    assert list(alone) == ["z", "a"]
    assert alone == lanes(draw(space))[0] == sample(space, jax.random.key_data(key))
    assert space["z"].np_random.bit_generator.state == generator
    longer = lanes(
        quick_jit(jax.vmap(lambda s: sample(space, jax.random.key(s, impl="rbg"))))(int8(0, 1))
    )
    assert longer[0] != longer[1]


def test_masks_reach_nested_spaces_and_may_differ_by_lane():
    space = spaces.Dict(z=spaces.Tuple([spaces.MultiDiscrete([3, 3])]), a=spaces.Box(0, 1))

    def program(key, row):
        return sample(space, key, {"a": None, "z": (jnp.stack([row, row[::-1]]),)})["z"][0]

    samples = quick_jit(jax.vmap(program))(keys(3), np.eye(3, dtype=bool))
    np.testing.assert_array_equal(samples, [[0, 2], [1, 1], [2, 0]])


def test_one_of_alike_alternatives_gives_gymnasiums_pair():
    space = spaces.OneOf([spaces.Discrete(2), spaces.Discrete(2, start=5), spaces.Discrete(3)])
    index, value = jax.device_get(draw(space, (None, None, int8(0, 0, 1))))
    assert stats.chisquare(np.bincount(index)).pvalue > 1e-4
    assert set(zip(index, value, strict=True)) == {(0, 0), (0, 1), (1, 5), (1, 6), (2, 2)}


def test_one_of_unlike_alternatives_gives_a_value_for_each():
    space = spaces.OneOf([spaces.Discrete(2, start=1), spaces.Box(1, 2, (3,))])

    def program(key):
        x = sample(space, key)
        return x, unflatten(space, flatten(space, x)), contains(space, (1 - x[0], x[1]))

    results = lanes(quick_jit(jax.vmap(program))(keys(8)))
    assert {int(x[0]) for x, _, _ in results} == {0, 1}
    for (index, values), back, other_is_inside in results:
        assert space.contains(to_gymnasium(space, (index, values)))
        assert not values[1 - index].any() and not other_is_inside
        np.testing.assert_equal(back, (index, values))


def test_gradient_reaches_the_bounds():
    space = spaces.Box(np.float32([0, 1]), np.float32([1, inf]))
    x, grad = quick_jit(jax.value_and_grad(lambda box: sample(box, KEY)[0]))(space)
    np.testing.assert_allclose([grad.low, grad.high], [[1 - x, 0], [x, 0]], rtol=1e-6)


@pytest.mark.parametrize(
    ("space", "mask", "message"),
    [
        (spaces.Box(0, 1), int8(1), "takes no mask"),
        (spaces.Discrete(3), int8(1, 0), r"mask of shape \(3,\), got shape \(2,\)"),
        (spaces.Discrete(2), int8(1, 2), r"only \(0, 1\)"),
        (spaces.Discrete(2), np.array([0.5, 0.5]), "boolean or integer"),
        (spaces.MultiBinary(2), int8(3, 0), r"only \(0, 1, 2\)"),
        (spaces.MultiDiscrete([2, 2]), (int8(1, 1),), "at mask: expected 2 items"),
        (spaces.Dict(a=spaces.Discrete(2)), {"b": None}, r"expected keys \['a'\]"),
        (spaces.Dict(a=spaces.Tuple([spaces.Discrete(2)])), {"a": ([1],)}, r"mask\['a'\]\[0\]"),
    ],
)
def test_bad_masks(space, mask, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jax.eval_shape(lambda key: sample(space, key, mask), KEY)


def test_bad_keys_and_swapped_arguments():
    with pytest.raises(TypeError, match=r"jax\.random key"):
        sample(spaces.Discrete(2), 0)
    with pytest.raises(ValueError, match="batch of samples"):
        sample(spaces.Discrete(2), keys(2))
    with pytest.raises(TypeError, match="space first"):
        sample(KEY, spaces.Discrete(2))
