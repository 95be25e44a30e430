"""Checking an action against its space, before any backend sees it."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from gymjax._core.exact import Exact
from gymjax._core.failure import Failure, common
from gymjax._core.state import EnvState
from gymjax._pytree.leaves import contains_tracer, is_traced, jax_dtype
from gymjax._pytree.tree_map import map_parts

ACTION_OVERFLOW = Failure(
    OverflowError,
    "The action has a value that does not fit in the dtype of the action space. "
    "Clip the action, or give the space a wider dtype.",
)
common(ACTION_OVERFLOW)


def admit_action(
    space: spaces.Space, state: EnvState, action: Any, path: str = "action", exact: bool = False
) -> tuple[EnvState, Any]:
    """`conform_action`, with `state` failed if a traced value does not fit in the space's dtype.

    An action whose dtype casts safely costs nothing, and leaves `state` as it is. With `exact`,
    known numbers for a float64 space are not rounded.
    """
    misfits: list[jax.Array] = []
    action = map_parts(functools.partial(_conform, misfits, exact), space, action, path)
    if misfits:
        state = state.failing_where(functools.reduce(jnp.logical_or, misfits), ACTION_OVERFLOW)
    return state, action


def conform_action(space: spaces.Space, action: Any, path: str = "action") -> Any:
    """`action` with the structure and dtypes of `space`, or an error that says what is expected.

    The space's bounds are not checked: the env decides what an action out of range does. For an
    action that may be traced, use `admit_action`.
    """
    return map_parts(functools.partial(_conform, [], False), space, action, path)


def action_spec(space: spaces.Space) -> Any:
    """The shapes and dtypes of an action that `conform_action` has returned."""
    return map_parts(_spec_of, space, space, "action")


def _spec_of(space: spaces.Space, *_: Any) -> jax.ShapeDtypeStruct:
    if space.shape is None or space.dtype is None:
        raise TypeError(
            f"The actions of {space} have no fixed shape, which a native env needs. "
            "Use Box, Discrete, MultiDiscrete or MultiBinary, in a Dict or Tuple if need be."
        )
    return jax.ShapeDtypeStruct(space.shape, jax_dtype(space.dtype))


def cast_action(space: spaces.Space, array: np.ndarray, path: str, exact: bool) -> Any:
    """A copy of the known numbers `array` in the dtype of `space`, unless that alters them."""
    dtype = _dtype_for(space, array, path)
    if exact and space.dtype == np.float64 and not np.can_cast(array.dtype, dtype):
        return Exact.of(array, np.dtype(np.float64))
    with np.errstate(over="ignore"):
        cast = array.astype(dtype)
    if not np.can_cast(array.dtype, dtype) and (altered := _altered(array, cast)).any():
        raise OverflowError(
            f"{path} reaches {array[altered].flat[0]}, which does not fit in {dtype}, "
            f"the dtype of an action for {space}. Keep it within that range."
        )
    return cast


def _conform(
    misfits: list[jax.Array], exact: bool, space: spaces.Space, action: Any, path: str
) -> Any:
    if space.shape is None or space.dtype is None or isinstance(action, Exact):
        return action
    try:
        # JAX would wrap NumPy's 64-bit integers before they could be looked at.
        in_jax = isinstance(action, jax.Array) or contains_tracer(action)
        array: Any = jnp.asarray(action) if in_jax else np.asarray(action)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"Expected {path} to be numbers for {space}, got {action!r}.") from error
    dtype = _dtype_for(space, array, path)
    if array.shape != space.shape:
        batched = array.shape[1:] == space.shape
        hint = " For a batch of envs use jax.vmap(env.step)." if batched else ""
        raise ValueError(
            f"Expected {path} of shape {space.shape} for {space}, got shape {array.shape}.{hint}"
        )
    if in_jax and _always_fits(array.dtype, dtype):
        return jnp.asarray(array, dtype)
    if not is_traced(array):
        return jax.tree.map(jnp.asarray, cast_action(space, np.asarray(array), path, exact))
    cast = jnp.asarray(array, dtype)
    misfits.append(_altered(array, cast).any())
    return cast


def _dtype_for(space: spaces.Space, array: Any, path: str) -> np.dtype:
    """The dtype in which the env gets `array`, if that is of a kind that `space` takes."""
    dtype = jax_dtype(space.dtype)
    if array.dtype.kind in "biu":
        return dtype
    if not jnp.issubdtype(array.dtype, jnp.floating):
        found = repr(array.tolist()) if isinstance(array, np.ndarray) else array.dtype
        raise TypeError(f"Expected {path} to be numbers for {space}, got {found}.")
    if dtype.kind in "iu":
        raise TypeError(f"Expected {path} to be integer for {space}, got {array.dtype}.")
    return dtype


def _always_fits(given: np.dtype, wanted: np.dtype) -> bool:
    return np.can_cast(given, wanted) or (given.kind in "iu" and wanted == np.float32)


def _altered(array: Any, cast: Any) -> Any:
    """Where `cast` differs from `array` by more than a float's rounding."""
    if cast.dtype.kind == "f":
        return (abs(cast) == np.inf) & (abs(array) != np.inf)
    altered = cast.astype(array.dtype) != array
    # Between a signed and an unsigned dtype, a value can wrap there and back.
    has_sign_change = {array.dtype.kind, cast.dtype.kind} == {"i", "u"}
    return altered | ((cast < 0) != (array < 0)) if has_sign_change else altered
