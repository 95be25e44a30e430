"""Wrappers that count the steps and rewards of an episode."""

from functools import cached_property

import attrs
import jax
import jax.numpy as jnp
import numpy as np

from gymjax._arguments import require_count
from gymjax._core.env import Env
from gymjax._core.timestep import TimeStep, with_info
from gymjax._pytree.select import select
from gymjax.wrappers._base import Wrapper
from gymjax.wrappers._hooks import Event


class TimeLimit(Wrapper):
    """Set `truncated` from step `max_episode_steps` of an episode on."""

    _stateful = True

    def __init__(self, env: Env, max_episode_steps: int) -> None:
        super().__init__(env)
        self.max_episode_steps = require_count("max_episode_steps", max_episode_steps, least=1)
        if self.max_episode_steps > np.iinfo(np.int32).max:
            raise ValueError(f"max_episode_steps must be below 2**31, got {max_episode_steps}.")

    def _initial_data(self, timestep: TimeStep) -> jax.Array:
        return jnp.int32(0)

    def _on_reset(self, data: jax.Array, event: Event) -> tuple[jax.Array, TimeStep]:
        return self._initial_data(event.timestep), event.timestep

    def _on_step(self, data: jax.Array, event: Event) -> tuple[jax.Array, TimeStep]:
        truncated = event.timestep.truncated | self._ends_next(data)
        return data + 1, attrs.evolve(event.timestep, truncated=truncated)

    def _ends_next(self, data: jax.Array) -> jax.Array:
        return data >= self.max_episode_steps - 1

    def _label(self) -> str:
        return f"TimeLimit({self.max_episode_steps})"


class RecordEpisodeStatistics(Wrapper):
    """Report an episode's return and length at the step that ends it.

    They are `info["episode"]["r"]` and `info["episode"]["l"]`. The mask `info["_episode"]` equals
    `done`, and both are 0 elsewhere. `stats_key` replaces the name "episode".
    """

    _stateful = True

    def __init__(self, env: Env, *, stats_key: str = "episode") -> None:
        super().__init__(env)
        if not isinstance(stats_key, str):
            raise TypeError(f"Expected stats_key to be a string, got {stats_key!r}.")
        self.stats_key = stats_key

    def _initial_data(self, timestep: TimeStep) -> dict:
        return {"r": jnp.zeros(timestep.reward.shape, timestep.reward.dtype), "l": jnp.int32(0)}

    def _on_reset(self, data: dict, event: Event) -> tuple[dict, TimeStep]:
        data = self._initial_data(event.timestep)
        return data, self._reported(data, event.timestep)

    def _on_step(self, data: dict, event: Event) -> tuple[dict, TimeStep]:
        data = {"r": data["r"] + event.timestep.reward, "l": data["l"] + 1}
        return data, self._reported(data, event.timestep)

    @cached_property
    def _lasting_info(self) -> tuple[str, ...]:
        return (*self.env._lasting_info, self.stats_key, f"_{self.stats_key}")

    def _reported(self, totals: dict, timestep: TimeStep) -> TimeStep:
        if self.stats_key in timestep.info:
            raise ValueError(
                f"The wrapped env's info already has the key {self.stats_key!r}. "
                "Pass another stats_key to RecordEpisodeStatistics."
            )
        done = timestep.done
        report = {name: select(done, total, 0) for name, total in totals.items()}
        return with_info(timestep, {self.stats_key: report, f"_{self.stats_key}": done})
