"""From validated objects to sections, tuples and immutable single values."""

import types
from collections import deque
from collections.abc import Callable, Mapping, Set
from enum import Enum
from typing import Any

import jax
import numpy as np
import pydantic
from jax.core import Tracer

from gymjax.config import _schema
from gymjax.config._dtypes import annotates_dtype, is_dtype_like, resolve_dtypes, to_dtype
from gymjax.config._errors import BadSetting, KeyPath
from gymjax.config._limits import MAX_DEPTH, TOO_DEEP
from gymjax.config._section import TEXT_LIKE, Section

_PLAIN = (bool, int, float, str)


class Freezer:
    """Freezes a value, given the inputs that it was validated from, if there were any.

    pydantic does not validate defaults, so `lr: float = 1` would be 1 now and 1.0 once saved and
    loaded. `validate(value, annotation, path)` gives such a value its declared type.
    """

    def __init__(self, validate: Callable[[Any, Any, KeyPath], Any]) -> None:
        self._validate = validate

    def freeze(self, value: Any, annotation: Any, inputs: Any = None, path: KeyPath = ()) -> Any:
        value = section_of(value)
        if isinstance(value, pydantic.RootModel):
            value = value.root
        if isinstance(value, Section):
            return value
        is_record = _schema.is_record_instance(value)
        if not (is_record or isinstance(value, Mapping | list | tuple | Set | deque | range)):
            return self._single(value, annotation, path)
        if len(path) >= MAX_DEPTH:
            raise BadSetting(path[:1], f"{TOO_DEEP}. Does it contain itself?")
        if is_record:
            return self._record(value, inputs, path)
        if isinstance(value, Mapping):
            return self._mapping(value, annotation, inputs, path)
        _, annotations = _schema.sequence_layout(annotation, len(value))
        if not isinstance(inputs, list | tuple) or len(inputs) != len(value):
            inputs = [None] * len(value)
        items = (
            self.freeze(item, annotations[index], inputs[index], (*path, index))
            for index, item in enumerate(value)
        )
        is_set = isinstance(value, Set) or _wants_a_set(annotation)
        return frozenset(items) if is_set else tuple(items)

    def _record(self, record: Any, inputs: Any, path: KeyPath) -> Section:
        layout = type(record)
        fields = _schema.fields_of(layout)
        stored = [name for name, field in fields.items() if not field.init_only]
        values = {name: getattr(record, name) for name in stored if hasattr(record, name)}
        values |= getattr(record, "model_extra", None) or {}
        if isinstance(inputs, dict) and _schema.extra_keys(layout) == "ignore":
            for key in inputs.keys() - fields.keys():
                cause = f"pydantic chose {layout.__name__} from the union, which lacks this key."
                raise BadSetting((*path, key), cause)
        explicit = getattr(record, "model_fields_set", fields)
        derived = [
            name
            for name, field in fields.items()
            if not field.settable or (field.default_reads_other_fields and name not in explicit)
        ]
        return self._section(values, layout, inputs, path, derived)

    def _mapping(
        self, value: Mapping[Any, Any], annotation: Any, inputs: Any, path: KeyPath
    ) -> Any:
        layout = _schema.layout_for(annotation, value)
        if _schema.is_record(layout) and not _schema.is_subclass(layout, dict):
            return self._record(self._validate(value, layout, path), None, path)
        for key in value:
            if isinstance(key, tuple | frozenset):
                raise BadSetting((*path, key), "a key must be a single value.")
        keys = _schema.key_annotation(layout)
        values = {self._single(key, keys, (*path, key)): item for key, item in value.items()}
        # pydantic puts the keys of a TypedDict in their declared order, but not in a default.
        declared = {key: values[key] for key in _schema.fields_of(layout) if key in values}
        return self._section(declared | values, layout, inputs, path, derived=[])

    def _section(
        self, values: dict[Any, Any], layout: Any, inputs: Any, path: KeyPath, derived: list[str]
    ) -> Section:
        given = inputs if isinstance(inputs, dict) else {}
        dtypes = resolve_dtypes(layout, values, path)
        frozen = {
            key: self.freeze(
                dtypes.get(key, value),
                Any if key in dtypes else _schema.child_annotation(layout, key),
                given.get(key),
                (*path, key),
            )
            for key, value in values.items()
        }
        if not isinstance(inputs, dict):
            # A dtype stays as it was written, so that one which follows another goes on doing so.
            written = frozen | {key: values[key] for key in dtypes}
            inputs = {key: value for key, value in written.items() if key not in derived}
        return Section(frozen, inputs, layout)

    def _single(self, value: Any, annotation: Any, path: KeyPath) -> Any:
        if is_dtype_like(value):
            return to_dtype(value, path)
        value = _immutable(value, path)
        if type(value) is str and annotates_dtype(annotation):
            return value if value in _schema.literals(annotation) else to_dtype(value, path)
        if type(value) in _PLAIN and not _has_declared_type(value, annotation):
            return self.freeze(self._validate(value, annotation, path), Any, None, path)
        return value


def section_of(value: Any) -> Any:
    """The section behind a config. Any other value is returned as it is."""
    section = getattr(value, "_section", None)
    return section if isinstance(section, Section) else value


def _wants_a_set(annotation: Any) -> bool:
    declared = [option for option in _schema.options(annotation) if option is not types.NoneType]
    return all(_schema.is_subclass(option, Set) for option in declared)


def _has_declared_type(value: Any, annotation: Any) -> bool:
    allowed = _schema.options(annotation)
    return Any in allowed or type(value) in allowed or value in _schema.literals(annotation)


def _immutable(value: Any, path: KeyPath) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, (Enum, *TEXT_LIKE)):
        return value
    for plain in _PLAIN:
        if isinstance(value, plain):
            return plain(value)
    if isinstance(value, Tracer):
        cause = "a config is static, so it cannot hold a traced value. Pass that as an argument."
    elif isinstance(value, np.ndarray | jax.Array):
        cause = "a config cannot hold an array. Use .tolist(), or pass the array as an argument."
    else:
        cause = (
            f"a config holds only plain data, and this is of type {type(value).__name__}. "
            "Store a name or an enum, and look the object up from that."
        )
    raise BadSetting(path, cause)
