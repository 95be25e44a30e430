"""What a rollout returns."""

from typing import Any

import jax

from gymjax._core.struct import struct


@struct
class Checkpoint:
    """Where each lane of a rollout stands, after `steps` steps."""

    state: Any
    obs: Any
    policy_state: Any
    steps: jax.Array


@struct
class Trajectory:
    """The transitions of a rollout, with leading axes `(time, env)`, and where it stopped.

    Every row is a real transition: `next_obs` and `info` are those of the step itself, also when
    it ended an episode. Pass `end` as `resume` to go on.
    """

    obs: Any
    action: Any
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    next_obs: Any
    info: dict[str, Any]
    end: Checkpoint

    @property
    def done(self) -> jax.Array:
        """Whether the episode ended, for either reason."""
        return self.terminated | self.truncated
