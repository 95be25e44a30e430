"""Checking an action's structure against its space, before any backend sees it."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from gymjax._core.leaves import jax_dtype


def conform_action(space: spaces.Space, action: Any, path: str = "action") -> Any:
    """`action` with the structure and dtypes of `space`, or an error that says what is expected.

    Values are not checked: the env decides what an action out of range does.
    """
    if isinstance(space, spaces.Dict):
        if not isinstance(action, Mapping) or set(action) != set(space.spaces):
            found = list(action) if isinstance(action, Mapping) else type(action).__name__
            raise ValueError(f"Expected {path} to be a dict with keys {list(space)}, got {found}.")
        return {k: conform_action(sub, action[k], f"{path}[{k!r}]") for k, sub in space.items()}
    if isinstance(space, spaces.Tuple):
        if not isinstance(action, tuple | list) or len(action) != len(space):
            raise ValueError(f"Expected {path} to be a tuple of {len(space)} items for {space}.")
        pairs = enumerate(zip(space.spaces, action, strict=True))
        return tuple(conform_action(sub, item, f"{path}[{i}]") for i, (sub, item) in pairs)
    if space.shape is None or space.dtype is None:
        return action
    return _conform_array(space, action, path)


def action_spec(space: spaces.Space) -> Any:
    """The shapes and dtypes of an action that `conform_action` has returned."""
    if isinstance(space, spaces.Dict):
        return {key: action_spec(sub) for key, sub in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(action_spec(sub) for sub in space.spaces)
    if space.shape is None or space.dtype is None:
        raise TypeError(
            f"The actions of {space} have no fixed shape, which a native env needs. "
            "Use Box, Discrete, MultiDiscrete or MultiBinary, in a Dict or Tuple if need be."
        )
    return jax.ShapeDtypeStruct(space.shape, jax_dtype(space.dtype))


def _conform_array(space: spaces.Space, action: Any, path: str) -> jax.Array:
    try:
        array = jnp.asarray(action)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"Expected {path} to be numbers for {space}, got {action!r}.") from error
    if array.shape != space.shape:
        batched = array.shape[1:] == space.shape
        hint = " For a batch of envs use jax.vmap(env.step)." if batched else ""
        raise ValueError(
            f"Expected {path} of shape {space.shape} for {space}, got shape {array.shape}.{hint}"
        )
    dtype = jax_dtype(space.dtype)
    if dtype.kind in "iu":
        if jnp.issubdtype(array.dtype, jnp.inexact):
            raise TypeError(f"Expected {path} to be integer for {space}, got {array.dtype}.")
        if array.dtype.kind in "iu":
            # Saturate, so that an action far out of range cannot wrap to a valid one.
            given, wanted = np.iinfo(array.dtype), np.iinfo(dtype)
            if given.min < wanted.min or given.max > wanted.max:
                bounds = max(given.min, wanted.min), min(given.max, wanted.max)
                array = jnp.clip(array, *np.array(bounds, array.dtype))
    return jnp.asarray(array, dtype)
