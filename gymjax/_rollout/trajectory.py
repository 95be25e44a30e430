"""What a rollout returns."""

from typing import Any

import jax
import jax.numpy as jnp

from gymjax._pytree.struct import struct


@struct
class KeptParams:
    """Params in two halves, of which each has None for the other's leaves."""

    own: Any
    shared: Any


@struct
class Checkpoint:
    """Where each lane of a rollout stands, after `steps` steps, and under which params."""

    state: Any
    obs: Any
    policy_state: Any
    steps: jax.Array
    _params: KeptParams | None = None
    # The lanes that ran under other params than those. Inside the loop, it is None.
    _params_lost: Any = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        lost = jnp.zeros(jnp.shape(state["steps"]), bool)
        vars(self).update({"_params": None, "_params_lost": lost} | state)


@struct
class Transition:
    """One real step: `next_obs` and `info` are its own, also when it ended an episode."""

    obs: Any
    action: Any
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    next_obs: Any
    info: dict[str, Any]

    @property
    def done(self) -> jax.Array:
        """Whether the episode ended, for either reason."""
        return self.terminated | self.truncated


@struct
class Trajectory(Transition):
    """The transitions of a rollout, with leading axes `(time, env)`, and where it stopped.

    Pass `end` as `resume` to go on.
    """

    end: Checkpoint


@struct
class Folded:
    """Each lane's last accumulator, with the leading axis `env`, and where the rollout stopped."""

    value: Any
    end: Checkpoint
