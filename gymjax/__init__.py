"""Wrap any Gymnasium env, jit its step, vectorise its rollouts with vmap."""

from gymjax import spaces, wrappers
from gymjax._check import check
from gymjax._core.env import Env
from gymjax._core.struct import static, struct
from gymjax._core.timestep import TimeStep
from gymjax._core.tree_map import map_up_to, tree_map
from gymjax._rollout import rollout

__all__ = [
    "Env",
    "TimeStep",
    "check",
    "map_up_to",
    "rollout",
    "spaces",
    "static",
    "struct",
    "tree_map",
    "wrappers",
]
