"""Running pydantic, and tracing its errors back to the lines that caused them."""

import functools
import reprlib
import types
from typing import Any

import pydantic
from pydantic_core import ErrorDetails

from gymjax.config._errors import ConfigError, KeyPath, located, suggest, unknown_key
from gymjax.config._inputs import InputReader, settable_names

_MOST_ERRORS_SHOWN = 10
_UNKNOWN_KEY_ERRORS = ("extra_forbidden", "unexpected_keyword_argument")
_PYTHON_CONTAINER_NAMES = {
    **dict.fromkeys(("model_type", "dataclass_type", "dict_type"), "a section of keys and values"),
    **dict.fromkeys(("list_type", "tuple_type", "set_type", "frozen_set_type"), "a list"),
}


def validate(inputs: Any, annotation: Any, reader: InputReader, path: KeyPath = ()) -> Any:
    """Validate what `reader` made of the value at `path`."""
    data = reader.for_pydantic(inputs, annotation, path)
    # Only classes are cached: `int | float` equals `float | int`, yet they validate differently.
    adapter = _class_adapter if isinstance(annotation, type) else _new_adapter
    try:
        return adapter(annotation).validate_python((data,), by_name=True)[0]
    except pydantic.ValidationError as error:
        raise ConfigError(_explain(error.errors(), inputs, reader, path)) from None


def _new_adapter(annotation: Any) -> pydantic.TypeAdapter[Any]:
    # pydantic takes no config for a dataclass itself, but hands a tuple's config down to it.
    config = pydantic.ConfigDict(arbitrary_types_allowed=True)
    in_a_tuple: Any = types.GenericAlias(tuple, (annotation,))
    return pydantic.TypeAdapter(in_a_tuple, config=config)


_class_adapter = functools.lru_cache(maxsize=256)(_new_adapter)


def _explain(errors: list[ErrorDetails], inputs: Any, reader: InputReader, root: KeyPath) -> str:
    causes: dict[KeyPath, list[str]] = {}
    traced = [(*_trace(error, inputs, reader, root), error) for error in errors]
    relevant = [each for each in traced if not each[1]] or traced
    for path, _, error in relevant:
        if error["type"] != "default_factory_not_called":
            causes.setdefault(path, []).append(_cause(error, path, reader))
    lines = [
        located(reader.place_of(path), path, " Or: ".join(dict.fromkeys(alternatives)))
        for path, alternatives in causes.items()
    ]
    if len(lines) > _MOST_ERRORS_SHOWN:
        lines[_MOST_ERRORS_SHOWN:] = [f"... and {len(lines) - _MOST_ERRORS_SHOWN} more."]
    return "\n".join(lines)


def _trace(
    error: ErrorDetails, inputs: Any, reader: InputReader, path: KeyPath
) -> tuple[KeyPath, bool]:
    """The error's key path, and whether it is about a union member that was not meant.

    pydantic's locations mix keys with the names of union members.
    """
    steps, beside_the_point = error["loc"][1:], False
    for position, step in enumerate(steps, start=1):
        if _has_key(inputs, step):
            inputs, path = inputs[step], (*path, step)
        elif position == len(steps) and error["type"] == "missing":
            path = (*path, step)
        elif step in reader.rejected_union_members.get(path, ()):
            beside_the_point = True
    return path, beside_the_point


def _has_key(inputs: Any, key: Any) -> bool:
    if isinstance(inputs, list | tuple):
        return key in range(len(inputs))
    return isinstance(inputs, dict) and key in inputs


def _cause(error: ErrorDetails, path: KeyPath, reader: InputReader) -> str:
    kind, context = error["type"], error.get("ctx", {})
    if kind == "missing":
        return "required, but missing."
    if kind in _UNKNOWN_KEY_ERRORS:
        return unknown_key(path[-1], settable_names(reader.layouts.get(path[:-1])))
    if kind == "union_tag_invalid":
        tags = [tag.strip("'") for tag in context["expected_tags"].split(", ")]
        return f"{context['tag']!r} is not one of the choices. {suggest(context['tag'], tags)}"
    if kind in ("value_error", "assertion_error"):
        return str(context.get("error", error["msg"]))
    found = reprlib.repr(error["input"])
    if kind in _PYTHON_CONTAINER_NAMES:
        return f"expected {_PYTHON_CONTAINER_NAMES[kind]}, but found {found}."
    return f"{error['msg'].replace('Input should', 'should', 1)} (found {found})."
