"""Noticing that an instance's spaces are no longer those that the wrapped env has."""

from collections.abc import Hashable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def space_key(space: Any, name: str) -> Hashable:
    """Equal for equal spaces. Their own `==` is approximate, and too slow for every reset."""
    if name == "observation_space" and getattr(space, "shape", None) is not None:
        return space.shape  # No observation depends on the bounds.
    if isinstance(space, spaces.Box):
        return space.shape, space.dtype, space.low.tobytes(), space.high.tobytes()
    if isinstance(space, spaces.Discrete):
        return int(space.n), int(space.start)
    if isinstance(space, spaces.Dict):
        return frozenset((key, space_key(part, name)) for key, part in space.items())
    if isinstance(space, spaces.Tuple):
        return tuple(space_key(part, name) for part in space.spaces)
    if isinstance(space, spaces.MultiDiscrete):
        return space.shape, np.asarray(space.nvec).tobytes(), np.asarray(space.start).tobytes()
    return type(space).__name__, getattr(space, "shape", None)


def owner_of(env: gym.Env, name: str) -> Any:
    """The layer of `env` that has the space `name` itself, and so is quickest to ask."""
    inherited = getattr(gym.Wrapper, name)
    while getattr(type(env), name, None) is inherited and getattr(env, f"_{name}") is None:
        env = env.env  # pyright: ignore[reportAttributeAccessIssue]
    return env


def changed_space(name: str, now: Any, before: Any) -> ValueError:
    return ValueError(
        f"The env's {name} is now {now}, but it was {before} when gymjax.wrap reset it, and JAX "
        f"needs one space. Pass {name}= to gymjax.wrap, with a space that covers them all."
    )
