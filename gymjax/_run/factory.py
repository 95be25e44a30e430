"""Constructing the Python env of a run. Worker processes do that too, so this needs no JAX."""

import copy
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import load_env_creator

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
        create = functools.partial(gym.make, name) if self.is_id else getattr(module, name)
        return create(*inner, **copy.deepcopy(self.kwargs))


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


def parameters_of(constructor: Any) -> list[inspect.Parameter]:
    """What `constructor` takes. A class's own signature may be that of its metaclass."""
    if isinstance(constructor, type):
        return list(inspect.signature(constructor.__init__).parameters.values())[1:]
    return list(inspect.signature(constructor).parameters.values())


def as_declared(constructor: Callable | None, kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """`kwargs`, with each sequence as the list, tuple or array that `constructor` declares.

    A config has one kind of sequence, yet `(3, 3) == [3, 3]` is False.
    """
    parameters = {p.name: p for p in parameters_of(constructor)} if constructor else {}
    return {name: _converted(value, parameters.get(name)) for name, value in kwargs.items()}


def _converted(value: Any, parameter: inspect.Parameter | None) -> Any:
    if not isinstance(value, tuple) or parameter is None:
        return _with_lists(value)
    default, annotation = parameter.default, str(parameter.annotation).lower()
    if isinstance(default, tuple):
        return value
    if isinstance(default, np.ndarray) or "ndarray" in annotation:
        return np.array(value)
    if isinstance(default, list) or "list" in annotation:
        of_tuples = "tuple" in annotation or any(isinstance(x, tuple) for x in _items(default))
        return list(value) if of_tuples else _with_lists(value)
    return value if "tuple" in annotation else _with_lists(value)


def _items(default: Any) -> list:
    return default if isinstance(default, list) else []


def _with_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_lists(item) for key, item in value.items()}
    return [_with_lists(item) for item in value] if isinstance(value, tuple) else value
