"""Reading and writing arrays by index, and what is a view."""

import numpy as np
import pytest

from gymjax import CompileError
from tests.compiler.expressions import assert_each_matches
from tests.compiler.harness import assert_matches_python, run_compiled

PLACES = [(0, 1), (2, 0), (-1, 3), (1, -2), (3, 2), (-4, 7), (1, 1)]
SMALL = [(np.arange(12).reshape(3, 4) ** 2 % 7, i, j) for i, j in PLACES]
LARGE = [(np.arange(60.0).reshape(3, 4, 5), i, j) for i, j in PLACES]
both_sizes = pytest.mark.parametrize("cases", [SMALL, LARGE], ids=["scalars", "arrays"])


@pytest.mark.slow
@both_sizes
def test_reading(cases):
    assert_each_matches(
        cases,
        lambda a, i, j: a[i, j],
        lambda a, i, j: (a[i][1], a[:, j], a[..., i], a[None, i, ::-1], a[np.int8(i)]),
        lambda a, i, j: (a[i:], a[:j], a[i:j], a[j:i:-1], a[:, i::2], a[i : i + 2, j : j + 2]),
        lambda a, i, j: (a[i:][::-1][:j], a[:, i:j].T, len(a[i:j]), a[:, j:].shape, a[9:]),
        lambda a, i, j: a[i:][j],
        lambda a, i, j: (a[[i, 0]], a[[0, i], [j, 1]], a[:, [j, j]], a[[[i], [0]], [1, j]]),
        lambda a, i, j: (a[1:, [j]], a[i, [0, 1]], a[[0, 1], ..., [1, i]], a[[0], None, 1]),
        lambda a, i, j: (a[a > i], a[a.sum(1).reshape(3, -1)[:, 0] > 9], a[:, np.arange(4) > j]),
        lambda a, i, j: (a[np.where(a > j)], a[[]], a[np.array(i % 3)], a[a > i][:2]),
        lambda a, i, j: a[np.arange(3) > i, j],
        lambda a, i, j: a[:i][a[:i] > j],
        lambda a, i, j: a[np.arange(4) > i],
        lambda a, i, j: a[None][:, [0, 1], ..., [1, i]],
        lambda a, i, j: a[i / 1],
        lambda a, i, j: a[i, j, 0, 0],
        lambda a, i, j: a[[0, 1], [0, 1, i]],
        lambda a, i, j: a[(i, j) if i > 0 else i],
        lambda a, i, j: (a.item(i), a[i].tolist(), a.flat[j], a.flat[i:j], list(a.T.flat)[:3]),
    )


