"""An env and the wrappers around it, whichever package they are from."""

import sys
from typing import Any

import gymnasium as gym


def is_instance_of(value: Any, module: str, name: str) -> bool:
    """`isinstance` for a class of an optional package, which this never imports."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_wrapper(env: Any) -> bool:
    """Whether `env` is a wrapper of Gymnasium or of gym, around its attribute `env`."""
    return isinstance(env, gym.Wrapper) or is_instance_of(env, "gym.core", "Wrapper")


def layers_of(env: Any) -> list[Any]:
    """The env itself, then its wrappers from the inside out."""
    layers = [env]
    while is_wrapper(layers[0]):
        layers.insert(0, layers[0].env)
    return layers
