"""Gymnasium's spaces as gymnax's."""

from typing import Any

import jax
import numpy as np
from gymnasium import spaces
from gymnax.environments import spaces as gymnax_spaces  # pyright: ignore[reportMissingImports]

from gymjax._pytree.leaves import jax_dtype
from gymjax.spaces import sample
from gymjax.spaces._precision import discrete_range, saturate


class Box(gymnax_spaces.Box):
    """Samples as the Gymnasium space does. gymnax would give NaN for an infinite bound."""

    def __init__(self, space: Any, low: Any, high: Any) -> None:
        dtype = jax_dtype(space.dtype)
        low, high = (
            saturate(np.broadcast_to(np.asarray(bound, space.dtype), space.shape), dtype)
            for bound in (low, high)
        )
        super().__init__(low, high, space.shape, dtype)
        self._space = space

    def sample(self, key: jax.Array) -> Any:
        return sample(self._space, key)


def gymnax_space(space: spaces.Space) -> Any:
    """The same set of values. What gymnax's `Discrete` cannot express is a Box of integers."""
    if isinstance(space, spaces.Dict):
        return gymnax_spaces.Dict({key: gymnax_space(part) for key, part in space.items()})
    if isinstance(space, spaces.Tuple):
        return gymnax_spaces.Tuple([gymnax_space(part) for part in space.spaces])
    if isinstance(space, spaces.Discrete) and space.start == 0:
        return gymnax_spaces.Discrete(int(space.n))
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return Box(space, *discrete_range(space))
    if isinstance(space, spaces.MultiBinary):
        return Box(space, 0, 1)
    if isinstance(space, spaces.Box):
        return Box(space, space.low, space.high)
    raise TypeError(
        f"gymnax has no space like {space}. Use Box, Discrete, MultiDiscrete or MultiBinary, "
        "in a Dict or Tuple if need be."
    )
