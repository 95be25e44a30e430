"""Parts for derivative rules that leave alone the arguments which have no tangent."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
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
        """The results, and their tangents.

        One that no step reaches stays symbolic: an array of zeros times an infinite slope is NaN.
        """
        unreached: dict[int, SymbolicZero] = {}
        watch = jax.custom_jvp(lambda results, inputs: results)

        def note(values: tuple, changes: tuple) -> tuple:
            unreached.update((i, c) for i, c in enumerate(changes[0]) if type(c) is SymbolicZero)
            return values[0], changes[0]

        def floats(inputs: list) -> tuple[list, Any]:
            results, out = self.float_results(primals, inputs)
            # With the inputs, `note` is called even if no result has a tangent.
            return watch(results, inputs), out

        watch.defjvp(note, symbolic_zeros=True)
        _, slopes, out = jax.jvp(floats, (self.inputs(primals),), (self.steps,), has_aux=True)
        return out, with_tangents(out, [unreached.get(i, slope) for i, slope in enumerate(slopes)])


def is_float(value: Any) -> bool:
    return jnp.issubdtype(value.dtype, jnp.floating)


def floats_in(tree: Any) -> list:
    return [leaf for leaf in jax.tree.leaves(tree) if is_float(leaf)]


def with_tangents(out: Any, slopes: list) -> Any:
    """`slopes` for the floats of `out`, and empty tangents for the rest."""
    remaining = iter(slopes)

    def tangent(leaf: Any) -> Any:
        if not is_float(leaf):
            return SymbolicZero(jax.typeof(leaf).to_tangent_aval())
        slope = next(remaining)
        return slope if type(slope) is SymbolicZero else jnp.asarray(slope, leaf.dtype)

    return jax.tree.map(tangent, out)
