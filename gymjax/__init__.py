"""Wrap any Gymnasium env, jit its step, vectorise its rollouts with vmap."""

from gymjax import spaces, wrappers
from gymjax._core.env import Env
from gymjax._core.struct import static, struct
from gymjax._core.timestep import TimeStep
from gymjax._core.tree_map import map_up_to, tree_map

__all__ = [
    "Env",
    "TimeStep",
    "map_up_to",
    "spaces",
    "static",
    "struct",
    "tree_map",
    "wrappers",
]
