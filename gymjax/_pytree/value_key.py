"""Hashable stand-ins for arbitrary values, equal only where a trace could not tell them apart."""

import enum
import types
from collections.abc import Hashable, Iterator
from typing import Any

import jax
import jax.core
import numpy as np
from gymnasium import spaces

from gymjax._core.static_value import SPACE_CACHES, fingerprint

_PLAIN = (type(None), int, str, bytes, enum.Enum, np.dtype)
_CODE = (type, types.FunctionType, types.ModuleType, jax.core.Tracer)


class Identity:
    """Stands for one object, and keeps it alive so that its address is not reused."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def value_key(value: Any, owner: Any = None) -> Hashable:
    """A key that is equal for a value and its copies.

    Unlike `fingerprint` it takes any object, and looks inside those that compare by identity.
    References to `owner`, the object that `value` is part of, are not followed.
    """
    return _key(value, {id(owner): (0, owner)})


def _key(value: Any, seen: dict[int, tuple[int, Any]]) -> Hashable:
    if isinstance(value, _PLAIN):
        return fingerprint(value)
    if isinstance(value, float | complex):
        # Subclasses too, such as JAX's literals: `==` separates NaN from NaN and not 0.0 from -0.0.
        return type(value), repr(complex(value))
    if isinstance(value, _CODE):
        return Identity(value)
    if isinstance(value, jax.Array | np.ndarray | np.generic) and value.dtype != object:
        return fingerprint(value)
    if id(value) in seen:
        return "seen", seen[id(value)][0]
    if not isinstance(value, tuple | frozenset | spaces.Space):
        # Numbering what can be part of a cycle means that it is described only once.
        seen[id(value)] = len(seen), value
    if isinstance(value, set | frozenset):
        return type(value), frozenset(_key(item, seen) for item in value)
    parts = _parts(value)
    if parts is None:
        return Identity(value)
    return type(value), tuple(_key(part, seen) for part in parts)


def _parts(value: Any) -> list | None:
    """What `value` is made of, or None if it cannot be looked into."""
    if type(value) in (tuple, list):
        return list(value)
    if type(value) in (dict, types.MappingProxyType):
        return list(value.items())
    if isinstance(value, spaces.Space):
        return sorted(item for item in vars(value).items() if item[0] not in SPACE_CACHES)
    if callable(value) and hasattr(value, "__wrapped__"):
        return None
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # Whatever an object raises, it means that pickle cannot describe it.
        return None
    if isinstance(recipe, str):
        return None
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]
