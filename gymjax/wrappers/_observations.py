"""Wrappers that rearrange observations."""

from collections.abc import Mapping
from typing import Any

import attrs
import jax
import jax.numpy as jnp
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers.utils import create_zero_array

from gymjax._arguments import require_count
from gymjax._core.actions import conform_action
from gymjax._core.env import Env
from gymjax._core.failure import Failure, common
from gymjax._core.timestep import TimeStep, mark_failed
from gymjax.spaces import contains, flatten
from gymjax.wrappers._base import Wrapper
from gymjax.wrappers._layer import Event

_NO_ONE_HOT = common(
    Failure(
        IndexError,
        "FlattenObservation got a discrete observation outside its space, which has no one-hot "
        "form. Correct the env's observation_space.",
    )
)


class FlattenObservation(Wrapper):
    """Turn each observation into one vector, as `gymnasium.spaces.flatten` does."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        if not env.observation_space.is_np_flattenable:
            raise TypeError(f"{env.observation_space} cannot be flattened into one vector.")
        self.observation_space = spaces.flatten_space(env.observation_space)

    def observation(self, obs: Any) -> jax.Array:
        return flatten(self.env.observation_space, obs)

    def _received(self, event: Event) -> Event:
        state, timestep = event.state, event.timestep
        for inside in _discretes_inside(self.env.observation_space, timestep.obs):
            state = state.failing_where(event.counts & ~inside, _NO_ONE_HOT)
        if state is event.state:
            return event
        return attrs.evolve(event, state=state, timestep=mark_failed(timestep, state.failure))


class FrameStackObservation(Wrapper):
    """Stack the last `stack_size` observations along a new first axis, the oldest first.

    `padding_type` says what precedes an episode's first observation: "reset" repeats it, "zero"
    is the observation nearest to zero, and any observation of the wrapped env stands for itself.
    """

    _stateful = True

    def __init__(self, env: Env, stack_size: int, *, padding_type: Any = "reset") -> None:
        super().__init__(env)
        space = env.observation_space
        _require_stackable(space)
        self.stack_size = require_count("stack_size", stack_size, least=1)
        self.observation_space = batch_space(space, self.stack_size)
        if isinstance(padding_type, str) and padding_type in ("reset", "zero"):
            self._padding = create_zero_array(space) if padding_type == "zero" else None
        elif not isinstance(padding_type, str) and padding_type in space:
            self._padding = padding_type
        else:
            raise ValueError(
                f"Expected padding_type to be 'reset', 'zero' or an observation in {space}, "
                f"got {padding_type!r}."
            )

    def state_from(
        self,
        gym_env: Any,
        key: jax.Array,
        params: Any = None,
        *,
        options: Mapping[str, Any] | None = None,
    ) -> Any:
        raise NotImplementedError(
            "state_from cannot tell which frames came before. Put Gymnasium's "
            "FrameStackObservation around the Python env, and pass that to gymjax.wrap."
        )

    def _on_reset(self, data: Any, event: Event) -> tuple[Any, TimeStep]:
        padding = obs = event.timestep.obs
        if self._padding is not None:
            padding = conform_action(self.env.observation_space, self._padding, "padding_type")
        frames = jax.tree.map(
            lambda pad, x: jnp.broadcast_to(pad.astype(x.dtype), (self.stack_size, *x.shape)),
            padding,
            obs,
        )
        return self._on_step(frames, event)

    def _on_step(self, data: Any, event: Event) -> tuple[Any, TimeStep]:
        frames = jax.tree.map(
            lambda old, new: jnp.concatenate([old[1:], new[None]]), data, event.timestep.obs
        )
        return frames, attrs.evolve(event.timestep, obs=frames)

    def _label(self) -> str:
        return f"FrameStackObservation({self.stack_size})"


def _discretes_inside(space: spaces.Space, obs: Any) -> list[jax.Array]:
    """For each part of `obs` that is flattened to one-hot form, whether its space has it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return [inside for key, part in parts for inside in _discretes_inside(part, obs[key])]
    is_discrete = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    return [contains(space, obs)] if is_discrete and jnp.issubdtype(obs.dtype, jnp.integer) else []


def _require_stackable(space: spaces.Space) -> None:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            _require_stackable(part)
    elif space.shape is None:
        raise TypeError(f"The observations of {space} have no fixed shape and cannot be stacked.")
