"""Read-only, validated settings that pass through `jax.jit`, and their YAML files."""

from gymjax.config._errors import ConfigError
from gymjax.config._files import load, save
from gymjax.config._hyperparameters import HyperParameters, replace

__all__ = ["ConfigError", "HyperParameters", "load", "replace", "save"]
