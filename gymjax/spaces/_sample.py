"""Sampling a space from an explicit key."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from gymjax._pytree.dict_keys import pytree_dict
from gymjax._pytree.leaves import is_traced, jax_dtype
from gymjax._pytree.tree_map import matching_parts
from gymjax.spaces._one_of import one_of_value
from gymjax.spaces._precision import as_jax, discrete_range, narrow
from gymjax.spaces._random import Draws
from gymjax.spaces._sample_box import sample_box, uniform_integers
from gymjax.spaces._support import require_supported


def sample(space: spaces.Space, key: jax.Array, mask: Any = None) -> Any:
    """Draw one value of `space`, from the distribution of `space.sample(mask)`.

    `mask` has Gymnasium's form and may be traced or boolean. The space's own generator is
    neither read nor advanced.
    """
    require_supported(space, "sample")
    return _sample(space, Draws(key), mask, "")


def _sample(space: Any, draws: Draws, mask: Any, path: str) -> Any:
    if isinstance(space, spaces.Dict | spaces.Tuple | spaces.OneOf):
        return _sample_container(space, draws, mask, path)
    if isinstance(space, spaces.Box):
        if mask is not None:
            raise ValueError(f"Expected mask{path} to be None, as a Box takes no mask.")
        return sample_box(space, draws, f"space{path}")
    if isinstance(space, spaces.MultiBinary):
        bits = draws.up_to(np.uint32(1), space.shape).astype(np.int8)
        if mask is None:
            return bits
        mask = _checked_mask(mask, space.shape, (0, 1, 2), path)
        return jnp.where(mask == 2, bits, (mask == 1).astype(np.int8))
    dtype = jax_dtype(space.dtype)
    first, last = (narrow(end, dtype, f"space{path}") for end in discrete_range(space))
    if mask is None:
        return uniform_integers(draws, first, last)
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return first + _masked_offsets(counts, draws, mask, path).astype(dtype)


def _sample_container(space: Any, draws: Draws, mask: Any, path: str) -> Any:
    if mask is None:
        is_dict = isinstance(space, spaces.Dict)
        mask = dict.fromkeys(space.spaces) if is_dict else [None] * len(space.spaces)
    values = [
        _sample(child, draws, child_mask, child_path.removeprefix("mask"))
        for child, child_mask, child_path in matching_parts(space.spaces, mask, f"mask{path}")
    ]
    if isinstance(space, spaces.Dict):
        return pytree_dict(dict(zip(space.spaces, values, strict=True)))
    if isinstance(space, spaces.Tuple):
        return tuple(values)
    return one_of_value(space, draws.up_to(np.uint32(len(values) - 1), ()), values)


def _masked_offsets(counts: Any, draws: Draws, mask: Any, path: str) -> jax.Array:
    """For each element, one of the positions that its mask allows, or 0 if it allows none."""
    if np.ndim(counts) > 0:
        rows = list(mask) if getattr(mask, "ndim", 0) > 0 else mask
        return jnp.stack(
            [
                _masked_offsets(count, draws, row, row_path.removeprefix("mask"))
                for count, row, row_path in matching_parts(list(counts), rows, f"mask{path}")
            ]
        )
    allowed = _checked_mask(mask, (int(counts),), (0, 1), path) == 1
    allowed_so_far = jnp.cumsum(allowed, dtype=np.uint32)
    rank = draws.up_to(jnp.maximum(allowed_so_far[-1], 1) - 1, ())
    return jnp.argmax(allowed_so_far > rank)


def _checked_mask(mask: Any, shape: tuple[int, ...], values: tuple, path: str) -> jax.Array:
    with jax.ensure_compile_time_eval():  # A constant mask stays checkable under jit.
        mask = as_jax(mask, f"mask{path}")
    if mask.dtype.kind not in "biu":
        raise TypeError(f"Expected mask{path} to be boolean or integer, got {mask.dtype}.")
    if mask.shape != shape:
        raise ValueError(f"Expected mask{path} of shape {shape}, got shape {mask.shape}.")
    if not is_traced(mask) and not np.isin(mask, values).all():
        raise ValueError(f"Expected mask{path} to hold only {values}, got {mask}.")
    return mask
