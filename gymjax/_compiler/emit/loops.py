"""JAX loops that can be differentiated in both modes."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero

Iterate = Callable[[Any, Any], Any]
# A loop with a bound up to here is differentiated as a scan of that length.
_MAX_SCAN = 1024


def repeat(iterate: Iterate, start: Any, outside: Any, trips: int) -> Any:
    """`iterate(carry, outside)`, a fixed number of times."""
    return lax.scan(lambda carry, _: (iterate(carry, outside), None), start, length=trips)[0]


def until(
    proceed: Callable[[Any], Any], iterate: Iterate, start: Any, outside: Any, most: int
) -> Any:
    """`iterate(carry, outside)` while `proceed(carry)`, but at most `most` times."""

    def run(start: Any, outside: Any) -> Any:
        return lax.while_loop(
            lambda pair: proceed(pair[0]) & (pair[1] < most),
            lambda pair: (iterate(pair[0], outside), pair[1] + 1),
            (start, np.int32(0)),
        )[0]

    def masked(carry: Any, outside: Any) -> Any:
        return lax.cond(proceed(carry), iterate, lambda carry, _: carry, carry, outside)

    if not any(map(_is_float, jax.tree.leaves(start))):
        return run(start, outside)
    looped = jax.custom_jvp(run)

    def derivative(primals: tuple, tangents: tuple) -> tuple:
        if most <= _MAX_SCAN:
            return _jvp(
                lambda *args: repeat(masked, *args, most), primals, tangents, by_jacobian=False
            )
        return _jvp(run, primals, tangents, by_jacobian=True)

    looped.defjvp(derivative, symbolic_zeros=True)
    return looped(start, outside)


def _is_float(value: Any) -> bool:
    return jnp.issubdtype(value.dtype, jnp.floating)


def _jvp(function: Callable, primals: tuple, tangents: tuple, by_jacobian: bool) -> tuple:
    """Reverse mode cannot go through a while loop, but it can through its Jacobian."""
    leaves, structure = jax.tree.flatten(primals)
    changes = structure.flatten_up_to(tangents)
    moving = [
        i for i, t in enumerate(changes) if not isinstance(t, SymbolicZero) and _is_float(leaves[i])
    ]
    inputs, steps = [leaves[i] for i in moving], [changes[i] for i in moving]

    def floats(inputs: list) -> tuple[list, Any]:
        given = dict(zip(moving, inputs, strict=True))
        out = function(*structure.unflatten([given.get(i, leaf) for i, leaf in enumerate(leaves)]))
        return [leaf for leaf in jax.tree.leaves(out) if _is_float(leaf)], out

    if by_jacobian and moving:
        jacobian, out = jax.jacfwd(floats, has_aux=True)(inputs)
        slopes = [
            sum(
                jnp.tensordot(block, step, step.ndim)
                for block, step in zip(row, steps, strict=True)
            )
            for row in jacobian
        ]
    else:
        _, slopes, out = jax.jvp(floats, (inputs,), (steps,), has_aux=True)
    remaining = iter(slopes)

    def tangent(leaf: Any) -> Any:
        return (
            jnp.asarray(next(remaining), leaf.dtype)
            if _is_float(leaf)
            else np.zeros(leaf.shape, jax.dtypes.float0)
        )

    return out, jax.tree.map(tangent, out)
