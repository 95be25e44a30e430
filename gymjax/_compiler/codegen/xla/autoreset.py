"""A reset of a compiled env that only counts where a mask holds."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from gymjax._compiler.codegen.xla.fusion_barriers import fusion_barrier, is_cpu
from gymjax._compiler.codegen.xla.masked_call import where_needed
from gymjax._compiler.codegen.xla.outputs import Distinct
from gymjax._compiler.driver.program import Entry, Result
from gymjax._core.state import EnvState
from gymjax._pytree.meshes import has_explicit_axes
from gymjax._pytree.select import select


def reset_where(
    mask: Any, reset: Entry, state: EnvState, params: dict[str, Any], otherwise: Result
) -> Result:
    """The result of resetting `state` where `mask` holds, and `otherwise` elsewhere.

    Both `otherwise` and the result have a leaf for every state variable.
    """
    before = state.data.leaves
    inputs = reset.needed(before), state.stream, state.failure, jax.tree.map(jnp.asarray, params)

    def call(inputs: tuple) -> Distinct:
        leaves, stream, failure, params = inputs
        return reset.function(leaves, stream, failure, None, params)

    blank = jax.eval_shape(call, inputs)
    pairs = zip(otherwise.leaves, blank.tree().leaves, strict=True)
    replaced = otherwise._replace(leaves=[None if new is None else old for old, new in pairs])
    if is_cpu() and not has_explicit_axes(mask):
        result = _in_lanes_that_need_it(call, reset.cost, mask, inputs, blank, replaced)
    else:
        result = select(mask, call(inputs).tree(), replaced)
    leaves = [
        select(mask, old, other) if new is None else new
        for old, other, new in zip(before, otherwise.leaves, result.leaves, strict=True)
    ]
    return result._replace(leaves=leaves)


def _in_lanes_that_need_it(
    call: Callable, cost: int, mask: Any, inputs: tuple, blank: Distinct, otherwise: Result
) -> Result:
    """Where the same two values are chosen between, as state and as observation, once is enough."""
    others = Distinct.of(otherwise)
    pairs = list(zip(blank.positions, others.positions, strict=True))
    distinct = list(dict.fromkeys(pairs))

    def fresh(inputs: tuple) -> list:
        leaves = call(inputs).leaves
        return [leaves[own] for own, _ in distinct]

    going_on = [others.leaves[other] for _, other in distinct]
    chosen = where_needed(fresh, cost, fusion_barrier(mask), inputs, going_on)
    by_pair = dict(zip(distinct, chosen, strict=True))
    return others.structure.unflatten([by_pair[pair] for pair in pairs])
