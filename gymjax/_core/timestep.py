"""What `reset` and `step` return beside the state."""

from collections.abc import Mapping
from typing import Any

import attrs
import jax.numpy as jnp
import numpy as np

from gymjax._core.failure import NO_FAILURE
from gymjax._pytree.dict_keys import pytree_dict
from gymjax._pytree.select import select
from gymjax._pytree.struct import struct


@struct
class TimeStep:
    """One observation, with the reward and flags of the transition that led to it.

    After `reset` the reward is 0 and both flags are False. A key of `info` that is only sometimes
    present has a boolean `_key` mask beside it, as in Gymnasium's vector envs.
    """

    obs: Any
    reward: Any = 0.0
    terminated: Any = False
    truncated: Any = False
    info: dict[str, Any] = attrs.field(factory=dict)

    @property
    def done(self) -> Any:
        """Whether the episode ended, for either reason."""
        return jnp.logical_or(self.terminated, self.truncated)


def with_info(timestep: TimeStep, entries: Mapping) -> TimeStep:
    """`timestep` with `entries` added to its info."""
    info = timestep.info
    # New keys may make a dict unsortable, and then its order is part of its structure.
    keys = sorted(info) if type(info) is dict else list(info)
    return attrs.evolve(timestep, info=pytree_dict({key: info[key] for key in keys} | {**entries}))


def mark_failed(timestep: TimeStep, code: Any) -> TimeStep:
    """The timestep of a lane that holds `code`: reward NaN and truncated, if it failed."""
    failed = code != NO_FAILURE
    return attrs.evolve(
        timestep,
        reward=select(failed, np.nan, timestep.reward),
        terminated=timestep.terminated & ~failed,
        truncated=timestep.truncated | failed,
    )
