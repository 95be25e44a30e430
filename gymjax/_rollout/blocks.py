"""Taking a very large batch block by block, so that a CPU's cache holds the lanes that it steps."""

from collections.abc import Callable
from typing import Any

import jax

from gymjax._rollout.lanes import Lanes

# A batch up to this size is not worth dividing.
LARGEST_WHOLE = 65_536
BLOCK_SIZES = range(16_384, 2_047, -1)


def block_size(lanes: Lanes) -> int | None:
    """How many of a device's lanes to take at a time, or None for all of them."""
    count = lanes.count // (1 if lanes.mesh is None else lanes.mesh.size)
    independent = lanes.env._is_compiled and not lanes.env._pools_lanes
    if count <= LARGEST_WHOLE or not independent or jax.default_backend() != "cpu":
        return None
    return next((size for size in BLOCK_SIZES if count % size == 0), None)


def in_blocks(lanes: Lanes, size: int, function: Callable, params: Any, own: Any) -> Any:
    """`function(params, own)`, whose result has a leading env axis, for `size` lanes at a time."""
    leaves, structure = jax.tree.flatten(params)
    per_lane = {i: leaves[i] for i, axis in enumerate(lanes.params_axes) if axis is not None}

    def run(block: tuple) -> Any:
        chosen = [block[0].get(i, leaf) for i, leaf in enumerate(leaves)]
        return function(jax.tree.unflatten(structure, chosen), block[1])

    blocks = jax.tree.map(lambda x: x.reshape(len(x) // size, size, *x.shape[1:]), (per_lane, own))
    return jax.tree.map(lambda x: x.reshape(len(x) * size, *x.shape[2:]), jax.lax.map(run, blocks))
