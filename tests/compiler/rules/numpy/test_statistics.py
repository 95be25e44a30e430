import numpy as np
import pytest

from tests.compiler.expressions import assert_each_matches
from tests.compiler.harness import assert_matches_python

NAN, INF = np.nan, np.inf
VECTORS = [
    (np.array([0.5, -1.0, 2.5, 0.25, 7.0]), np.array([3, 1, 3, 0, 1]), 3),
    (np.array([NAN, 1.0, -INF, NAN, 0.0]), np.array([2, 2, 2, 2, 2]), 0),
    (np.array([4.0, 3.0, 2.0, 1.0, -2.0]), np.array([0, 1, 2, 4, 5]), 4),
]
GRID = np.random.default_rng(0).normal(size=(4, 6))
GRIDS = [(GRID, 2), (np.where(GRID > 0.3, NAN, GRID), 4)]


@pytest.mark.slow
def test_reductions():
    assert_each_matches(
        VECTORS,
        lambda x, k, n: (x.sum(), k.prod(), x.max(), k.min(), x.mean(), k.mean(), x.argmax()),
        lambda x, k, n: ((x > 0).sum(), k.astype(np.uint8).sum(), k.cumsum(), np.cumprod(x)),
        lambda x, k, n: (x.any(), k.all(), np.count_nonzero(k), np.argmin(x), np.sum([n, 0.5])),
        lambda x, k, n: (x[:n].sum(), k[:n].prod(), x[:n].mean(), k[:n].all(), k[:n].cumsum()),
        lambda x, k, n: (x[:n].max(), k[:n].argmin(), np.ptp(k[k > 2])),
        lambda x, k, n: (x.var(), np.std(k), k.var(ddof=1), x[:n].std(), np.var([n, 1.5])),
        lambda x, k, n: (x.astype(np.float32).std(), np.average(x, weights=k), np.average(k)),
        lambda x, k, n: np.average(x, weights=k * n),
        lambda x, k, n: (np.nansum(x), np.nanprod(x), np.nanmean(x), np.nancumsum(x), np.nanvar(x)),
        lambda x, k, n: (np.nanmax(x), np.nanmin(k), np.nanmax(x[:1]), np.nanstd(x[:2], ddof=1)),
        lambda x, k, n: (np.nanargmax(x), np.nanargmin(x[:1])),
        lambda x, k, n: (np.max(k[:n], initial=1), np.sum(x, where=k > 1), x.sum(initial=n)),
        lambda x, k, n: (np.min(k, where=x > 0, initial=9), np.mean(x, where=k > 1)),
    )


@pytest.mark.slow
def test_reductions_along_axes():
    assert_each_matches(
        GRIDS,
        lambda a, n: (a.sum(0), a.max(-1, keepdims=True), a.mean((0, 1)), a.argmax(1), a.cumsum(1)),
        lambda a, n: (a[:n].sum(0), a[:n].min(1), a[:n, :n].mean(), a[:, :n].argmax()),
        lambda a, n: (a.var(0), a.std(1, keepdims=True), a[:n].var(0), np.ptp(a, 1)),
        lambda a, n: (np.nanmean(a, 0), np.nanmax(a, 1), np.average(a, 0, [1, 2, 3, n])),
        lambda a, n: (np.median(a, 1), np.median(a), np.percentile(a, [10, 75], axis=0)),
        lambda a, n: (np.cov(a), np.cov(a[0], a[1]), np.corrcoef(a[0], a[1]), np.cov(a[0])),
        lambda a, n: (a.argmin(0, keepdims=True), np.count_nonzero(a > 0, axis=1)),
        lambda a, n: a.sum(2),
    )


def test_nancumprod():
    assert_matches_python(
        lambda x, k, n: (np.nancumprod(x[:n]), np.nancumprod(k, dtype=float), np.nancumprod(n)),
        *VECTORS,
    )
    assert_matches_python(lambda a, n: (np.nancumprod(a, 1), np.nancumprod([n, a[0, 2]])), *GRIDS)


@pytest.mark.slow
def test_quantiles_and_counts():
    assert_each_matches(
        VECTORS,
        lambda x, k, n: (np.median(x), np.median(k[:4]), np.median(x[:n])),
        lambda x, k, n: (np.percentile(x, 30), np.quantile(k, [0, 0.6, 1]), np.quantile(k, n / 4)),
        lambda x, k, n: np.percentile(x.astype(np.float32), 90),
        lambda x, k, n: np.quantile(k, n),
        lambda x, k, n: (np.bincount(k), np.bincount(k[:n], minlength=6), np.bincount(k, x)),
        lambda x, k, n: np.bincount(k - 1),
        lambda x, k, n: (np.histogram(x, 4, (0, 4)), np.histogram(k, [0, 1, 3], density=True)),
        lambda x, k, n: np.histogram(x, bins=3),
        lambda x, k, n: np.histogram(k, 2),
    )


def sorted_in_place(x, k, n):
    x = x.copy()
    x[1:].sort()
    return x


