"""Matrix products and factorisations, with derivatives that hold at singular matrices too."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

# Up to this size each cofactor is a determinant of its own.
_BY_MINORS = 6


def contract(kept: int, *factors: Any) -> Any:
    """Multiply aligned arrays, and sum over all axes but the first `kept`."""
    shape = np.broadcast_shapes(*(factor.shape for factor in factors))
    terms = []
    for factor in factors:
        terms += [jnp.squeeze(factor), [axis for axis, n in enumerate(factor.shape) if n != 1]]
    result = [axis for axis in range(kept) if shape[axis] != 1]
    # Accelerators multiply matrices with fewer bits unless they are told not to.
    return jnp.einsum(*terms, result, precision=lax.Precision.HIGHEST).reshape(shape[:kept])


def linalg(name: str, *arrays: Any) -> Any:
    own = {
        "cholesky": functools.partial(jnp.linalg.cholesky, symmetrize_input=False),
        "det": smooth_det,
        "is_singular": _is_singular,
        "root": root,
    }
    with jax.default_matmul_precision("highest"):
        return (own.get(name) or getattr(jnp.linalg, name))(*arrays)


def _is_singular(a: Any) -> Any:
    factors = lax.linalg.lu(lax.stop_gradient(a))[0]
    return (jnp.diagonal(factors, axis1=-2, axis2=-1) == 0).any()


@jax.custom_jvp
def smooth_det(a: Any) -> Any:
    """A determinant whose slopes are the cofactors."""
    return jnp.linalg.det(a)


@smooth_det.defjvp
def _(primals: tuple, tangents: tuple) -> tuple:
    (a,) = primals
    cofactors = _by_minors(a) if a.shape[-1] <= _BY_MINORS else _by_inverse(a)
    return smooth_det(a), (cofactors * tangents[0]).sum((-2, -1))


def _by_minors(a: Any) -> Any:
    size = a.shape[-1]
    if size == 1:
        return jnp.ones_like(a)
    others = np.array([np.delete(np.arange(size), i) for i in range(size)])
    minors = a[..., others[:, None, :, None], others[None, :, None, :]]
    signs = 1 - 2 * (np.indices((size, size)).sum(0) % 2)
    return np.broadcast_to(signs, a.shape).astype(a.dtype) * smooth_det(minors)


def _by_inverse(a: Any) -> Any:
    """Where there is no inverse, the singular values give the cofactors."""
    eye = np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape)
    left, sizes, right = jnp.linalg.svd(lax.stop_gradient(a))
    others = jnp.where(eye == 1, 1, sizes[..., None, :]).prod(-1)
    sign = jnp.sign(jnp.linalg.det(left) * jnp.linalg.det(right))[..., None, None]
    at_limit = sign * jnp.matmul(left * others[..., None, :], right, precision="highest")
    singular = (sizes[..., -1] <= sizes[..., 0] * jnp.finfo(a.dtype).eps)[..., None, None]
    regular = jnp.where(singular, eye, a)
    inverse = jnp.swapaxes(jnp.linalg.inv(regular), -1, -2)
    return jnp.where(singular, at_limit, smooth_det(regular)[..., None, None] * inverse)


def _product(*matrices: Any) -> Any:
    return jnp.linalg.multi_dot(matrices, precision=lax.Precision.HIGHEST)


@jax.custom_jvp
def root(covariance: Any) -> Any:
    """The symmetric root. Unlike the axes, it changes smoothly where variances are equal."""
    _, variances, axes = jnp.linalg.svd(covariance)
    return _product(axes.T, jnp.sqrt(variances)[:, None] * axes)


@root.defjvp
def _(primals: tuple, tangents: tuple) -> tuple:
    """The change `x` of the root `r` solves `r x + x r = change of the covariance`."""
    value = root(*primals)
    _, spreads, axes = jnp.linalg.svd(lax.stop_gradient(value))
    sums = spreads[:, None] + spreads[None, :]
    # Along axes without variance there is no derivative.
    solvable = sums > spreads[0] * jnp.finfo(sums.dtype).eps
    weights = jnp.where(solvable, 1 / jnp.where(solvable, sums, 1), 0)

    def solve(_: Any, change: Any) -> Any:
        return _product(axes.T, weights * _product(axes, change, axes.T), axes)

    change = (tangents[0] + tangents[0].T) / 2
    return value, lax.custom_linear_solve(
        lambda x: _product(value, x) + _product(x, value), change, solve, symmetric=True
    )
