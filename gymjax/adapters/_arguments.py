"""Checking the arguments that the adapters have in common."""

from typing import Any

from gymjax._arguments import require_count
from gymjax._core.env import Env, require_env


def episodic_env(env: Any, adapter: str) -> Env:
    """`env` without AutoReset, since each interface has its own rule for resets."""
    require_env(env, adapter)
    return env._episodic


def render_metadata(render_mode: Any, render_fps: Any) -> dict[str, Any]:
    """The `metadata` of a Gymnasium env that renders in `render_mode`."""
    return {
        "render_modes": render_modes(render_mode),
        "render_fps": require_count("render_fps", render_fps, least=1),
    }


def render_modes(render_mode: Any) -> list[str]:
    if render_mode not in (None, "rgb_array"):
        raise ValueError(
            f"Expected render_mode to be None or 'rgb_array', got {render_mode!r}. "
            "For a window, put Gymnasium's HumanRendering wrapper around 'rgb_array'."
        )
    return [render_mode] if render_mode else []
