"""Frozen settings, and the exact sense in which two of them are equal."""

import datetime
import decimal
import uuid
from collections.abc import Hashable
from pathlib import PurePath
from typing import Any

from gymjax.config._errors import KeyPath

# Immutable types that a schema can rebuild from their text.
TEXT_LIKE = (PurePath, datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, uuid.UUID)


class Section:
    """One level of a config. Nothing alters a section once it is made.

    `values` are the validated results. `inputs` are what validation started from: a change is
    applied to those, so that whatever the schema derives from them is derived afresh.
    """

    __slots__ = ("hash", "identity", "inputs", "schema", "values")

    def __init__(self, values: dict[Any, Any], inputs: dict[Any, Any], schema: Any) -> None:
        self.values = values
        self.inputs = inputs
        self.schema = schema
        # Code that goes through a mapping sees its order, so that is part of its value.
        self.identity = tuple((identity(key), identity(item)) for key, item in values.items())
        self.hash = hash(self.identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Section) and self.identity == other.identity

    def __hash__(self) -> int:
        return self.hash

    def __repr__(self) -> str:
        return repr(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        # Strings hash differently in each process, so the hash must not travel.
        return Section, (self.values, self.inputs, self.schema)


def identity(value: Any) -> Hashable:
    """A key that differs for any two values that could trace to different programs.

    Python's own equality will not do: it merges 1, 1.0 and True, merges the two zeros, and
    separates NaN from itself.
    """
    if isinstance(value, tuple):
        return tuple, tuple(map(identity, value))
    if isinstance(value, frozenset):
        return frozenset, frozenset(map(identity, value))
    if type(value) is float or isinstance(value, TEXT_LIKE):
        return type(value), str(value)
    return type(value), value


def first_difference(left: Any, right: Any, path: KeyPath = ()) -> tuple[KeyPath, Any, Any]:
    """The innermost place at which two unequal frozen values differ, and what each has there."""
    pairs = []
    if isinstance(left, Section) and isinstance(right, Section):
        pairs = [(k, v, right.values[k]) for k, v in left.values.items() if k in right.values]
    elif isinstance(left, tuple) and isinstance(right, tuple):
        pairs = zip(range(len(left)), left, right, strict=False)
    for key, ours, theirs in pairs:
        if identity(ours) != identity(theirs):
            return first_difference(ours, theirs, (*path, key))
    return path, left, right
