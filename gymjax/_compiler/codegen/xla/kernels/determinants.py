"""A determinant whose derivatives hold at singular matrices too. Its slopes are the cofactors."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

# Up to this size each cofactor is a determinant of its own.
_BY_MINORS = 6


@jax.custom_jvp
def smooth_det(a: Any) -> Any:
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
