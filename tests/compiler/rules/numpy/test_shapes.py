"""Making, joining and rearranging arrays, also of run-time length."""

import numpy as np
import pytest

from tests.compiler.expressions import assert_each_matches

CASES = [(np.arange(6).reshape(2, 3) * n - 2, np.array([0.5, -1, 2, n]), n) for n in (1, 0, 3, -2)]


def test_creation_and_conversion():
    assert_each_matches(
        CASES,
        lambda a, x, n: (
            np.array([n, 1.5]),
            np.array([[n], [True]]),
            np.array([n > 0]),
            np.array(n),
        ),
        lambda a, x, n: (np.array([np.float32(n), n]), np.array((a[0], x[:3]), np.float32)),
        lambda a, x, n: (np.array(x, ndmin=2), np.asarray(n, dtype=bool), np.array(x, int)),
        lambda a, x, n: np.array([n], np.uint8),
        lambda a, x, n: np.array([x, a[0]]),
        lambda a, x, n: (a.astype(np.uint8), x.astype(np.int8), x.astype(bool), x[0].astype(int)),
        lambda a, x, n: (np.int8(x[3]), np.float32(x), np.uint8(a[0, 0]), np.bool_(n)),
        lambda a, x, n: (
            np.zeros(n % 4),
            np.ones((2, n % 3), int),
            np.full(2, n),
            np.arange(n % 4),
        ),
        lambda a, x, n: (np.zeros_like(a), np.full_like(a, x[0]), np.ones_like(x[:n], dtype=bool)),
        lambda a, x, n: (np.arange(n, n + 3), np.arange(n % 4, -2, -2, dtype=np.float32)),
        lambda a, x, n: (np.fromiter((v * n for v in x), float), list(np.ndenumerate(a))),
        lambda a, x, n: (a.tolist(), x[:n].tolist(), x[0].item(), float(a[0, 0]), int(x[3])),
    )


def test_joining():
    assert_each_matches(
        CASES,
        lambda a, x, n: (np.concatenate([a[0], x]), np.concatenate((a, a), 1), np.append(a, n)),
        lambda a, x, n: (np.hstack([n, x]), np.vstack([a, x[:3]]), np.stack([a, a], -1)),
        lambda a, x, n: (np.column_stack([x, x]), np.dstack([x, x]), np.dstack([a, a])),
        lambda a, x, n: (np.concatenate([x[:n], [9], x[x > 0]]), np.vstack([a[:n], a])),
        lambda a, x, n: np.stack([x[:n], x[:3]]),
        lambda a, x, n: np.concatenate([a, x]),
        lambda a, x, n: np.stack([n, 0.5]),
        lambda a, x, n: np.stack([row for row in a if row[0] < -1 and n > 0]),
        lambda a, x, n: (np.r_[n, x, 1:3], np.r_[a, a], np.c_[x, x], np.c_[a, a[:, 0]]),
        lambda a, x, n: (np.r_[x.astype(np.float32), 1.0], np.r_[0:1:3j, n]),
    )


def test_moving():
    assert_each_matches(
        CASES,
        lambda a, x, n: (np.roll(x, n), np.roll(a, n), np.roll(a, (1, n), (0, 1)), np.tile(a, 2)),
        lambda a, x, n: (np.roll(x[:n], 1), np.roll(a[:, :n], n, 1)),
        lambda a, x, n: (np.rot90(a, n % 4), np.fliplr(a), np.moveaxis(a, 0, 1), np.resize(x, 7)),
        lambda a, x, n: (np.squeeze(x[0]), np.squeeze(n), x[0].reshape(1), np.atleast_2d(n)),
        lambda a, x, n: (np.expand_dims(x[:n], 0), np.atleast_2d(x[x > 0]), np.flip(a[:, :n], 1)),
        lambda a, x, n: (a.flatten("F"), a[:, :n].flatten(), np.swapaxes(a[:n], 0, 1)),
        lambda a, x, n: (np.broadcast_arrays(a, n), np.array_split(x, 3), a.reshape(3, -1)),
        lambda a, x, n: x[:n].reshape(-1, 2),
        lambda a, x, n: (np.atleast_1d(n, [5, 1]), np.ascontiguousarray(a.T)),
        lambda a, x, n: a.reshape(4),
        lambda a, x, n: np.lib.stride_tricks.sliding_window_view(x, 2),
    )


@pytest.mark.slow
def test_picking():
    assert_each_matches(
        CASES,
        lambda a, x, n: (np.take(a, [n, 0]), a.take(n, 1, mode="clip"), np.take([4, 5, 6, 7], n)),
        lambda a, x, n: np.take(a, n, axis=0),
        lambda a, x, n: np.take_along_axis(a, np.argsort(-a, 1, kind="stable"), 1),
        lambda a, x, n: (np.compress(x > 0, x), np.extract(a > 0, a), np.trim_zeros(x * (x > 0))),
        lambda a, x, n: np.choose([n, 0], [x[:2], a[:, 0]]),
        lambda a, x, n: (np.repeat(a, 2), a.repeat([1, 2], 0), np.repeat(x[0], n % 4)),
        lambda a, x, n: np.repeat(x, np.clip(a.ravel()[:4], 0, 2)),
        lambda a, x, n: (np.delete(x, n), np.delete(x, [0, n]), np.delete(a, slice(n, None), 1)),
        lambda a, x, n: (np.delete(x, x > 0), np.delete(x, np.where(x > 0))),
        lambda a, x, n: np.delete(a, n, axis=0),
        lambda a, x, n: (
            np.insert(x, n, 9),
            np.insert(x, [n, 1], [7, 8]),
            np.insert(a, n, x[:2], 1),
        ),
        lambda a, x, n: np.insert(a, n, [7, 8, 9], axis=0),
        lambda a, x, n: (np.unravel_index(a.argmax(), a.shape), np.unravel_index([n, 4], (2, 3))),
        lambda a, x, n: np.ravel_multi_index((1, n), (2, 3)),
        lambda a, x, n: np.ravel_multi_index(a, (2, 3), mode="wrap"),
        lambda a, x, n: a[np.ix_([1, 0], x[:3] > 0)],
        lambda a, x, n: np.apply_along_axis(lambda line: line[:2] * n, 0, a),
    )


def test_questions_about_types():
    assert_each_matches(
        CASES,
        lambda a, x, n: [np.isscalar(each) for each in (a, n, x[0], [n], (n,), np.array(n))],
        lambda a, x, n: (np.result_type(a, x), np.result_type(x.astype(np.float32), n)),
        lambda a, x, n: (np.can_cast(a, float), np.issubdtype(x[0].dtype, np.floating)),
        lambda a, x, n: (np.ndim(n), np.shape([n, n]), np.size(a, 1), x[:n].size, a.nbytes),
        lambda a, x, n: (x[0].shape, x[0].ndim, x[0].T, x[0].real, x.real, x[0].sum(), x[0].copy()),
        lambda a, x, n: (x[3].is_integer(), x[0].clip(0, n), x[0].tolist(), x[0].flatten()),
    )
