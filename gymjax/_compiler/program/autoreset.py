"""A reset of a compiled env that only counts where a mask holds."""

from typing import Any

import jax
import jax.numpy as jnp

from gymjax._compiler.emit.outputs import Distinct
from gymjax._compiler.emit.platform import is_cpu, materialised
from gymjax._compiler.emit.sparse import where_needed
from gymjax._compiler.program.program import Entry, Result
from gymjax._core.select import select
from gymjax._core.state import EnvState


def reset_where(
    mask: Any, reset: Entry, state: EnvState, params: dict[str, Any], otherwise: Result
) -> Result:
    """The result of resetting `state` where `mask` holds, and `otherwise` elsewhere.

    Both `otherwise` and the result have a leaf for every state variable.
    """
    before = state.data.leaves
    read = [leaf if is_read else None for leaf, is_read in zip(before, reset.reads, strict=True)]
    inputs = read, state.stream, state.failure, jax.tree.map(jnp.asarray, params)

    def call(inputs: tuple) -> Result:
        leaves, stream, failure, params = inputs
        return reset.call(leaves, stream, failure, None, params)

    if not is_cpu():
        fresh = call(inputs)
        leaves = [
            old if new is None else new for old, new in zip(before, fresh.leaves, strict=True)
        ]
        return select(mask, fresh._replace(leaves=leaves), otherwise)

    # Where the same two values are chosen between, as state and as observation, once is enough.
    shapes = jax.eval_shape(lambda inputs: Distinct.of(call(inputs)), inputs).tree()
    kept = [
        None if new is None else old
        for old, new in zip(otherwise.leaves, shapes.leaves, strict=True)
    ]
    others, structure = jax.tree.flatten(otherwise._replace(leaves=kept))
    pairs = [(id(a), id(b)) for a, b in zip(jax.tree.leaves(shapes), others, strict=True)]
    positions = {pair: position for position, pair in enumerate(pairs)}

    def distinct(leaves: list) -> list:
        return [leaves[position] for position in positions.values()]

    mask = materialised(mask)
    chosen = where_needed(
        lambda inputs: distinct(jax.tree.leaves(call(inputs))),
        reset.cost,
        mask,
        inputs,
        distinct(others),
    )
    by_pair = dict(zip(positions, chosen, strict=True))
    result = structure.unflatten([by_pair[pair] for pair in pairs])
    leaves = [
        select(mask, old, other) if new is None else new
        for old, other, new in zip(before, otherwise.leaves, result.leaves, strict=True)
    ]
    return result._replace(leaves=leaves)
