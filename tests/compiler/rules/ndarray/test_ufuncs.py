"""Elementwise functions: corner cases, promotion and output arrays."""

import numpy as np
import pytest
from scipy import special

from gymjax import CompileError
from tests.compiler.expressions import assert_each_matches
from tests.compiler.harness import assert_matches_python, run_compiled

FLOATS = np.array([0.0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -7.25, 30, np.inf, -np.inf, np.nan])
INTEGERS = np.array([0, 1, -1, 2, -3, 7, 64, 100, -128])
UFUNCS = sorted({u for u in vars(np).values() if isinstance(u, np.ufunc)}, key=lambda u: u.__name__)
# These take a float apart or work on dates.
LEFT_OUT = ("frexp", "isnat", "spacing", "nextafter")
ELEMENTWISE = [u for u in UFUNCS if u.signature is None and u.__name__ not in LEFT_OUT]


def applying(ufunc):
    return lambda *arrays: ufunc(*arrays[: ufunc.nin])


@pytest.mark.slow
@pytest.mark.parametrize(
    "values",
    [FLOATS, INTEGERS.astype(np.int8), INTEGERS.astype(np.uint8), np.array([True, False] * 3)],
    ids=lambda values: values.dtype.name,
)
def test_every_ufunc_on_every_pair(values):
    pairs = tuple(each.ravel() for each in np.meshgrid(values, values))
    chosen = []
    for ufunc in ELEMENTWISE:
        try:
            with np.errstate(all="ignore"):
                result = np.asarray(ufunc(*pairs[: ufunc.nin]))
        except (TypeError, ValueError):
            continue
        undefined = ufunc is np.reciprocal and result.dtype.kind != "f"
        if not undefined:
            chosen.append(ufunc)
    assert_each_matches([pairs], *map(applying, chosen))


@pytest.mark.slow
def test_promotion():
    cases = [
        (np.array([1, 200], np.uint8), np.array([0.1, 2], np.float32), n) for n in (3, -1, 300)
    ]
    assert_each_matches(
        cases,
        lambda u, f, n: u + n,
        lambda u, f, n: (u * 0.5, f * n, f + n / 7, f * np.float64(n), u + np.int64(n), u + u),
        lambda u, f, n: (u < n, u == n, u[0] > n, f[0] == 0.1, u / n, u - [n, n], f * (n, 1)),
        lambda u, f, n: (u[1] + u[1], -u, f[0] * n, n / f[0], u[0] + True, (u > 1) + (f > 0)),
        lambda u, f, n: (np.add(n, 1), np.sqrt(n), np.maximum(n, 0.5), np.abs(n), np.floor(n)),
        lambda u, f, n: (np.where(f > 1, u, 0.5), np.where(n > 0, 1, 0), np.where(u, f, n)),
        lambda u, f, n: (np.clip(u, 0, 300), np.clip(f, -n, n), np.clip(n, 0, 1), u.clip(max=9)),
        lambda u, f, n: np.clip(u, -5, n + 1),
        lambda u, f, n: (f**2, f**n, f**0.5, u**2, (u > 1) ** 2, np.square(u)),
        lambda u, f, n: u.astype(int) ** (n % 5 - 4),
        lambda u, f, n: (u > 1) - (f > 1),
        lambda u, f, n: f & n,
        lambda u, f, n: (np.add(u, u, dtype=int), np.multiply(f, n, dtype=float), ~(u > n)),
        lambda u, f, n: (np.int64(n) // 0, np.int64(n) % 0, np.float64(n) / 0, np.float64(n) % 0),
        lambda u, f, n: f + np.ones(3),
    )
    assert_each_matches(cases, lambda u, f, n: 2.0**u)


def test_outputs():
    def program(x, n):
        known, masked, whole = np.zeros(3), np.full(3, 7.0), np.zeros((2, 3), np.float32)
        same = np.add(x, n, x) is x
        np.multiply([1, 2, 3], 2, known)
        np.clip(known, 3, 5, known)
        np.negative(known, out=known)
        np.divide(n, x, out=masked, where=x != 0)
        np.sqrt(x, out=whole)
        return same, x, known, masked, whole

    assert_matches_python(program, (np.array([1.0, -2, 5]), 2), (np.array([0.0, 3, 1]), 0))


def test_a_write_that_cannot_be_compiled_is_never_dropped():
    def program(x, n):
        np.frexp(np.int64(n % 2), out=(x, np.zeros(1, np.int32)))
        return x

    with pytest.raises(CompileError):
        run_compiled(program, (np.ones(1), 1))


def test_methods():
    assert_each_matches(
        [(np.array([[3, 1, 4], [1, 5, 9]]), n) for n in (0, 2)],
        lambda a, n: (
            np.add.reduce(a),
            np.maximum.reduce([a[0], a[1] - n]),
            np.add.reduce(a, None),
        ),
        lambda a, n: (np.logical_and.reduce(a > n, 1), np.bitwise_xor.reduce(a, 1)),
        lambda a, n: (np.subtract.reduce(a[0]), np.bitwise_or.reduce(a[0, :n])),
        lambda a, n: (
            np.maximum.accumulate(a, 1),
            np.add.accumulate(a),
            np.minimum.accumulate(a[0]),
        ),
        lambda a, n: (np.subtract.outer(a, a[0]), np.multiply.outer(n, a[0])),
    )


halved = np.vectorize(lambda x, n: x / 2 if x > n else x)


def test_vectorize():
    assert_each_matches(
        [(np.array([[3, 1], [5, 9]]), n) for n in (0, 4)],
        lambda a, n: halved(a, n),
        lambda a, n: np.vectorize(lambda x: x // 2 + n, otypes=[float])(a[0]),
    )


@pytest.mark.slow
def test_scipy_special():
    assert_each_matches(
        [np.array([0.25, 0.5, 3.0]), np.array([-800.5, 0.9, 0.1])],
        lambda x: (special.erf(x), special.erfc(x[0]), special.expit(x), special.logit(x)),
        lambda x: (special.gamma(x[1:]), special.gammaln(x), special.digamma(x[1:])),
        lambda x: (special.ndtr(x), special.ndtri(x), special.erfinv(x)),
        lambda x: (special.softmax(x), special.log_softmax(x), special.logsumexp([x, x], axis=0)),
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.int64])
def test_a_cast_that_c_leaves_to_the_cpu_is_numpys(dtype):
    values = [np.nan, 300.7, -2.5, 1e10, -1e10, *[np.inf, -np.inf] * (dtype is not np.int64)]
    assert_each_matches([np.array(values), np.array(values[::-1])], lambda x: x.astype(dtype))
