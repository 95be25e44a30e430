"""In the kernel, NumPy's functions have NumPy's very bits."""

import numpy as np
import pytest
from numpy import linalg

from tests.compiler.expressions import assert_each_matches, assert_same_bits
from tests.compiler.harness import run_compiled

RNG = np.random.default_rng(0)
in_both_widths = pytest.mark.parametrize(
    "dtype", [np.float64, pytest.param(np.float32, marks=pytest.mark.slow)]
)


def normal(*shape, dtype=np.float64):
    return RNG.normal(size=shape).astype(dtype)


@in_both_widths
@pytest.mark.parametrize("size", [7, 12, 16, 150])
def test_sums_of_vectors(size, dtype):
    vectors = [*normal(6, size, dtype=dtype), np.full(size, -0.0, dtype)]
    assert_same_bits(
        [(x, n) for x in vectors for n in (1, 5, size - 3, size)],
        lambda x, n: (
            x.sum(),
            x.mean(),
            x.std(),
            x.var(ddof=1),
            x.prod(),
            x.cumsum(),
            x[::-2].sum(),
        ),
        lambda x, n: (x[:n].sum(), x[:n].mean(), x[:n].std(), x[x > -1].sum(), x[:n].cumsum()),
        lambda x, n: (np.average(x, weights=x * x + 1), np.trapezoid(x, dx=0.1), np.nanmean(x)),
    )


@pytest.mark.parametrize("shape", [(3, 4), (2, 8), (10, 1), (9, 12)])
def test_sums_along_axes(shape):
    assert_same_bits(
        [(normal(*shape), n) for n in (1, 2, 9, 9)],
        lambda m, n: (m.sum(), m.sum(0), m.sum(1), m.mean(0), m.std(0), m.var(1), m.prod(1)),
        lambda m, n: (
            m.T.sum(),
            m.T.sum(0),
            m.T.mean(1),
            m.T.std(1),
            (m.T * 3).sum(),
            (m.T**2).sum(1),
        ),
        lambda m, n: (
            m[:n].sum(),
            m[:n].mean(0),
            m[1:, ::2].sum(),
            np.stack([m, m / 3]).sum((0, 2)),
        ),
    )


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="It rounds `q` first.")
def test_a_quantile_of_singles_is_made_in_singles():
    assert_same_bits(list(normal(40, 6, dtype=np.float32)), lambda s: np.percentile(s, 30))


def test_halves():
    assert_same_bits(
        [(normal(12, dtype=np.float16), x) for x in normal(9).tolist()],
        lambda h, x: (h * x + 0.1, h / 3, h.sum(), h[:5].sum(), h.mean(), h.std(), h @ h, h[0] * x),
    )


def test_singles_beside_python_floats():
    assert_same_bits(
        [(normal(3, dtype=np.float32), x) for x in normal(20).tolist()],
        lambda s, x: (s * x + 0.1, s / x, x - s[0], s[0] * np.float64(x), float(s[1]) * x, s % x),
        lambda s, x: (
            s[0] ** 2,
            s**2,
            abs(s[0]) ** x,
            np.sqrt(abs(s)),
            np.sin(s),
            np.exp(s[0]),
            s < x,
        ),
        lambda s, x: (
            np.clip(s, -x, 0.3),
            max(s[0], x),
            np.where(s > 0, s, x),
            np.array([s[0], x]),
        ),
    )


