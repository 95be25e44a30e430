"""A gymjax env as a `gymnasium.Env`."""

from typing import Any

import gymnasium as gym
import numpy as np

from gymjax._core.clone import clone
from gymjax._core.counts import require_count
from gymjax._core.env import Env
from gymjax.adapters._arguments import episodic_env, render_metadata
from gymjax.adapters._running import Running
from gymjax.adapters._values import observations, single_info


def to_gymnasium(
    env: Env, *, params: Any = None, render_mode: str | None = None, render_fps: int = 30
) -> gym.Env:
    """Return `env` as a `gymnasium.Env` that takes and returns NumPy values.

    It never resets by itself. A run-time failure is raised by the call that caused it, and the
    next `reset` then starts as the first one did.

    Args:
        env: A gymjax env on any backend.
        params: The params of every call, if not `env.params`.
        render_mode: "rgb_array" makes `render()` return `env.render(state)`.
        render_fps: For `metadata`, where video recorders look for it.
    """
    metadata = render_metadata(render_mode, render_fps)
    return GymnasiumAdapter(episodic_env(env, "to_gymnasium"), params, render_mode, metadata)


class GymnasiumAdapter(gym.Env):
    """What `to_gymnasium` returns."""

    def __init__(
        self, env: Env, params: Any, render_mode: str | None, metadata: dict[str, Any]
    ) -> None:
        # Copies, since sampling and seeding change a space.
        self.observation_space = clone(env.observation_space)
        self.action_space = clone(env.action_space)
        self.render_mode, self.metadata = render_mode, metadata
        self._running = Running(env, params, (), mode=None)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        seed = None if seed is None else require_count("seed", seed, least=0)
        super().reset(seed=seed)
        first = self._running.reset(np.array(True), [seed], options, self.np_random)
        return observations(self.observation_space, first.obs), single_info(first.info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        timestep = self._running.step(action)
        reward = timestep.reward.astype(np.float64)
        return (
            observations(self.observation_space, timestep.obs),
            reward if reward.ndim else float(reward),
            bool(timestep.terminated),
            bool(timestep.truncated),
            single_info(timestep.info),
        )

    def render(self) -> Any:
        return self._running.frames()[0] if self.render_mode else None

    def close(self) -> None:
        """Drop the state. The gymjax env, which others may share, stays open."""
        self._running.forget()
