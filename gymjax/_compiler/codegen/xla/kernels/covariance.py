"""The square root of a covariance matrix, which turns independent normals into correlated ones."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def root_in_numpy(covariance: np.ndarray) -> np.ndarray:
    _, variances, axes = np.linalg.svd(covariance)
    return axes.T * np.sqrt(variances) @ axes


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
