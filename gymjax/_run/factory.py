"""Constructing the Python env of a run. Worker processes do that too, so this needs no JAX."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import attrs
import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from gymjax._registered import Registered
from gymjax._run.lookup import import_source


@attrs.frozen
class Part:
    """An env or a wrapper: a registered id or `source:Name`, and its keyword arguments."""

    name: str
    kwargs: dict[str, Any]
    is_id: bool = False

    def __call__(self, *inner: Any) -> Any:
        source, _, name = self.name.rpartition(":")
        module = import_source(source) if source else None
        kwargs = copy.deepcopy(self.kwargs)
        return Registered(name, kwargs)() if self.is_id else getattr(module, name)(*inner, **kwargs)


@attrs.frozen
class Factory:
    """A picklable function that makes the env, inside its Gymnasium wrappers."""

    env: Part
    wrappers: tuple[Part, ...]

    def __call__(self) -> gym.Env:
        return functools.reduce(lambda env, wrapper: wrapper(env), self.wrappers, self.env())


def constructor_of(id: str) -> Callable | None:
    """What `gym.make(id)` calls, if `id` is registered under exactly that name."""
    entry = gym.registry[id].entry_point if id in gym.registry else None
    return load_env_creator(entry) if isinstance(entry, str) else entry
