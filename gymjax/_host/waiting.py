"""Telling an env that only computes from one that may wait, as for a simulator that has hung."""

import types
from typing import Any

from gymjax._objects.origin import ENV_CODE, origin_of
from gymjax._objects.reach import Reach

# Nothing in these waits for the world outside, but for what the second set names.
_COMPUTING = frozenset(
    {"builtins", "abc", "bisect", "collections", "copy", "dataclasses", "enum", "functools"}
    | {"heapq", "itertools", "math", "operator", "random", "_random", "time", "types", "typing"}
    | {"numpy", "pygame", "gymnasium", "gym", "gymjax"}
)
_WAITING = frozenset({"input", "open", "print", "sleep", "wait", "eval", "exec", "__import__"})


def may_wait(reach: Reach) -> bool:
    """False only if all that the env can reach is its own Python, or is known to compute."""
    return bool(_WAITING & reach.names) or not all(map(_computes, (*reach.held, *reach.shared)))


def is_written_in_c(kind: type) -> bool:
    has_own_new = isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)
    return has_own_new or not getattr(kind, "__module__", "")


def _computes(value: Any) -> bool:
    kind = type(value)
    if issubclass(kind, types.ModuleType):
        module, in_python = value.__name__, str(vars(value).get("__file__")).endswith(".py")
    elif issubclass(kind, type):
        module, in_python = value.__module__, not is_written_in_c(value)
    elif kind in (types.FunctionType, types.BuiltinFunctionType) and value.__module__:
        module, in_python = value.__module__, kind is types.FunctionType
    else:
        return True  # Its class is in reach too.
    return str(module).partition(".")[0] in _COMPUTING or (
        in_python and origin_of(value) in ENV_CODE
    )
