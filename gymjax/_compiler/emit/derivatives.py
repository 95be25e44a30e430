"""Parts for derivative rules that leave alone the arguments which have no tangent."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero


class Moving:
    """`function` as one of only those arguments that have a tangent, which are its `steps`."""

    def __init__(self, function: Callable, primals: tuple, tangents: tuple) -> None:
        self._function = function
        leaves, self._structure = jax.tree.flatten(primals)
        changes = self._structure.flatten_up_to(tangents)
        self._positions = [
            i
            for i, change in enumerate(changes)
            if not isinstance(change, SymbolicZero) and is_float(leaves[i])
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
        return floats_in(out), out

    def jvp(self, primals: tuple) -> tuple:
        """The results, and their tangents."""
        floats = functools.partial(self.float_results, primals)
        _, slopes, out = jax.jvp(floats, (self.inputs(primals),), (self.steps,), has_aux=True)
        return out, with_tangents(out, slopes)


def is_float(value: Any) -> bool:
    return jnp.issubdtype(value.dtype, jnp.floating)


def floats_in(tree: Any) -> list:
    return [leaf for leaf in jax.tree.leaves(tree) if is_float(leaf)]


def with_tangents(out: Any, slopes: list) -> Any:
    """`slopes` for the floats of `out`, and empty tangents for the rest."""
    remaining = iter(slopes)

    def tangent(leaf: Any) -> Any:
        if is_float(leaf):
            return jnp.asarray(next(remaining), leaf.dtype)
        return np.zeros(leaf.shape, jax.dtypes.float0)

    return jax.tree.map(tangent, out)
