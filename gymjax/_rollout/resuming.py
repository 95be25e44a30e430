"""The params that a rollout leaves in its `end`, for the rollout that resumes it."""

from typing import Any

import attrs
import jax
import jax.numpy as jnp
import numpy as np

from gymjax._core.failure import Failure, common
from gymjax._pytree.leaves import contains_tracer
from gymjax._rollout.trajectory import Checkpoint, KeptParams

# A param up to this size is kept once for each lane, so that `end` can be sliced like a batch.
_LARGEST_PER_LANE = 64
_PARAMS_LOST = common(
    Failure(
        ValueError,
        "The rollout that is resumed ran under params that its `end` could not keep: in a trace, "
        "`end` has the structure of `resume`. Pass `params` again, or pass params of the same "
        "shapes to the first rollout too.",
    )
)


def params_of(kept: KeptParams) -> tuple[Any, tuple[int | None, ...]]:
    """The params, and the vmap axis of each of their leaves."""
    params = jax.tree.map(
        lambda own, shared: shared if own is None else own, kept.own, kept.shared, is_leaf=_is_none
    )
    owns, shareds = (jax.tree.leaves(part, is_leaf=_is_none) for part in (kept.own, kept.shared))
    pairs = [pair for pair in zip(owns, shareds, strict=True) if not all(map(_is_none, pair))]
    return params, tuple(None if own is None else 0 for own, _ in pairs)


def without_params(resume: Checkpoint, are_given: bool) -> Checkpoint:
    """`resume` as the loop takes it. Unless params `are_given`, a lane that lost its own fails."""
    state = resume.state
    if not are_given:
        state = state.failing_where(resume._params_lost, _PARAMS_LOST)
    return Checkpoint(state, resume.obs, resume.policy_state, resume.steps)


def kept_params(params: Any, axes: tuple[int | None, ...], lanes: jax.Array) -> KeptParams | None:
    """Copies of `params`, for a batch that is spread like the array `lanes`."""
    if params is None:
        return None
    leaves, structure = jax.tree.flatten(params)
    owns: list[Any] = [None] * len(leaves)
    shareds = owns.copy()
    for position, (leaf, axis) in enumerate(zip(map(jnp.copy, leaves), axes, strict=True)):
        if axis is None and leaf.size <= _LARGEST_PER_LANE:
            owns[position] = jax.vmap(lambda _, leaf=leaf: leaf)(lanes)
        else:
            (shareds if axis is None else owns)[position] = leaf
    return KeptParams(structure.unflatten(owns), structure.unflatten(shareds))


def shaped_like(end: Checkpoint, resume: Any) -> Checkpoint:
    """`end`, such that it can follow `resume` as the carry of a loop."""
    if not (isinstance(resume, Checkpoint) and contains_tracer(resume)):
        return end
    if _types(end._params) == _types(resume._params):
        return end
    return attrs.evolve(end, params=resume._params, params_lost=~end._params_lost)


def _types(tree: Any) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    return structure, [(np.shape(leaf), jnp.result_type(leaf)) for leaf in leaves]


def _is_none(value: Any) -> bool:
    return value is None
