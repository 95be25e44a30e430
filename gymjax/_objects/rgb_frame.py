"""A picture from a live Python env. Worker processes use this too, so it needs no JAX."""

import contextlib
import inspect
from typing import Any

import gymnasium as gym
import numpy as np


def frame_of(env: gym.Env) -> np.ndarray:
    """An RGB frame, whichever render mode the env was made with."""
    core: Any = env.unwrapped
    mode = getattr(core, "render_mode", "rgb_array")
    if mode != "rgb_array" and not _may_draw_frames(core):
        raise NotImplementedError(
            f"{type(core).__name__} draws no RGB frames: 'rgb_array' is not among its "
            "metadata['render_modes']."
        )
    with contextlib.ExitStack() as stack:
        if mode != "rgb_array":
            core.render_mode = "rgb_array"
            stack.callback(setattr, core, "render_mode", mode)
        # Gymnasium's wrappers do not pass a mode on.
        old: Any = core if isinstance(core, gym.Env) and _takes_mode(core) else None
        frame: Any = env.render() if old is None else old.render(mode="rgb_array")
    if np.ndim(frame) != 3:
        raise TypeError(
            f"Expected an RGB frame from {type(core).__name__}.render, got "
            f"{type(frame).__name__}. Make the env with render_mode='rgb_array'."
        )
    return np.array(frame)


def _may_draw_frames(core: Any) -> bool:
    """Only an env that follows Gymnasium's rules is sure to list its modes."""
    if not isinstance(core, gym.Env) or _takes_mode(core):
        return True
    modes = core.metadata.get("render_modes")
    return "rgb_array" in modes if modes else type(core).render is not gym.Env.render


def _takes_mode(core: Any) -> bool:
    return callable(core.render) and "mode" in inspect.signature(core.render).parameters
