"""Tricks that only suit XLA's CPU backend. They change speed, never results."""

from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

# Before this release, the CPU backend drops optimisation barriers ahead of fusion.
_BARRIERS_HOLD = jax.__version_info__ >= (0, 11, 2)
# Set while the primitive is lowered, which is when its platform is known.
tuned_for_cpu = ContextVar("gymjax_tuned_for_cpu", default=False)
is_cpu = tuned_for_cpu.get


def fusion_barrier(value: Any) -> Any:
    """`value`, computed once into memory rather than fused into each of its users."""
    if not is_cpu() or isinstance(value, np.ndarray):
        return value
    if value.ndim > 1:
        # One long axis is vectorised, where several short ones are not.
        return fusion_barrier(value.reshape(-1)).reshape(value.shape)
    return lax.optimization_barrier(value) if _BARRIERS_HOLD else _through_an_idle_loop(value)


def joint_fusion_barrier(first: Any, second: Any) -> tuple[Any, Any]:
    """Two values of one type, computed into memory by one loop, which does their shared work once.

    A loop has one result, so they travel as the parts of a complex number.
    """
    if not is_cpu() or first.dtype.itemsize < 4:
        return fusion_barrier(first), fusion_barrier(second)
    return _as_one_number(first, second)


@jax.custom_jvp
def _as_one_number(first: Any, second: Any) -> tuple[Any, Any]:
    part = np.dtype(f"f{first.dtype.itemsize}")
    both = fusion_barrier(
        lax.complex(*(lax.bitcast_convert_type(x, part) for x in (first, second)))
    )
    first, second = (lax.bitcast_convert_type(f(both), first.dtype) for f in (lax.real, lax.imag))
    return first, second


_as_one_number.defjvp(lambda primals, tangents: (primals, tangents))


@jax.custom_jvp
def _through_an_idle_loop(value: Any) -> Any:
    """Fusion cannot enter a loop, and one that never turns does not copy its carry."""
    return lax.while_loop(
        lambda carry: carry[0],
        lambda carry: (np.False_, jnp.zeros_like(carry[1])),
        (lax.optimization_barrier(np.False_), value),
    )[1]


_through_an_idle_loop.defjvp(lambda primals, tangents: (primals[0], tangents[0]))
