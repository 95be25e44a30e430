"""Wrappers that rearrange observations."""

from typing import Any, NoReturn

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
from gymjax._core.state import EnvState
from gymjax._core.timestep import TimeStep, mark_failed
from gymjax._pytree.tree_map import each_part
from gymjax.spaces import contains, flatten
from gymjax.wrappers._base import Wrapper
from gymjax.wrappers._hooks import Event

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
        for space, part, _ in each_part(self.env.observation_space, timestep.obs):
            is_one_hot = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
            if is_one_hot and jnp.issubdtype(part.dtype, jnp.integer):
                state = state.failing_where(event.counts & ~contains(space, part), _NO_ONE_HOT)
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
        for part, _, _ in each_part(space, space):
            if part.shape is None:
                raise TypeError(f"The values of {part} have no fixed shape and cannot be stacked.")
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

    def _data_under_way(self, state: EnvState, timestep: TimeStep) -> NoReturn:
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
