"""Wrap any Gymnasium env, jit its step, vectorise its rollouts with vmap."""

from gymjax import wrappers
from gymjax._core.env import Env
from gymjax._core.struct import static, struct
from gymjax._core.timestep import TimeStep

__all__ = [
    "Env",
    "TimeStep",
    "static",
    "struct",
    "wrappers",
]
