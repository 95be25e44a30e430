"""What can be told about an env without running it."""

import contextlib
import inspect
import os
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from gymjax._bridge.wrapper import SPACES, Convention
from gymjax._objects.envs import layers_of, parameters_of

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_KEYWORDS = ("seed", "options")


def looks_like_gymnasium(env: Any) -> bool:
    """Whether its class, its spaces and the signature of its `reset` are Gymnasium's."""
    has_spaces = all(isinstance(declared_space(env, name), gym.Space) for name in SPACES)
    if not (has_spaces and all(isinstance(layer, gym.Env) for layer in layers_of(env))):
        return False
    return _keywords_taken(env) == _KEYWORDS and not _required(env)


def calling_convention(env: Any, reset_kwargs: Mapping[str, Any]) -> Convention:
    """How to call `env`. What it returns is yet to be found."""
    where, required = _place_of(layers_of(env)[0]), _required(env)
    arguments = {name: None for name in required if name in _KEYWORDS} | dict(reset_kwargs)
    if missing := [name for name in required if name not in arguments]:
        example = ", ".join(f"{name!r}: ..." for name in missing)
        raise TypeError(
            f"`reset` of {where} needs {', '.join(missing)}, and episodes restart by themselves. "
            f"Pass reset_kwargs={{{example}}} to gymjax.wrap."
        )
    seed = getattr(layers_of(env)[0], "seed", None)
    # That of gym's base class does nothing, or warns.
    has_seed = inspect.ismethod(seed) and not seed.__module__.startswith("gym.")
    return Convention(tuple(arguments.items()), _keywords_taken(env), has_seed, where=where)


def declared_space(env: Any, name: str) -> Any:
    """What `env` has under the name of a space, or None."""
    with contextlib.suppress(NotImplementedError):
        return getattr(env, name, None)


def _place_of(env: Any) -> str:
    cls, code = type(env), getattr(inspect.unwrap(env.step), "__code__", None)
    if code is None:
        return cls.__name__
    return f"{cls.__name__} ({os.path.basename(code.co_filename)}:{code.co_firstlineno})"


def _keywords_taken(env: Any) -> tuple[str, ...]:
    def takes(layer: Any, name: str) -> bool:
        return any(p.name == name or p.kind is p.VAR_KEYWORD for p in parameters_of(layer.reset))

    return tuple(name for name in _KEYWORDS if all(takes(layer, name) for layer in layers_of(env)))


def _required(env: Any) -> list[str]:
    """The arguments that `env.reset` needs, with those that `**kwargs` hands inwards."""
    names = []
    for layer in reversed(layers_of(env)):
        parameters = parameters_of(layer.reset)
        names += [p.name for p in parameters if p.default is p.empty and p.kind not in _VARIADIC]
        if all(each.kind is not each.VAR_KEYWORD for each in parameters):
            break
    return names
