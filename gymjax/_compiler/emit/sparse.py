"""Running a costly function only in the few lanes of a batch that need it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap

from gymjax._core.select import select

# A batch is served this fraction of its lanes at a time, and at least this many.
_ROUNDS, _LEAST = 32, 16


def where_needed(function: Callable[[Any], Any], mask: Any, inputs: Any, otherwise: Any) -> Any:
    """`select(mask, function(inputs), otherwise)`. `function` must not close over tracers.

    Under vmap it gathers the lanes where `mask` holds, a few at a time, and computes only those.
    """

    def everywhere(mask: Any, inputs: Any, otherwise: Any) -> Any:
        return select(mask, function(inputs), otherwise)

    batchable = custom_vmap(everywhere)

    @batchable.def_vmap
    def _(size: int, batched: Any, mask: Any, inputs: Any, otherwise: Any) -> tuple[Any, Any]:
        axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, tuple(batched))
        if size <= _LEAST or not batched[0] or _is_sharded(mask):
            outputs = jax.vmap(everywhere, axes, axis_size=size)(mask, inputs, otherwise)
        else:
            start = jax.vmap(lambda each: each, (axes[2],), axis_size=size)(otherwise)
            outputs = _in_rounds(function, mask, inputs, batched[1], start)
        return outputs, jax.tree.map(lambda _: True, outputs)

    # Reverse mode cannot go through the rounds, so derivatives compute every lane.
    differentiable = jax.custom_jvp(lambda *args: batchable(*args))
    differentiable.defjvp(lambda primals, tangents: jax.jvp(everywhere, primals, tangents))
    return differentiable(mask, inputs, otherwise)


def _is_sharded(mask: Any) -> bool:
    """Gathering lanes would move them between devices."""
    return not jax.typeof(mask).sharding.mesh.empty


def _in_rounds(function: Callable, mask: Any, inputs: Any, batched: Any, outputs: Any) -> Any:
    size = len(mask)
    width = max(size // _ROUNDS, _LEAST)
    # The lanes in order, then indices beyond the batch, whose results are dropped.
    ranks = jnp.cumsum(mask, dtype=np.int32)
    axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, batched)

    def serve(carry: tuple) -> tuple:
        done, outputs = carry
        lanes = jnp.searchsorted(ranks, done + np.arange(1, width + 1, dtype=np.int32))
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

    return lax.while_loop(lambda carry: carry[0] < ranks[-1], serve, (np.int32(0), outputs))[1]
