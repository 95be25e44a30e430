"""What makes an env, and which arguments that takes."""

import inspect
from collections.abc import Callable
from typing import Any

from gymnasium.envs.registration import load_env_creator


def entry_point_of(spec: Any) -> Callable[..., Any] | None:
    """What `make` calls for `spec`, which may be None."""
    entry = getattr(spec, "entry_point", None)
    return load_env_creator(entry) if isinstance(entry, str) else entry


def parameters_of(constructor: Any) -> list[inspect.Parameter]:
    """What `constructor` takes. A class's own signature may be that of its metaclass."""
    if isinstance(constructor, type):
        return list(inspect.signature(constructor.__init__).parameters.values())[1:]
    return list(inspect.signature(constructor).parameters.values())


def keywords_of(constructor: Any) -> dict[str, tuple[inspect.Parameter, Callable]]:
    """By name, each argument and the function that declares it.

    A class takes those of its bases too, for as long as `**kwargs` hands them on.
    """
    found = {}
    for owner in getattr(constructor, "__mro__", [constructor]):
        function = owner.__init__ if isinstance(owner, type) else owner
        parameters = parameters_of(owner)
        for each in parameters:
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                found.setdefault(each.name, (each, function))
        if all(each.kind is not each.VAR_KEYWORD for each in parameters):
            break
    return found


def has_steps(value: Any) -> bool:
    """Whether `value` is an env of any interface, or the class of one."""
    return all(callable(getattr(value, name, None)) for name in ("reset", "step"))
