"""Choosing between two pytrees, lane by lane."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from gymjax._pytree.leaves import is_traced
from gymjax._pytree.meshes import has_explicit_axes, with_auto_axes

T = TypeVar("T")


def select(mask: Any, chosen: T, otherwise: T) -> T:
    """`chosen` where the scalar `mask` holds. A leaf that both sides share costs nothing."""
    return jax.tree.map(lambda a, b: a if a is b else _where(mask, a, b), chosen, otherwise)


def _where(mask: Any, a: Any, b: Any) -> Any:
    # On Explicit axes, JAX 0.10 cannot choose by lane between two scalars that all lanes share.
    is_affected = has_explicit_axes(mask) and not jnp.ndim(mask) + jnp.ndim(a) + jnp.ndim(b)
    return (_where_on_auto_axes if is_affected else jnp.where)(mask, a, b)


_where_on_auto_axes = jax.jit(with_auto_axes(jnp.where))


def stop_gradient_where(mask: Any, leaf: Any) -> Any:
    """`leaf`, as the input of a computation whose result is discarded where `mask` holds.

    Its derivative there may be NaN, which a zero cotangent would not cancel.
    """
    if is_traced(leaf) and jnp.issubdtype(leaf.dtype, jnp.inexact):
        return _where(mask, lax.stop_gradient(leaf), leaf)
    return leaf


def discarded_where(mask: Any, state: Any, action: Any, params: Any) -> tuple[Any, Any, Any]:
    """The arguments of a step whose result is discarded where `mask` holds."""
    state, action = jax.tree.map(lambda x: stop_gradient_where(mask, x), (state, action))
    # Guarding an array of params would give every lane a copy of it.
    params = jax.tree.map(lambda x: x if jnp.ndim(x) else stop_gradient_where(mask, x), params)
    return state, action, params
