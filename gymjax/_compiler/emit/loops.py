"""JAX loops that can be differentiated in both modes."""

import functools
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
    if most > _MAX_SCAN:
        return _differentiated_by_jacobian(run)(start, outside)
    looped = jax.custom_jvp(run)

    def derivative(primals: tuple, tangents: tuple) -> tuple:
        moving = _Moving(functools.partial(repeat, masked, trips=most), primals, tangents)
        floats = functools.partial(moving.float_results, primals)
        _, slopes, out = jax.jvp(floats, (moving.inputs(primals),), (moving.steps,), has_aux=True)
        return out, _tangents(out, slopes)

    looped.defjvp(derivative, symbolic_zeros=True)
    return looped(start, outside)


def _differentiated_by_jacobian(function: Callable) -> Callable:
    """Reverse mode cannot go through a while loop, but it can through its Jacobian."""
    wrapped = jax.custom_jvp(function)

    def derivative(primals: tuple, tangents: tuple) -> tuple:
        moving = _Moving(function, primals, tangents)
        if not moving.steps:
            out = wrapped(*primals)
            return out, _tangents(out, [jnp.zeros_like(leaf) for leaf in _floats(out)])

        def jacobian(*args: Any) -> tuple:
            floats = functools.partial(moving.float_results, args)
            return jax.jacfwd(floats, has_aux=True)(moving.inputs(args))

        # The Jacobian is a while loop too, which a second derivative has to cross.
        rows, out = _differentiated_by_jacobian(jacobian)(*primals)
        slopes = [
            sum(
                jnp.tensordot(block, step, step.ndim, precision=lax.Precision.HIGHEST)
                for block, step in zip(row, moving.steps, strict=True)
            )
            for row in rows
        ]
        return out, _tangents(out, slopes)

    wrapped.defjvp(derivative, symbolic_zeros=True)
    return wrapped


class _Moving:
    """`function` as one of only those arguments that have a tangent, which are its `steps`."""

    def __init__(self, function: Callable, primals: tuple, tangents: tuple) -> None:
        self._function = function
        leaves, self._structure = jax.tree.flatten(primals)
        changes = self._structure.flatten_up_to(tangents)
        self._positions = [
            i
            for i, change in enumerate(changes)
            if not isinstance(change, SymbolicZero) and _is_float(leaves[i])
        ]
        self.steps = [changes[i] for i in self._positions]

    def inputs(self, args: tuple) -> list:
        leaves = jax.tree.leaves(args)
        return [leaves[i] for i in self._positions]

    def float_results(self, args: tuple, inputs: list) -> tuple[list, Any]:
        """The floats among the results and all the results, with `inputs` put into `args`."""
        leaves = jax.tree.leaves(args)
        for i, value in zip(self._positions, inputs, strict=True):
            leaves[i] = value
        out = self._function(*self._structure.unflatten(leaves))
        return _floats(out), out


def _is_float(value: Any) -> bool:
    return jnp.issubdtype(value.dtype, jnp.floating)


def _floats(tree: Any) -> list:
    return [leaf for leaf in jax.tree.leaves(tree) if _is_float(leaf)]


def _tangents(out: Any, slopes: list) -> Any:
    """`slopes` for the floats of `out`, and empty tangents for the rest."""
    remaining = iter(slopes)

    def tangent(leaf: Any) -> Any:
        if _is_float(leaf):
            return jnp.asarray(next(remaining), leaf.dtype)
        return np.zeros(leaf.shape, jax.dtypes.float0)

    return jax.tree.map(tangent, out)
