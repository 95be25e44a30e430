"""Values as pytree metadata, which JAX compares to decide whether to compile again.

Python's `==` is wrong for that: it merges 1, 1.0 and True, 0.0 and -0.0, and nearly equal Boxes,
separates NaN from NaN, and follows a list through later mutations.
"""

import copy
import dataclasses
from collections.abc import Hashable
from typing import Any

import attrs
import jax
import numpy as np
from gymnasium.spaces import Space

from gymjax._pytree.leaves import is_traced, is_typed_key

_ATOMS = frozenset({type(None), bool, int, str, bytes})

# A space fills these in as it is used. They say nothing about which values it holds.
SPACE_CACHES = frozenset({"_np_random", "low_repr", "high_repr"})


class StaticValue:
    """A value as it is now, equal to another only if no program could tell the two apart."""

    __slots__ = ("_key", "_mutable", "_value")

    def __init__(self, value: Any) -> None:
        self._key = fingerprint(value)
        self._value = _snapshot(value)
        self._mutable = self._value is not value

    def get(self) -> Any:
        """The value. Mutable parts are copies, as JAX's caches keep this object."""
        return _snapshot(self._value) if self._mutable else self._value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StaticValue) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return repr(self._value)


def fingerprint(value: Any) -> Hashable:
    """A hashable key for the exact type, contents and order of `value`, or a TypeError."""
    kind = type(value)
    if kind in _ATOMS:
        return kind, value
    if kind is float or kind is complex:
        return kind, repr(value)
    if isinstance(value, tuple | list):
        return kind, tuple(map(fingerprint, value))
    if isinstance(value, dict):
        return kind, tuple((fingerprint(key), fingerprint(item)) for key, item in value.items())
    if isinstance(value, set | frozenset):
        return kind, frozenset(map(fingerprint, value))
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return kind, _array_fingerprint(value)
    if isinstance(value, Space):
        return kind, fingerprint(_attributes(value))
    hashable = _is_hashable(value)
    if _is_record(value):
        try:
            return kind, value if hashable else None, fingerprint(_attributes(value))
        except TypeError:
            if not hashable:
                raise
    if not hashable:
        raise TypeError(f"a value of type {kind.__name__} is not hashable")
    return kind, value


def _array_fingerprint(array: Any) -> Hashable:
    if is_traced(array):
        raise TypeError("its value is traced, and so not known while compiling")
    dtype, weak = array.dtype, getattr(array, "weak_type", False)
    if is_typed_key(array):
        with jax.ensure_compile_time_eval():
            array = jax.random.key_data(array)
    array = np.asarray(array)
    contents = fingerprint(array.tolist()) if array.dtype.hasobject else array.tobytes()
    return dtype, weak, array.shape, contents


def _snapshot(value: Any) -> Any:
    """`value` itself if nothing in it can change, and otherwise a copy of the parts that can.

    `deepcopy` would also copy objects that are compared by identity, making them unequal.
    """
    if type(value) in _ATOMS or type(value) is float:
        return value
    if isinstance(value, tuple):
        items = [_snapshot(item) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return tuple.__new__(type(value), items)
    if isinstance(value, np.ndarray | set):
        return value.copy()
    if isinstance(value, list | dict):
        duplicate: Any = copy.copy(value)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            duplicate[key] = _snapshot(item)
        return duplicate
    if isinstance(value, Space) or (_is_record(value) and not _is_hashable(value)):
        duplicate = copy.copy(value)
        for name, item in _attributes(value).items():
            object.__setattr__(duplicate, name, _snapshot(item))
        return duplicate
    return value


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def _is_record(value: Any) -> bool:
    """Whether `value` is an attrs or dataclass instance that is compared by value."""
    kind = type(value)
    return (attrs.has(kind) or dataclasses.is_dataclass(kind)) and kind.__eq__ is not object.__eq__


def _attributes(value: Any) -> dict[str, Any]:
    if isinstance(value, Space):
        return {
            name: item for name, item in sorted(vars(value).items()) if name not in SPACE_CACHES
        }
    fields = attrs.fields(type(value)) if attrs.has(type(value)) else dataclasses.fields(value)
    return {field.name: getattr(value, field.name) for field in fields}