@pytest.mark.parametrize("size", [3, 20])
def test_elementwise(size):
    edges = np.resize([-0.0, -np.inf, 5e-324], size)
    assert_same_bits(
        [(x, y) for x in (*normal(8, size), edges) for y in (0.3, 2.0, 0.5)],
        lambda x, y: (
            x**2,
            x**0.5,
            x**-1,
            x**3,
            x**y,
            2**x,
            x[0] ** 2,
            x[0] ** 0.5,
            np.power(x, 2),
        ),
        lambda x, y: (
            np.exp(x),
            np.log(x),
            np.tanh(x),
            np.sin(x),
            np.arctan2(x, y),
            np.hypot(x, y),
        ),
        lambda x, y: (x // y, x % y, np.round(x, 3), np.clip(x, 0, y), np.clip(x[0], 0.0, 1.0)),
    )


def test_series():
    assert_same_bits(
        [(normal(14), y) for y in RNG.random(8).tolist()],
        lambda x, y: (
            np.linspace(x[0], y, 7),
            np.linspace(0, y, 30, endpoint=False),
            np.polyval(x, y),
        ),
        lambda x, y: (
            np.interp(y, [0, 0.3, 1.1], x[:3]),
            np.gradient(x, y),
            np.cross(x[:3], x[3:6]),
        ),
        lambda x, y: (np.percentile(x, 95), np.median(x), np.bincount(np.arange(14) // 12, x, 2)),
        lambda x, y: (
            np.cov(x, x * x),
            np.corrcoef(x, x * x),
            np.cov(x.reshape(7, 2), rowvar=False),
        ),
    )


@pytest.mark.parametrize("size", [3, 4, pytest.param(13, marks=pytest.mark.slow)])
def test_convolutions(size):
    assert_same_bits(
        [(normal(20), normal(size)) for _ in range(4)],
        lambda x, w: [np.convolve(x, w, mode) for mode in ("full", "same", "valid")],
        lambda x, w: (np.correlate(x, w, "same"), np.convolve(w, x)),
    )


def products():
    return (
        lambda a, b, v, n: (v @ v, v.dot(a[0]), a[:, 0] @ v, v[::-1] @ v, np.dot(v[::-1], v)),
        lambda a, b, v, n: (
            a @ v,
            v @ a,
            a.T @ v,
            np.dot(a.T, v),
            (a.T * 2) @ v,
            a[1:, 1:] @ v[1:],
        ),
        lambda a, b, v, n: (
            a @ b,
            a @ b.T,
            a.T.dot(b),
            a @ a.T,
            a.T @ a,
            np.inner(a, b),
            np.vdot(a, b),
        ),
        lambda a, b, v, n: (
            a[::-1] @ v,
            a.dot(v[:, None]),
            np.stack([a, b]) @ v,
            v @ np.stack([a, b]),
        ),
        lambda a, b, v, n: (a.T @ v.astype(np.float32), a.T.astype(np.float32) @ v, a @ (v > 0)),
        lambda a, b, v, n: (np.tensordot(a, b), np.tensordot(a, v, (0, 0))),
        lambda a, b, v, n: (v[:n] @ v[:n], a[:n] @ v, a[:n].T @ b[:n], linalg.norm(v[:n])),
        lambda a, b, v, n: (
            linalg.norm(v),
            linalg.norm(a),
            linalg.norm(a.T),
            linalg.norm(a, axis=1),
        ),
        lambda a, b, v, n: (
            linalg.multi_dot([a, b, a]),
            [linalg.matrix_power(a, k) for k in (3, 6)],
        ),
    )


def factors(size, dtype=np.float64):
    return [
        (*normal(2, size, size, dtype=dtype), normal(size, dtype=dtype), n)
        for n in (0, 1, 2, size - 1, size)
    ]


@in_both_widths
@pytest.mark.parametrize(
    "size", [2, *(pytest.param(n, marks=pytest.mark.slow) for n in (3, 4, 6)), 37]
)
def test_products(size, dtype):
    assert_same_bits(factors(size, dtype), *products())


def test_constant_matrices_keep_their_layout():
    wide = normal(9, 12)
    tall = wide.T
    assert_same_bits(
        list(normal(5, 9)),
        lambda v: (tall @ v, (tall * 2) @ v, np.array(tall) @ v, v @ wide[:, 1:5]),
        lambda v: (tall @ wide[:, 0] + v[0], tall.sum(1) + v[0]),
    )


@pytest.mark.slow
def test_products_in_xla():
    assert_each_matches(factors(5), *products(), kernel=False)


@in_both_widths
def test_factorisations(dtype):
    singular = [
        [[1, 2], [3, 6]],
        [[0.1, 0.3], [0.2, 0.6]],
        [[1, 1], [1, 1 + 1e-7]],
        [[0, 0], [0, 0]],
    ]
    special = [[[np.nan, 0], [0, 1]], [[-1, 0], [0, np.nan]], [[1e-30, 0], [0, 1e-30]]]
    squares = [np.outer(v, v) for v in normal(20, 2)]
    assert_same_bits(
        [np.array(a, dtype) for a in (*singular, *special, *squares, *normal(5, 2, 2))],
        lambda a: linalg.det(a),
        lambda a: linalg.inv(a),
        lambda a: linalg.solve(a, a[0] + 1),
        lambda a: linalg.cholesky(a),
        lambda a: linalg.svdvals(a),
        lambda a: linalg.eigvalsh(np.nan_to_num(a)),
    )


def test_a_product_of_known_views_is_folded_as_numpy_rounds_it():
    def program(n):
        x = np.arange(36) * 1000000.01 * 0.01
        return n + x[:18] @ x[17::-1], n + x[::2] @ x[:18], n + x[::-3] @ x[:12]

    assert run_compiled(program, 0) == [program(0)]