@pytest.mark.slow
def test_sorting_and_searching():
    assert_each_matches(
        VECTORS,
        lambda x, k, n: (np.sort(x), np.sort(k[:n]), k.argsort(kind="stable"), np.lexsort((x, k))),
        lambda x, k, n: (np.sort(np.outer(k, x), 0), np.sort([k, -k], None), np.argsort(x[:n])),
        sorted_in_place,
        lambda x, k, n: (np.searchsorted([0, 1, 2.5], x), np.sort(x).searchsorted(k, side="right")),
        lambda x, k, n: (np.searchsorted(np.arange(99) / 9, x), np.searchsorted(np.sort(k[:n]), 2)),
        lambda x, k, n: (np.digitize(x, [0, 1, 2.5]), np.digitize(n, [4, 3, 0], right=True)),
        lambda x, k, n: np.digitize(x, k),
        lambda x, k, n: (np.isin(k, [1, n]), np.isin(n, k), np.isin(k, k[:n], invert=True)),
        lambda x, k, n: (np.unique(x), np.unique(k[:n]), np.unique(k, True, True, True)),
        lambda x, k, n: np.unique(np.stack([k, k // 2], 1), axis=0, return_counts=True),
        lambda x, k, n: (np.union1d(k, [n]), np.intersect1d(k, x), np.setdiff1d(np.arange(6), k)),
        lambda x, k, n: (np.flatnonzero(k), np.argwhere(np.outer(k, x) > 2), np.argwhere(k > 1)),
        lambda x, k, n: (np.where(k > 1), np.nonzero(np.outer(k, k) == 3)),
    )


@pytest.mark.slow
def test_series():
    assert_each_matches(
        VECTORS,
        lambda x, k, n: (np.diff(x), np.diff(k, 2), np.diff(k > 1), np.diff(x[:n]), np.ediff1d(k)),
        lambda x, k, n: (np.diff(k, prepend=n, append=[1.5]), np.diff([x, k], axis=0)),
        lambda x, k, n: (np.gradient(k), np.gradient(np.outer(k, x), 0.5), np.unwrap(k * 2.5)),
        lambda x, k, n: (np.trapezoid(x), np.trapezoid(k, x), np.trapezoid([k, x], dx=n, axis=0)),
        lambda x, k, n: (np.interp(x, [0, 1, 3], k[:3]), np.interp(n, np.arange(5), x, -1, -2)),
        lambda x, k, n: [np.convolve(k, x[:2], mode) for mode in ("full", "same", "valid")],
        lambda x, k, n: [np.correlate(k[:2], k, mode) for mode in ("full", "same", "valid")],
        lambda x, k, n: (np.convolve(k[:4], k, "same"), np.correlate(k, k[:4], "same")),
        lambda x, k, n: (np.polyval([1, 2, n], x), np.polyval(k, n)),
    )


@pytest.mark.slow
def test_comparing_and_rounding():
    assert_each_matches(
        VECTORS,
        lambda x, k, n: (np.isclose(x, x + 1e-9), np.isclose(n, 3), np.isclose(x, k, atol=2)),
        lambda x, k, n: (np.allclose(x, x), np.allclose(x, x, equal_nan=True), np.allclose(k, 2)),
        lambda x, k, n: (np.array_equal(x, x), np.array_equal(k, k[:n]), np.array_equal(k, None)),
        lambda x, k, n: (np.array_equal(k[:2], (3, 1)), np.array_equal(x, x, equal_nan=True)),
        lambda x, k, n: (np.round(x), x.round(1), np.around(k * 15, -1), np.round(n), x[0].round()),
        lambda x, k, n: (np.nan_to_num(x[0], nan=n), np.nan_to_num(x, neginf=-1)),
        lambda x, k, n: (np.isposinf(-x), np.isneginf(x), np.sinc(x), np.modf(x), np.divmod(k, n)),
        lambda x, k, n: (np.select([x > 2, k > 1], [k, 0.5], n), np.select([n > 1], [n])),
    )
    assert_each_matches(VECTORS, lambda x, k, n: np.nan_to_num(x))


@pytest.mark.slow
def test_building():
    assert_each_matches(
        VECTORS,
        lambda x, k, n: (np.pad(x, 1), np.pad(k, (0, 2), constant_values=n), np.pad(k, (n % 5, 0))),
        lambda x, k, n: np.pad([k, k], ((1, 0), (2, 1)), constant_values=((1, 2), (3, n))),
        lambda x, k, n: [np.pad(k, 2, mode) for mode in ("edge", "wrap", "reflect", "symmetric")],
        lambda x, k, n: np.pad(k[:n], (0, 5 - len(k[:n]))),
        lambda x, k, n: np.pad(k, -1),
        lambda x, k, n: (np.linspace(0, n, 4), np.linspace(k, 9, 3, False, True)),
        lambda x, k, n: (np.linspace(0, 1, n % 5), np.linspace(0, n, 3, dtype=int)),
        lambda x, k, n: (np.logspace(0, n, 3), np.linspace(np.float32(n), 1, 1)),
        lambda x, k, n: (np.meshgrid(x, k[:2]), np.meshgrid(k[:n], x, indexing="ij", sparse=True)),
        lambda x, k, n: (np.eye(3, k=n - 3), np.identity(n % 5), np.eye(5, dtype=int)[n]),
        lambda x, k, n: (np.tril(np.outer(k, k)), np.triu(k, n), np.diag(k, 1), np.diag([k, k])),
        lambda x, k, n: (np.block([[np.eye(2), k[:2, None]], [x[:3]]]), np.block([n, k])),
    )


@pytest.mark.slow
def test_integer_vectors():
    assert_each_matches(
        VECTORS,
        lambda x, k, n: (np.max(k[:n], initial=-9), np.min(k, where=x > 0, initial=9), k @ k),
        lambda x, k, n: (np.isfinite(np.nan_to_num(x)), np.lcm(k, n), np.clip(k, 1, n), k.std()),
        lambda x, k, n: (np.sort(k[:n]), np.percentile(k, 30), np.interp(n, [0, 9], k[:2])),
        lambda x, k, n: (round(n / 7, 2), np.round(k / 7, 1), n.bit_length(), np.nanmax(x)),
    )
