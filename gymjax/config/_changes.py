"""Applying nested or dotted changes, or command-line overrides, to a config's inputs."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

from gymjax.config import _schema
from gymjax.config._build import from_instance, section_of
from gymjax.config._errors import MAX_DEPTH, TOO_DEEP, ConfigError, KeyPath, located, unknown_key
from gymjax.config._parse import Entries, Scalar, parse, set_in_place
from gymjax.config._section import Section


def with_changes(inputs: Any, changes: Mapping[Any, Any], schema: Any) -> Any:
    """A copy of `inputs` (a section, a mapping or a parsed file) with `changes` merged in."""
    return _Merger(has_schema=schema is not Any).merge(inputs, changes, schema, ())


class _Merger:
    def __init__(self, has_schema: bool) -> None:
        self._has_schema = has_schema

    def merge(self, base: Any, changes: Mapping[Any, Any], annotation: Any, path: KeyPath) -> Any:
        if len(path) >= MAX_DEPTH:
            _refuse(None, path[:1], f"{TOO_DEEP}.")
        base = from_instance(base) if _schema.is_record_instance(base) else section_of(base)
        if isinstance(base, list | tuple):
            return self._merge_items(base, changes, annotation, path)
        current = base.values if isinstance(base, Section) else {}
        inputs = base.inputs if isinstance(base, Section) else base
        if not isinstance(inputs, Mapping):
            inputs = {}
        layout = _schema.layout_for(annotation, inputs)
        if len(_schema.records(annotation)) > 1:
            if _schema.wrong_tags(layout, changes):
                # Another member of the union is being chosen: keep only the keys that it shares.
                chosen = _schema.layout_for(annotation, changes)
                inputs = {k: v for k, v in inputs.items() if _schema.field_name(chosen, k)}
                current = {}
            layout = _schema.layout_for(annotation, {**inputs, **changes})
        result = copy.copy(inputs) if isinstance(inputs, Entries) else dict(inputs)
        # With no schema to consult, the present keys are the only guard against a misspelling.
        is_closed = bool(inputs) and not self._has_schema
        # In a mapping of numbers, a dot can only be part of a name.
        value_types = _schema.options(_schema.child_annotation(layout, None))
        is_flat = all(option in (int, float) for option in value_types)
        restated = []
        for written, change in changes.items():
            name, rest = (written, None) if is_flat else _split(written, [*result, *current])
            key = _existing_key(name, [*result, *current], layout)
            if is_closed and key not in result:
                _refuse(name, (*path, name), unknown_key(name, result))
            field = _schema.field_name(layout, key)
            old = result.get(key)
            if isinstance(current.get(key), Section) and old is inputs.get(key):
                old = current[key]
            elif key not in result:
                default = _schema.fields_of(layout)[field].default if field else lambda: None
                old = current[key] if key in current else default()
            expected = _schema.child_annotation(layout, field)
            result[key] = self._changed(old, rest, change, expected, (*path, key))
            if rest is None:
                restated.append(key)
                if isinstance(key, Scalar):  # An error points at the change, not at the file.
                    set_in_place(result, key, result[key])
        if set(restated) == set(result):  # A change that lists every key gives their order too.
            for key in restated:
                result[key] = result.pop(key)
        return result

    def _merge_items(
        self, items: Any, changes: Mapping[Any, Any], annotation: Any, path: KeyPath
    ) -> list[Any]:
        result = list(items)
        _, annotations = _schema.sequence_layout(annotation, len(result))
        for written, change in changes.items():
            name, rest = _split(written, [])
            if str(name) not in map(str, range(-len(result), len(result))):
                cause = f"not an index of this list, which has {len(result)} items."
                _refuse(name, (*path, name), cause)
            i = int(name)
            result[i] = self._changed(result[i], rest, change, annotations[i], (*path, i))
        return result

    def _changed(self, old: Any, rest: Any, change: Any, annotation: Any, path: KeyPath) -> Any:
        if rest is not None:
            if isinstance(old, bool | int | float | str) and not _is_blank(old):
                _refuse(rest, path, f"a single value, so it has no key {str(rest)!r}.")
            return self.merge(old, {rest: change}, annotation, path)
        if not isinstance(change, Mapping):
            return change
        return self.merge(None if isinstance(old, list | tuple) else old, change, annotation, path)


def _is_blank(value: Any) -> bool:
    return isinstance(value, Scalar) and value.tag is None and value in ("", "~", "null")


def _split(written: Any, existing: list[Any]) -> tuple[Any, Any]:
    """The first part of a dotted key, and the rest or None. A key that exists is never split."""
    if not isinstance(written, str) or "." not in written or written in existing:
        return written, None
    prefixes = [key for key in existing if isinstance(key, str) and written.startswith(f"{key}.")]
    head = str(max(prefixes, key=len, default=written.partition(".")[0]))
    rest = written[len(head) + 1 :]
    if not head or not rest:
        _refuse(written, (), f"the key {str(written)!r} has an empty part.")
    if isinstance(written, Scalar):
        return Scalar(head, written.place), Scalar(rest, written.place)
    return head, rest


def _existing_key(name: Any, existing: list[Any], layout: Any) -> Any:
    """The present key that `name` stands for, by alias or as text, or else `name` itself."""
    if name in existing:
        return name
    field = _schema.field_name(layout, name)
    for key in existing:
        if field is not None and _schema.field_name(layout, key) == field:
            return key
        if isinstance(name, str) and name in (str(key), getattr(key, "name", None)):
            return key
    return name


def _refuse(key: Any, path: KeyPath, cause: str) -> NoReturn:
    raise ConfigError(located(key.place if isinstance(key, Scalar) else None, path, cause))


def apply_overrides(inputs: Mapping[str, Any], arguments: Iterable[str], schema: Any) -> Any:
    """Apply `dotted.key=value` arguments, in order, to a mapping or a parsed file.

    Each value is read as YAML, as it would be at that key in a file. Nothing is validated yet, so
    an argument can supply a key that the file lacks.
    """
    for argument in arguments:
        inputs = with_changes(inputs, _parse_argument(argument), schema)
    return inputs


def place_of_argument(argument: str) -> str:
    """How errors name `argument`. A `Scalar` brings a name, such as the option it stands for."""
    return argument.place if isinstance(argument, Scalar) else f"argument {argument!r}"


def _parse_argument(argument: str) -> dict[Scalar, Any]:
    place = place_of_argument(argument)
    key, equals, text = (part.strip() for part in argument.partition("="))
    if not equals or not key:
        raise ConfigError(f"{place}: expected key=value, such as rollout.num_envs=64.")
    value = parse(text, lambda _: place)
    if value is None and text:
        raise ConfigError(f"{place}: YAML finds no value in {text}. Put it in quotes.")
    if isinstance(value, Scalar) and value.tag is None and value != text:
        raise ConfigError(f"{place}: YAML reads only {str(value)!r} of {text}. Put it in quotes.")
    if isinstance(value, Entries) and not text.startswith("{"):
        raise ConfigError(f"{place}: put a mapping in braces, or text with a colon in quotes.")
    return {Scalar(key, place): Scalar("", place) if value is None else value}
