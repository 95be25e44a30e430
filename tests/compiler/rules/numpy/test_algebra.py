import jax
import numpy as np
import pytest
from numpy import linalg

from tests.compiler.expressions import assert_each_matches
from tests.compiler.harness import run_compiled

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape)


@pytest.mark.slow
def test_products():
    cases = [(normal(3), normal(2, 3), normal(5, 3, 6), n) for n in (0, 2, 3)]
    assert_each_matches(
        cases,
        lambda v, m, t, n: (v @ v, m @ v, v @ m.T, m @ m.T, m @ t, v @ t, t.T @ t[:, 0, 0]),
        lambda v, m, t, n: (np.dot(v, v), m.dot(t), np.dot(2, v), np.dot([1, 2, n], v)),
        lambda v, m, t, n: (np.dot(v.astype(np.float32), 2.0), np.dot(v[0], v[1])),
        lambda v, m, t, n: (np.inner(m, m), np.vdot(m, m), np.outer(m, v), np.kron(m, v)),
        lambda v, m, t, n: ((m > 0) @ (v > 0), (m * 9).astype(int) @ (v * 9).astype(np.int8)),
        lambda v, m, t, n: (np.tensordot(m, t, (1, 1)), np.tensordot(m, m), np.tensordot(v, v, 0)),
        lambda v, m, t, n: (np.einsum("ij,kjl->lik", m, t), np.einsum("i,i", v, v)),
        lambda v, m, t, n: (np.einsum("...j,j", m, v), np.einsum("ii", m[:, :2])),
        lambda v, m, t, n: (np.einsum("ij->ji", m), np.einsum("i,j,ij->", m[:, 0], v, m)),
        lambda v, m, t, n: (v[:n] @ v[:n], m[:n] @ v, m[:, :n] @ t[:, :n], v[:0] @ v[:0]),
        lambda v, m, t, n: v[:n] @ v,
        lambda v, m, t, n: m @ m,
        lambda v, m, t, n: v @ n,
        lambda v, m, t, n: (
            np.cross(v, m),
            np.cross([1, 0, n], [0, 1, 2]),
            np.trace(t),
            m.trace(1),
        ),
        lambda v, m, t, n: np.cross(v[:2], v[1:]),
        lambda v, m, t, n: linalg.multi_dot([m, m.T, m]),
    )


def test_in_xla_large_products_ask_for_full_precision_and_tiny_ones_are_scalars(monkeypatch):
    precisions, einsum = [], jax.numpy.einsum

    def spy(*args, precision):
        precisions.append(precision)
        return einsum(*args, precision=precision)

    monkeypatch.setattr(jax.numpy, "einsum", spy)
    case = normal(4, 4), normal(9, 9)
    run_compiled(lambda small, large: (small @ small, large @ large), case, kernel=False)
    assert precisions == [jax.lax.Precision.HIGHEST]


def test_norms():
    assert_each_matches(
        [(normal(4), normal(3, 2)), (np.zeros(4), np.ones((3, 2)))],
        lambda v, m: (linalg.norm(v), linalg.norm(m), linalg.norm([1, int(v[0])])),
        lambda v, m: [linalg.norm(v, order) for order in (0, 1, 2, 3, np.inf, -np.inf)],
        lambda v, m: [linalg.norm(m, order) for order in ("fro", "nuc", 1, -1, 2, np.inf)],
        lambda v, m: (linalg.norm(m, axis=1, keepdims=True), linalg.norm(m, 1, 0)),
        lambda v, m: (linalg.norm(v.astype(np.float32)), linalg.norm(v[v > 0]), linalg.norm(v[0])),
        lambda v, m: linalg.norm(v, "fro"),
    )


@pytest.mark.slow
def test_solving():
    swapped = np.array([[0.0, 2, 1], [1, 0, 0], [3, 1, 4]])
    cases = [(normal(3, 3), normal(5, 5)), (swapped, np.eye(5)), (np.ones((3, 3)), np.ones((5, 5)))]
    assert_each_matches(
        cases,
        lambda a, b: (linalg.det(a), linalg.det(b), linalg.det(a[:2, :2].astype(np.float32))),
        lambda a, b: (linalg.solve(a, b[0, :3]), linalg.solve(a, b[:3, :2]), linalg.inv(a)),
        lambda a, b: (linalg.solve(b, b[0]), linalg.inv(b)),
        lambda a, b: linalg.cholesky(a @ a.T + np.eye(3)),
        lambda a, b: linalg.cholesky(a),
        lambda a, b: (linalg.eigvalsh(a), linalg.svdvals(b), linalg.pinv(a[:2] + np.eye(2, 3))),
        lambda a, b: [linalg.matrix_power(a, n) for n in (0, 1, 5)],
        lambda a, b: linalg.inv(a[:2]),
    )