def stored(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def increased(array, index, value):
    array = array.copy()
    array[index] += value
    return array


@pytest.mark.slow
@both_sizes
def test_writing(cases):
    every = slice(None)
    assert_each_matches(
        cases,
        lambda a, i, j: stored(a, (i, j), -2.7),
        lambda a, i, j: (stored(a, i, a[0]), stored(a, (every, j), 9), stored(a, ..., a[0])),
        lambda a, i, j: (stored(a, slice(i, j), 9), stored(a, (every, slice(j, i, -1)), 9)),
        lambda a, i, j: stored(a, slice(i, None), a[i:][::-1]),
        lambda a, i, j: stored(a, slice(i, i + 2), a[:2]),
        lambda a, i, j: stored(a, slice(i, None), a[:j]),
        lambda a, i, j: stored(a, (0, 0), [j]),
        lambda a, i, j: (stored(a, a > j, i), stored(a, a > j, -a[a > j])),
        lambda a, i, j: (stored(a, [i, 1, 1], a), increased(a, [0, 0, i], 1)),
        lambda a, i, j: (increased(a, a > i, j), increased(a, (slice(i, j), 0), 1)),
        lambda a, i, j: stored(a, np.where(a > j), 0),
        lambda a, i, j: increased(a, i, 0.5),
        lambda a, i, j: stored(a, 0, [1, 2, i]),
        lambda a, i, j: stored(a.astype(np.uint8), (0, 0), i * 100),
        lambda a, i, j: stored(a, (0, 0), np.nan if i else 0.0),
    )


def written_through(a, view):
    a = a.copy()
    view(a)[...] = -1
    return a


@pytest.mark.slow
def test_views_and_copies():
    assert_each_matches(
        SMALL,
        lambda a, i, j: [
            written_through(a, view)
            for view in (np.ravel, np.transpose, np.flipud, np.rot90, np.asarray, np.squeeze)
        ],
        lambda a, i, j: [
            written_through(a, view)
            for view in (np.array, np.copy, np.ndarray.flatten, np.ascontiguousarray, np.sort)
        ],
        lambda a, i, j: written_through(a, lambda b: b.reshape(2, 6)[i]),
        lambda a, i, j: written_through(a, lambda b: b.T.reshape(-1)),
        lambda a, i, j: written_through(a, lambda b: b[:, ::2].reshape(-1)),
        lambda a, i, j: written_through(a, lambda b: b[:, ::2].ravel()),
        lambda a, i, j: written_through(a, lambda b: b.T.ravel("F")[j:]),
        lambda a, i, j: written_through(a, lambda b: b[i:].ravel()[:j]),
        lambda a, i, j: written_through(a, lambda b: b[0, i:].reshape(-1, 1)),
        lambda a, i, j: written_through(a, lambda b: np.flip(b[i:])[:1]),
        lambda a, i, j: written_through(a, lambda b: b[[i]]),
        lambda a, i, j: written_through(a, lambda b: np.take(b, i, 0)),
        lambda a, i, j: written_through(a, lambda b: np.split(b, 2, 1)[j % 2]),
        lambda a, i, j: written_through(a, lambda b: b.astype(int, copy=False)[0]),
        lambda a, i, j: written_through(a, lambda b: np.broadcast_to(b[0], (2, 4))),
    )


def overlapping(a, i, j):
    a[1:] = a[:-1]
    a[:, 1:] += a[:, :-1]
    a[[0, 1]] = a[[1, 0]]
    a[0], a[i] = a[i], a[0]
    return a


def test_overlapping_writes_read_the_old_values():
    assert_matches_python(overlapping, *SMALL)


def changed(a, change):
    a = a.copy()
    change(a)
    return a


def set_flat(a, index, values):
    a.flat[index] = values


@pytest.mark.slow
def test_functions_that_write():
    assert_each_matches(
        SMALL,
        lambda a, i, j: changed(a, lambda b: np.put(b, [i, 5, 13], [j, 9], mode="wrap")),
        lambda a, i, j: changed(a, lambda b: b.put(i * 4, 9)),
        lambda a, i, j: changed(a, lambda b: set_flat(b.T, slice(i, 7), [8, 9])),
        lambda a, i, j: changed(a, lambda b: np.putmask(b, b > i, [7, 8, 9])),
        lambda a, i, j: changed(a, lambda b: np.place(b, b > i, [7, 8, 9])),
        lambda a, i, j: changed(a, lambda b: np.copyto(b, b[i], where=b > j)),
        lambda a, i, j: changed(a, lambda b: np.copyto(b, i / 2)),
        lambda a, i, j: changed(a, lambda b: np.fill_diagonal(b, [i, j])),
        lambda a, i, j: changed(a, lambda b: b[i:].fill(j)),
        lambda a, i, j: changed(a, lambda b: np.put_along_axis(b, b.argmax(1)[:, None], i, 1)),
        lambda a, i, j: changed(a, lambda b: np.add.at(b, ([0, 0, i], [1, 1, j]), 5)),
        lambda a, i, j: changed(a, lambda b: np.maximum.at(b[0], [j, j], [9, 8])),
    )


def test_ravel_of_a_transposed_result_reads_correctly():
    assert_each_matches(SMALL, lambda a, i, j: ((a.T * i).ravel(), a[:, [0, 1]].reshape(-1)))


@pytest.mark.parametrize(
    "result",
    [lambda a: a.T * 2, lambda a: np.array(a.T), lambda a: np.abs(a.T), lambda a: a[:, [0, 1]]],
)
def test_writing_through_a_ravel_that_numpy_may_copy_is_refused(result):
    def program(a):
        made = result(a)
        made.ravel()[0] = -1
        return made

    with pytest.raises(CompileError, match="shares its memory"):
        run_compiled(program, SMALL[0][0])
