"""Running a function only in the lanes of a batch that need it."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap
from jax.custom_derivatives import SymbolicZero

from gymjax._compiler.codegen.xla.derivatives import Moving, is_float
from gymjax._compiler.codegen.xla.lanes import any_of, varying_with
from gymjax._pytree.select import select

# A batch is served this fraction of its lanes at a time, and at least this many.
_ROUNDS, _LEAST = 16, 16
# From this many operations on, finding the lanes is cheaper than computing them all.
_COSTLY = 600


def where_needed(
    function: Callable[[Any], list], cost: int, mask: Any, inputs: Any, otherwise: list
) -> list:
    """`select(mask, function(inputs), otherwise)`. `function` must not close over tracers.

    Under vmap it is skipped if `mask` holds in no lane. If it is costly, the lanes where it holds
    are gathered, a few at a time, and only those are computed.
    """

    def everywhere(mask: Any, inputs: Any, otherwise: list) -> list:
        return select(mask, function(inputs), otherwise)

    @custom_vmap
    def batchable(mask: Any, inputs: Any, otherwise: list) -> list:
        return lax.cond(mask, lambda: varying_with(function(inputs), otherwise), lambda: otherwise)

    @batchable.def_vmap
    def _(size: int, batched: Any, mask: Any, inputs: Any, otherwise: list) -> tuple[Any, Any]:
        axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, tuple(batched))
        in_all = functools.partial(jax.vmap(everywhere, axes, axis_size=size), mask, inputs)
        for_each = jax.vmap(lambda each: each, (axes[2],), axis_size=size)
        if not batched[0] or _is_sharded(mask):
            outputs = in_all(otherwise)
        elif cost >= _COSTLY and size > _LEAST:
            outputs = _in_rounds(function, mask, inputs, batched[1], for_each(otherwise))
        else:
            outputs = lax.cond(any_of(mask), in_all, for_each, otherwise)
        return outputs, jax.tree.map(lambda _: True, outputs)

    def derivative(primals: tuple, tangents: tuple) -> tuple:
        # Reverse mode cannot go through the rounds, so this computes every lane.
        if Moving(function, primals[1:2], tangents[1:2]).steps:
            return Moving(everywhere, primals, tangents).jvp(primals)
        changes = [
            jnp.where(primals[0], 0, change)
            if is_float(change) and not isinstance(change, SymbolicZero)
            else SymbolicZero(jax.typeof(leaf).to_tangent_aval())
            for leaf, change in zip(primals[2], tangents[2], strict=True)
        ]
        return differentiable(*primals), changes

    differentiable = jax.custom_jvp(lambda *args: batchable(*args))
    differentiable.defjvp(derivative, symbolic_zeros=True)
    return differentiable(mask, inputs, varying_with(otherwise, (mask, inputs)))


def _is_sharded(mask: Any) -> bool:
    """Whether looking across lanes would need communication. In a shard_map it does not."""
    mesh = jax.typeof(mask).sharding.mesh
    return set(mesh.axis_names) != set(mesh.manual_axes)


def _in_rounds(function: Callable, mask: Any, inputs: Any, batched: Any, outputs: list) -> list:
    size = len(mask)
    width = max(size // _ROUNDS, _LEAST)
    axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, batched)
    # The lanes in order, then indices beyond the batch, whose results are dropped.
    ranks = jnp.cumsum(mask, dtype=np.int32)
    queue = jnp.full(size + width, size, np.int32)
    queue = queue.at[jnp.where(mask, ranks - 1, len(queue))].set(
        jnp.arange(size, dtype=np.int32), mode="drop"
    )

    def serve(carry: tuple) -> tuple:
        done, outputs = carry
        lanes = lax.dynamic_slice(queue, (done,), (width,))
        some = jax.tree.map(
            lambda leaf, is_batched: leaf.at[lanes].get(mode="clip") if is_batched else leaf,
            inputs,
            batched,
        )
        results = jax.vmap(function, (axes,), axis_size=width)(some)
        outputs = jax.tree.map(
            lambda old, new: old.at[lanes].set(new, mode="drop"), outputs, results
        )
        return done + width, outputs

    start = jnp.zeros_like(ranks[-1]), outputs
    return lax.while_loop(lambda carry: carry[0] < ranks[-1], serve, start)[1]
