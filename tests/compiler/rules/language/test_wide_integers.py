"""Integers beyond 64 bits give Python's result under a mask or a modulus, and else an error."""

import numpy as np
import pytest

import gymjax
from tests.compiler.env_support import KEY, Scalar, compiled, play_python
from tests.compiler.expressions import assert_each_matches
from tests.compiler.harness import on_both_generators, run_compiled

SEEDS = [
    0,
    1,
    -1,
    2**32 - 1,
    2**63 - 1,
    -(2**63),
    *np.random.default_rng(0).integers(2**62, size=20).tolist(),
]
ALL_BITS = 2**64 - 1


def murmur(x):
    x &= 0xFFFFFFFF
    x = (x ^ x >> 16) * 0x85EBCA6B & 0xFFFFFFFF
    x = (x ^ x >> 13) * 0xC2B2AE35 % 2**32
    return x ^ x >> 16


def splitmix(x):
    x = (x * 0x9E3779B97F4A7C15) & ALL_BITS
    x = ((x ^ (x >> 30)) * 0xBF58476D1CE4E5B9) % 2**64
    x ^= x >> 31
    return x >> 11, x % 1000, x / 2**64, x / ALL_BITS, x * 2.0**-64, float(x), x // 10


@on_both_generators
def test_masks(kernel):
    assert_each_matches(
        SEEDS,
        murmur,
        splitmix,
        lambda x: ((x * 1103515245 + 12345) % 2**31, (x * 0x5DEECE66D + 11) & (1 << 48) - 1),
        lambda x: (
            (x ^ x << 13) & 0xFFFF,
            255 & ~(x * x),
            (-(x * 3) - x**3) % 2**40,
            (x + 2**70) & 7,
        ),
        kernel=kernel,
    )


@pytest.mark.slow
@on_both_generators
def test_moduli(kernel):
    assert_each_matches(
        SEEDS,
        lambda x: (x * 48271 % (2**31 - 1), (x * x - 3 * x + 1) % 1_000_000_007, (x << 70) % 97),
        lambda x: ((x * 1_000_000_007 + 5) % (2**61 - 1), x * x % 10**12, (x * 10**30) % 7),
        lambda x: (x**5 % 1001, pow(x, 3, 10**15 + 37)),
        kernel=kernel,
    )


@pytest.mark.parametrize(
    "program",
    [
        lambda x: x * x & -2,
        lambda x: x * x >> 64,
        lambda x: (x * x // 3) & 255,
        lambda x: (x * x ^ 1) % 7,
        lambda x: x * x / 3,
        lambda x: x * x < 10**30,
        lambda x: 1 << x * x & 255,
        lambda x: (x * x + np.int64(1)) & 255,
        lambda x: int(np.int64(x) * x) % 7,
        lambda x: float((np.int64(x) - 2 & 0xFFFFFFFF) * 0xFFFFFFFF),
    ],
)
def test_other_uses_fail_the_lane(program):
    small, large = run_compiled(program, 2, 2**40 + 1)
    assert small == program(2) and isinstance(large, OverflowError)


def test_numpys_integers_wrap_as_in_numpy():
    assert_each_matches(
        [(np.int64(x), np.uint64(x % 2**64)) for x in SEEDS],
        lambda x, u: (murmur(x), (x * 6364136223846793005 + 1) % 1000),
        lambda x, u: (
            u * np.uint64(0x9E3779B97F4A7C15),
            u * 0xBF58476D1CE4E5B9 >> 3,
            u - 5,
            u << 9,
        ),
        lambda x, u: (np.full(20, u).sum(), np.clip(x * 1.0, -(10**20), 10**20), x * 0.5 / 10**21),
    )


@on_both_generators
def test_an_unsigned_power_wraps(kernel):
    cases = [(np.uint64(3), np.uint64(n)) for n in (2, 70, 2**40 + 1)]
    assert_each_matches(cases, lambda base, exponent: base**exponent, kernel=kernel)


class Congruential(Scalar):
    def __init__(self, modulus):
        self.factor, self.modulus, self.seed = 6364136223846793005, modulus, 42

    def move(self, action):
        self.seed = (self.factor * self.seed + int(action) + 1) % self.modulus
        return self.seed % 1000


@pytest.mark.parametrize("modulus", [2**31, 2**63, 2**61 - 1])
def test_a_modulus_may_be_an_attribute(modulus):
    steps = gymjax.rollout(compiled(Congruential(modulus)), None, KEY, 50)
    original = Congruential(modulus)
    original.reset()
    np.testing.assert_array_equal(steps.reward[:, 0], play_python(original, steps.action[:, 0])[1])


def test_a_state_that_needs_all_64_bits_is_refused():
    with pytest.raises(gymjax.CompileError, match="may need more than 64 bits"):
        compiled(Congruential(2**64))
