"""From a parsed file or Python values to the plain data that pydantic validates."""

from collections.abc import Callable, Mapping, Set
from typing import Any

import numpy as np

from gymjax.config import _schema
from gymjax.config._dtypes import annotates_dtype, is_dtype_key, resolve_dtypes, to_dtype
from gymjax.config._errors import MAX_DEPTH, TOO_DEEP, BadSetting, KeyPath, unknown_key
from gymjax.config._parse import Entries, Items, Scalar
from gymjax.config._scalars import convert, read_scalar
from gymjax.config._section import Section


class InputReader:
    """Walks values beside their schema, and notes what an error message will need.

    `adopt` turns a config or a model instance into a `Section`, and returns anything else as is.
    """

    def __init__(self, adopt: Callable[[Any], Any]) -> None:
        self._adopt = adopt
        self._places: dict[KeyPath, str] = {}
        self.layouts: dict[KeyPath, Any] = {}
        self.rejected_union_members: dict[KeyPath, list[str]] = {}

    def place_of(self, path: KeyPath) -> str | None:
        """Where `path` was written, or else the nearest section around it."""
        prefixes = (path[:length] for length in range(len(path), -1, -1))
        return next((self._places[prefix] for prefix in prefixes if prefix in self._places), None)

    def read(self, value: Any, annotation: Any, path: KeyPath = ()) -> Any:
        if isinstance(value, Scalar):
            self._places[path] = value.place
            value = read_scalar(value, annotation, path)
        elif isinstance(value, Entries | Items):
            self._places.setdefault(path, value.place)
        value = self._adopt(value)
        if not isinstance(value, Section | Mapping | list | tuple | Set | range):
            return convert(value, annotation, path)
        if len(path) >= MAX_DEPTH:
            raise BadSetting(path[:1], f"{TOO_DEEP}. Does it contain itself?")
        if isinstance(value, Section):
            # Inputs lead back to the values only under the schema that they were given to.
            same_rules = _schema.layout_for(annotation, value.inputs) == value.schema
            value = value.inputs if same_rules else value.values
        if isinstance(value, Mapping):
            return self._mapping(value, annotation, path)
        container, annotations = _schema.sequence_layout(annotation, len(value))
        items = [
            self.read(item, expected, (*path, index))
            for index, (item, expected) in enumerate(zip(value, annotations, strict=True))
        ]
        if isinstance(value, Set) and Any in _schema.options(annotation):
            container = frozenset
        try:
            return container(items)
        except TypeError:
            raise BadSetting(path, "a set can hold only single values.") from None

    def _mapping(self, section: Mapping[Any, Any], annotation: Any, path: KeyPath) -> Any:
        layout = self.layouts[path] = _schema.layout_for(annotation, section)
        others = [record for record in _schema.records(annotation) if record is not layout]
        self.rejected_union_members[path] = [record.__name__ for record in others]
        result = {}
        for written, value in section.items():
            key = self._key(written, layout, path)
            if key in result:
                raise BadSetting((*path, key), f"set twice, the second time as {written!s}.")
            result[key] = self.read(value, _schema.child_annotation(layout, key), (*path, key))
        return result

    def _key(self, written: Any, layout: Any, path: KeyPath) -> Any:
        key, annotation, here = written, _schema.key_annotation(layout), (*path, written)
        if isinstance(written, Scalar):
            self._places[here] = written.place
            key = str(written)
        if _schema.is_record(layout):
            key = _declared_name(layout, key, here)
        else:
            if isinstance(written, Scalar):
                key = read_scalar(written, annotation, here, is_key=True)
            key = convert(key, annotation, here)
        if isinstance(written, Scalar):
            self._places[*path, key] = written.place
        return key

    def for_pydantic(self, inputs: Any, annotation: Any, path: KeyPath = ()) -> Any:
        """A copy of what `read` returned, with each dtype in the form that its field declares.

        Validators get a copy because they are free to alter what they are given.
        """
        if isinstance(inputs, list | tuple | set | frozenset):
            _, annotations = _schema.sequence_layout(annotation, len(inputs))
            pairs = enumerate(zip(inputs, annotations, strict=True))
            return type(inputs)(self.for_pydantic(x, a, (*path, i)) for i, (x, a) in pairs)
        if not isinstance(inputs, dict):
            is_name = type(inputs) is str and inputs not in _schema.literals(annotation)
            return to_dtype(inputs, path) if is_name and annotates_dtype(annotation) else inputs
        layout = self.layouts.get(path, Any)
        fields = _schema.fields_of(layout)
        defaults = {
            name: convert(field.default(), field.annotation, (*path, name))
            for name, field in fields.items()
            if field.settable and name not in inputs and is_dtype_key(layout, name)
        }
        result = dict(inputs)
        for key, dtype in resolve_dtypes(layout, defaults | inputs, path).items():
            expected = _schema.child_annotation(layout, key)
            if key in inputs or (isinstance(dtype, np.dtype) and annotates_dtype(expected)):
                result[key] = convert(dtype, expected, (*path, key))
        return {
            key: self.for_pydantic(value, _schema.child_annotation(layout, key), (*path, key))
            for key, value in result.items()
        }


def settable_names(record: Any) -> list[str]:
    fields = _schema.fields_of(record)
    return [(*field.aliases, name)[0] for name, field in fields.items() if field.settable]


def _declared_name(record: Any, key: Any, path: KeyPath) -> Any:
    name = _schema.field_name(record, key)
    if name is None:
        # Any other policy is left to pydantic, so that a validator can still rename old keys.
        if _schema.extra_keys(record) == "ignore":
            raise BadSetting(path, unknown_key(key, settable_names(record)))
        return key
    if not _schema.fields_of(record)[name].settable:
        raise BadSetting(path, f"{record.__name__} computes this value, so it cannot be set.")
    return name
