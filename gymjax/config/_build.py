"""The one path from any kind of input to a frozen section: read, validate, freeze."""

import types
from collections import deque
from collections.abc import Mapping, Set
from enum import Enum
from typing import Any

import jax
import numpy as np
import pydantic
from jax.core import Tracer

from gymjax.config import _schema
from gymjax.config._dtypes import annotates_dtype, is_dtype_like, resolve_dtypes, to_dtype
from gymjax.config._errors import MAX_DEPTH, TOO_DEEP, BadSetting, ConfigError, KeyPath, located
from gymjax.config._inputs import InputReader
from gymjax.config._section import TEXT_LIKE, Section, first_difference, identity
from gymjax.config._validate import validate

_PLAIN = (bool, int, float, str)


def check_schema(schema: Any) -> Any:
    """The annotation for a caller's `schema` argument."""
    if schema is None:
        return Any
    for option in _schema.options(schema):
        if not (_schema.is_record(option) or _schema.is_subclass(option, Mapping)):
            raise TypeError(
                "schema must be a pydantic model class, a dataclass or a mapping type, "
                f"not {schema!r}."
            )
    return schema


def build(values: Any, schema: Any, path: KeyPath = ()) -> Section:
    """Validate a mapping, a parsed file or a section against `schema`. Errors begin at `path`."""
    reader = InputReader(_adopt)
    try:
        inputs = reader.read(values, schema, path)
        validated = validate(inputs, schema, reader, path)
        return _freeze(validated, schema, inputs, path)
    except BadSetting as error:
        place = reader.place_of(error.path)
        raise ConfigError(located(place, error.path, error.cause)) from None


def from_instance(instance: Any) -> Section:
    """Freeze a model or dataclass instance with the values that it has now."""
    try:
        section = _freeze(instance, type(instance))
    except BadSetting as error:
        raise ConfigError(located(None, error.path, error.cause)) from None
    # Only the verdict is used, since a validator that scales a value would scale it twice.
    build(section, section.schema)
    return section


def validate_part(value: Any, annotation: Any, path: KeyPath) -> Any:
    """One value as its declared type, not yet frozen."""
    reader = InputReader(_adopt)
    return validate(reader.read(value, annotation, path), annotation, reader, path)


def _adopt(value: Any) -> Any:
    if _schema.is_record_instance(value):
        return reproducible(from_instance(value))
    section = section_of(value)
    return value if section is value else reproducible(section)


def plain_inputs(section: Section) -> Any:
    """The inputs of `section` as plain data, with no section nested in them."""
    return InputReader(_adopt).read(section, section.schema)


def reproducible(section: Section) -> Section:
    """An equal section whose inputs are certain to validate to its values again.

    A default such as a random seed comes out differently each time, so it becomes an input.
    """
    rebuilt = build(section, section.schema)
    if rebuilt != section:
        rebuilt = build(_pinned(section, rebuilt), section.schema)
    if rebuilt != section:
        path, before, after = first_difference(section, rebuilt)
        cause = (
            f"validating the config again changes this from {before!r} to {after!r}. "
            "Make the schema leave valid values alone, or build the config from its raw "
            "inputs with HyperParameters(mapping, schema)."
        )
        raise ConfigError(located(None, path, cause))
    return rebuilt


def _pinned(value: Any, rebuilt: Any) -> Any:
    if isinstance(value, tuple) and isinstance(rebuilt, tuple) and len(value) == len(rebuilt):
        return [_pinned(ours, theirs) for ours, theirs in zip(value, rebuilt, strict=True)]
    if not (isinstance(value, Section) and isinstance(rebuilt, Section)):
        return value
    fields, inputs = _schema.fields_of(value.schema), dict(value.inputs)
    for key, ours in value.values.items():
        theirs = rebuilt.values.get(key)
        if identity(ours) != identity(theirs) and (key not in fields or fields[key].settable):
            inputs[key] = _pinned(ours, theirs)
    return inputs


def _freeze(value: Any, annotation: Any, inputs: Any = None, path: KeyPath = ()) -> Any:
    """`value` as sections, tuples and immutable values, given any `inputs` that it came from."""
    value = section_of(value)
    if isinstance(value, pydantic.RootModel):
        value = value.root
    if isinstance(value, Section):
        return value
    is_record = _schema.is_record_instance(value)
    if not (is_record or isinstance(value, Mapping | list | tuple | Set | deque | range)):
        return _freeze_single(value, annotation, path)
    if len(path) >= MAX_DEPTH:
        raise BadSetting(path[:1], f"{TOO_DEEP}. Does it contain itself?")
    if is_record:
        return _freeze_record(value, inputs, path)
    if isinstance(value, Mapping):
        return _freeze_mapping(value, annotation, inputs, path)
    _, annotations = _schema.sequence_layout(annotation, len(value))
    if not isinstance(inputs, list | tuple) or len(inputs) != len(value):
        inputs = [None] * len(value)
    items = (
        _freeze(item, annotations[index], inputs[index], (*path, index))
        for index, item in enumerate(value)
    )
    is_set = isinstance(value, Set) or _wants_a_set(annotation)
    return frozenset(items) if is_set else tuple(items)


def _freeze_record(record: Any, inputs: Any, path: KeyPath) -> Section:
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
    return _freeze_section(values, layout, inputs, path, derived)


def _freeze_mapping(value: Mapping[Any, Any], annotation: Any, inputs: Any, path: KeyPath) -> Any:
    layout = _schema.layout_for(annotation, value)
    if _schema.is_record(layout) and not _schema.is_subclass(layout, dict):
        return _freeze_record(validate_part(value, layout, path), None, path)
    for key in value:
        if isinstance(key, tuple | frozenset):
            raise BadSetting((*path, key), "a key must be a single value.")
    keys = _schema.key_annotation(layout)
    values = {_freeze_single(key, keys, (*path, key)): item for key, item in value.items()}
    # pydantic puts the keys of a TypedDict in their declared order, but not in a default.
    declared = {key: values[key] for key in _schema.fields_of(layout) if key in values}
    return _freeze_section(declared | values, layout, inputs, path, derived=[])


def _freeze_section(
    values: dict[Any, Any], layout: Any, inputs: Any, path: KeyPath, derived: list[str]
) -> Section:
    given = inputs if isinstance(inputs, dict) else {}
    dtypes = resolve_dtypes(layout, values, path)
    frozen = {
        key: _freeze(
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


def _freeze_single(value: Any, annotation: Any, path: KeyPath) -> Any:
    if is_dtype_like(value):
        return to_dtype(value, path)
    value = _immutable(value, path)
    if type(value) is str and annotates_dtype(annotation):
        return value if value in _schema.literals(annotation) else to_dtype(value, path)
    # pydantic does not validate defaults, so `lr: float = 1` would be 1 now and 1.0 once reloaded.
    if type(value) in _PLAIN and not _has_declared_type(value, annotation):
        return _freeze(validate_part(value, annotation, path), Any, None, path)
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
