import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32
from scipy import stats

from gymjax._core.stream import RESET_DOMAIN, STEP_DOMAIN, Stream, threefry

ZEROS, ONES = (0, 0), (0xFFFFFFFF, 0xFFFFFFFF)
PI_COUNTER, PI_KEY = (0x243F6A88, 0x85A308D3), (0x13198A2E, 0x03707344)


# The known answers that Random123 publishes in its file kat_vectors.
@pytest.mark.parametrize(
    ("rounds", "counter", "key", "expected"),
    [
        (13, ZEROS, ZEROS, (0x9D1C5EC6, 0x8BD50731)),
        (13, ONES, ONES, (0xFD36D048, 0x2D17272C)),
        (13, PI_COUNTER, PI_KEY, (0xBA3E4725, 0xF27D669E)),
        (20, ZEROS, ZEROS, (0x6B200159, 0x99BA4EFE)),
        (20, ONES, ONES, (0x1CB996FC, 0xBB002BE7)),
        (20, PI_COUNTER, PI_KEY, (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_known_answers(rounds, counter, key, expected):
    words = threefry(tuple(map(jnp.uint32, key)), tuple(map(jnp.uint32, counter)), rounds)
    assert tuple(map(int, words)) == expected


def test_twenty_rounds_are_jaxs_threefry():
    words = np.random.default_rng(0).integers(0, 2**32, 202, dtype=np.uint32)
    key, counters = jnp.asarray(words[:2]), jnp.asarray(words[2:])
    ours = jax.jit(lambda: threefry(tuple(key), (counters[:100], counters[100:]), 20))()
    np.testing.assert_array_equal(np.concatenate(ours), threefry_2x32(tuple(key), counters))


@pytest.fixture(scope="module")
def words():
    """Axes (lane, step, draw, word), from the most regular seeds there are: 0, 1, 2..."""

    def step(stream, _):
        domains = np.uint32([STEP_DOMAIN, STEP_DOMAIN, STEP_DOMAIN + 1, RESET_DOMAIN])
        return stream.advance(), jnp.stack(stream.block(domains, np.uint32([0, 1, 0, 0])), -1)

    def lane(seed):
        return jax.lax.scan(step, Stream.from_key(jax.random.key(seed)), length=128)[1]

    return np.asarray(jax.jit(jax.vmap(lane))(np.arange(256, dtype=np.int32)))


def test_every_bit_is_fair(words):
    ones = np.array([np.sum(words >> bit & 1) for bit in range(32)], float)
    assert np.abs((ones - words.size / 2) / np.sqrt(words.size / 4)).max() < 4.5


@pytest.mark.parametrize("axis", range(4), ids=["lanes", "steps", "draws", "words"])
@pytest.mark.parametrize("shift", [0, 28])
def test_neighbours_are_independent(words, axis, shift):
    digits = np.moveaxis(words >> shift & 15, axis, 0)
    pairs = (digits[::2] * 16 + digits[1::2]).ravel()
    assert stats.chisquare(np.bincount(pairs, minlength=256)).pvalue > 1e-4


def test_no_lane_repeats_a_block_of_another(words):
    blocks = words.reshape(-1, 2).copy().view(np.uint64)
    assert len(np.unique(blocks)) == len(blocks)


def test_the_counter_carries_into_its_high_word():
    stream = Stream(jnp.uint32(0xFFFFFFFF), jnp.uint32(4)).advance()
    assert (int(stream.low), int(stream.high)) == (0, 5)


def test_typed_and_legacy_keys_give_one_stream():
    typed, legacy = Stream.from_key(jax.random.key(3)), Stream.from_key(jax.random.PRNGKey(3))
    assert (typed.low, typed.high) == (legacy.low, legacy.high)


@pytest.mark.parametrize("key", [0, None, np.zeros(2), np.uint32(3), np.zeros(3, np.uint32)])
def test_what_is_not_a_key_is_refused(key):
    with pytest.raises(TypeError, match=r"jax\.random\.key\(0\)"):
        Stream.from_key(key)
