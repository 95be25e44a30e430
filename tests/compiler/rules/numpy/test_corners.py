"""Empty lists, ties, read-only views and singular matrices, beside NumPy."""

import numpy as np
import pytest

from tests.compiler.harness import assert_matches_python, run_compiled

rng = np.random.default_rng()


def numbers(n):
    return [i for i in range(4) if i < n]


def points(n):
    return [(i, 2 * i) for i in range(4) if i < n]


@pytest.mark.parametrize(
    "program",
    [
        lambda n: (np.array(numbers(n)), np.array(points(n)), np.asarray(points(n), np.int8)),
        lambda n: (np.array(points(n)).shape, np.ndim(points(n)), np.array([numbers(n)] * 2).dtype),
        lambda n: np.array(points(n))[:, 0].sum(),
        lambda n: (np.array(points(n)) - np.array([1, 1])).sum(),
        lambda n: (np.sum(numbers(n)), np.sum(points(n), axis=0), np.append(numbers(n), 1)),
        lambda n: np.array([[n > 2]] * len(numbers(n))).reshape(-1, 1),
        lambda n: np.arange(5)[np.array(numbers(n))],
        lambda n: np.arange(5)[numbers(n)],
        lambda n: np.bincount(numbers(n), minlength=4),
        lambda n: (np.delete(np.arange(5), numbers(n)), np.take(np.arange(5), numbers(n))),
        lambda n: (np.isin(np.arange(5), numbers(n)), np.setdiff1d(np.arange(5), numbers(n))),
        lambda n: np.repeat(np.array(numbers(n)), numbers(n)),
        lambda n: np.insert(np.arange(5), numbers(n), 7),
        lambda n: np.ones((4, 4))[np.ix_(numbers(n), [1])].sum(),
        lambda n: np.arange(3)[[i > 0 for i in numbers(n)]],
        lambda n: rng.choice(np.array(points(n + 1)))[0] * 0 + rng.choice(numbers(n)) * 0,
        lambda n: ~np.array([i > 1 for i in numbers(n)]),
    ],
)
def test_a_list_that_is_sometimes_empty(program):
    assert_matches_python(program, 0, 1, 3)


def test_ties_with_infinities_and_zeros():
    choices = np.array([-np.inf, -0.0, 0.0, np.inf])
    cases = choices[np.random.default_rng(0).integers(4, size=(200, 6))]
    assert_matches_python(lambda x: (np.argsort(x), np.argsort(x[:3])), *cases)


@pytest.mark.parametrize("view", [np.diagonal, np.diag, lambda a: a.diagonal()[1:].reshape(-1)])
def test_a_diagonal_is_a_view_that_cannot_be_written(view):
    def program(n):
        a = np.eye(3) * n
        diagonal = view(a)
        a[1, 1] = 7
        if n > 1:
            diagonal[0] = 5
        return diagonal.sum()

    assert_matches_python(program, 1, 2)


def test_a_large_matrix_is_singular_when_numpy_says_so():
    regular = np.eye(6) + np.arange(36).reshape(6, 6) % 5 / 8
    blank, huge = regular * (np.arange(6) != 2), np.diag([np.inf, 1, 1, 1, 1, 0])
    cases = [(a, b) for a in (regular, blank, huge) for b in (np.zeros(6), np.full(6, np.nan))]
    results = assert_matches_python(np.linalg.solve, *cases)
    assert [isinstance(each, Exception) for each in results] == [False] * 2 + [True] * 4
    (large,) = run_compiled(np.linalg.solve, (np.eye(6) * 1e-200, np.ones(6) * 1e200))
    assert not np.isfinite(large).all()


def test_an_empty_array_of_objects_holds_none():
    def program(n):
        made = np.empty(2, object), np.empty_like(np.zeros(2), object), np.zeros(2, object)
        return [n if each[0] is None else -n for each in made]

    assert assert_matches_python(program, 1) == [[1, 1, -1]]
