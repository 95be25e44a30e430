"""Wrappers that change the actions of a Box."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from gymjax._core.env import Env
from gymjax._core.state import EnvState
from gymjax._pytree.leaves import contains_tracer, jax_dtype
from gymjax.spaces._precision import saturate
from gymjax.wrappers._base import Wrapper


class ClipAction(Wrapper):
    """Accept any action of the right shape, and clip it to the wrapped env's Box."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._box = box = _action_box(self)
        unsigned = np.issubdtype(box.dtype, np.unsignedinteger)
        low, high = (0, 2 ** (8 * box.low.itemsize) - 1) if unsigned else (-np.inf, np.inf)
        self.action_space = spaces.Box(low, high, box.shape, box.low.dtype.type)

    def _admit(self, state: EnvState, action: Any, path: str = "action") -> tuple[EnvState, Any]:
        # An integer beyond the Box's dtype is to be clipped like any other.
        array = jnp.asarray(action) if contains_tracer(action) else np.asarray(action)
        dtype = jax_dtype(self._box.dtype)
        if array.dtype.kind in "iu" and dtype.kind in "iu":
            given, wanted = np.iinfo(array.dtype), np.iinfo(dtype)
            bounds = max(given.min, wanted.min), min(given.max, wanted.max)
            action = array.clip(*np.array(bounds, array.dtype))
        return super()._admit(state, action, path)

    def action(self, action: jax.Array) -> jax.Array:
        # Without x64, the bounds of a 64-bit Box may not fit the action's dtype.
        low, high = (saturate(bound, action.dtype) for bound in (self._box.low, self._box.high))
        return jnp.clip(action, low, high)


class RescaleAction(Wrapper):
    """Map actions linearly from `[min_action, max_action]` onto the wrapped env's Box.

    Where the Box has an infinite bound, the new bound must be the same, and actions are shifted.
    """

    def __init__(self, env: Env, min_action: Any, max_action: Any) -> None:
        super().__init__(env)
        box = _action_box(self)
        if not np.issubdtype(box.dtype, np.floating):
            raise TypeError(f"RescaleAction needs a Box of floats, got {box}.")
        low, high = box.low.astype(float), box.high.astype(float)
        new_low = _new_bound("min_action", min_action, low)
        new_high = _new_bound("max_action", max_action, high)
        if not np.all(new_low < new_high):
            raise ValueError(
                f"Expected min_action to be below max_action, got {min_action} and {max_action}."
            )
        dtype = box.low.dtype
        self.action_space = spaces.Box(
            new_low.astype(dtype), new_high.astype(dtype), dtype=dtype.type
        )

        bounded = np.isfinite(low) & np.isfinite(high)
        self._scale = np.divide(high - low, new_high - new_low, np.ones(box.shape), where=bounded)
        anchors = [np.isfinite(low), np.isfinite(high)]
        source, target = np.select(anchors, [new_low, new_high]), np.select(anchors, [low, high])
        self._offset = np.asarray(target - source * self._scale)

    def action(self, action: jax.Array) -> jax.Array:
        return action * self._scale.astype(action.dtype) + self._offset.astype(action.dtype)


def _action_box(wrapper: Wrapper) -> spaces.Box:
    space = wrapper.env.action_space
    if not isinstance(space, spaces.Box) or space.dtype == np.bool_:
        raise TypeError(f"{type(wrapper).__name__} needs a numeric Box of actions, got {space}.")
    return space


def _new_bound(name: str, value: Any, old: np.ndarray) -> np.ndarray:
    try:
        new = np.broadcast_to(np.asarray(value, float), old.shape)
    except (TypeError, ValueError):
        raise ValueError(
            f"Expected {name} to be a number or an array of shape {old.shape}, got {value!r}."
        ) from None
    if np.any((np.isinf(new) | np.isinf(old)) & (new != old)):
        raise ValueError(
            f"{name} must be infinite exactly where the env's bound is, got {new} for {old}."
        )
    return new
