"""Wrappers that rearrange observations."""

from typing import Any

import attrs
import jax
import jax.numpy as jnp
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers.utils import create_zero_array

from gymjax._core.actions import conform_action
from gymjax._core.counts import require_count
from gymjax._core.env import Env
from gymjax._core.timestep import TimeStep
from gymjax.spaces import flatten
from gymjax.wrappers._base import Event, Wrapper


class ObservationWrapper(Wrapper):
    """A wrapper that treats the observations of resets and steps alike, in `_on_step`."""

    def _on_reset(self, data: Any, event: Event) -> tuple[Any, TimeStep]:
        return self._on_step(data, event)

    def _on_step_or_reset(self, data: Any, reset: Event) -> tuple[Any, TimeStep]:
        return self._on_step(data, attrs.evolve(reset, mask=None))


class FlattenObservation(ObservationWrapper):
    """Turn each observation into one vector, as `gymnasium.spaces.flatten` does."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        if not env.observation_space.is_np_flattenable:
            raise TypeError(f"{env.observation_space} cannot be flattened into one vector.")
        self.observation_space = spaces.flatten_space(env.observation_space)

    def _on_step(self, data: None, event: Event) -> tuple[None, TimeStep]:
        obs = flatten(self.env.observation_space, event.timestep.obs)
        return data, attrs.evolve(event.timestep, obs=obs)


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

    def state_from(self, gym_env: Any, key: jax.Array) -> Any:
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


def _require_stackable(space: spaces.Space) -> None:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            _require_stackable(part)
    elif space.shape is None:
        raise TypeError(f"The observations of {space} have no fixed shape and cannot be stacked.")
