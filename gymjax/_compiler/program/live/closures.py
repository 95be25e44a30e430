"""Finding, in one copy of an env, the closures that correspond to those of another."""

import collections
import types
from typing import Any

from gymjax._compiler.values.abstract import MISSING
from gymjax._objects.walk import is_classes_own, reachable, references


def counterparts(original: Any, twin: Any) -> dict[int, Any]:
    """For each function and closure cell that `original` holds, by id, the one in `twin`.

    Functions correspond if they have the same code and are met in the same order. One that has no
    counterpart gets `MISSING`.
    """
    theirs, found = _functions(twin), {}
    for code, functions in _functions(original).items():
        others = theirs[code] if len(theirs[code]) == len(functions) else [None] * len(functions)
        for function, other in zip(functions, others, strict=True):
            found[id(function)] = other or MISSING
            for position, cell in enumerate(function.__closure__ or ()):
                found[id(cell)] = other.__closure__[position] if other else MISSING
    return found


def _functions(env: Any) -> dict[types.CodeType, list[Any]]:
    met = collections.defaultdict(list)
    for value in reachable([env], _parts):
        if isinstance(value, types.FunctionType):
            met[value.__code__].append(value)
    return met


def _parts(value: Any) -> list[Any]:
    if type(value) is types.MethodType and is_classes_own(value):  # All copies share its function.
        return [value.__self__]
    return references(value, with_attributes=True)
