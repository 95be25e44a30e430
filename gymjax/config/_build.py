"""The one path from any kind of input to a frozen section: read, validate, freeze."""

from collections.abc import Mapping
from typing import Any

from gymjax.config import _schema
from gymjax.config._errors import BadSetting, ConfigError, KeyPath, located
from gymjax.config._freeze import Freezer, section_of
from gymjax.config._inputs import InputReader
from gymjax.config._section import Section, first_difference, identity
from gymjax.config._validate import validate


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
        return Freezer(validate_part).freeze(validated, schema, inputs, path)
    except BadSetting as error:
        place = reader.place_of(error.path)
        raise ConfigError(located(place, error.path, error.cause)) from None


def from_instance(instance: Any) -> Section:
    """Freeze a model or dataclass instance with the values that it has now."""
    try:
        section = Freezer(validate_part).freeze(instance, type(instance))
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
