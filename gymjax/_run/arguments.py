"""Reading the arguments in a run config as the types that their constructor declares."""

import contextlib
import inspect
import re
import types
import typing
from collections.abc import Callable, Mapping
from enum import Enum
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from gymjax._objects.envs import keywords_of
from gymjax.config import _schema
from gymjax.config._build import validate_part
from gymjax.config._errors import MAX_DEPTH, BadSetting, KeyPath
from gymjax.config._parse import Scalar
from gymjax.config._scalars import BOOL_WORDS, NOT_FINITE_WORDS, ambiguous, by_spelling
from gymjax.config._section import TEXT_LIKE

_NOTHING = inspect.Parameter.empty
_NUMBER_LIKE = re.compile(r"[-+\u2212]?[0-9][0-9.,_:/ ]*([eE][-+]?[0-9]+)?%?")
_TUPLE_LIKE = re.compile(r"\(.*\)|[-0-9.]+(, ?[-0-9.]+)+")
# Defaults that stand for a number that the env works out.
_PLACEHOLDERS = ("auto", "all", "default", "full", "inf", "max", "none", "random")


class Declared(NamedTuple):
    """What a constructor says about an argument, or about a part of one."""

    annotation: Any = Any
    default: Any = _NOTHING

    @property
    def is_annotated(self) -> bool:
        return Any not in _schema.options(self.annotation)

    @property
    def kinds(self) -> set[Any]:
        """The types that the annotation allows, and that of the default."""
        options = _schema.options(self.annotation) if self.is_annotated else ()
        examples = _schema.literals(self.annotation)
        examples += [] if self.default is _NOTHING else [self.default]
        plain = [each.item() if isinstance(each, np.generic) else each for each in examples]
        classes = [_schema.class_of(option) for option in options]
        return {kind for kind in classes if isinstance(kind, type)} | set(map(type, plain))

    @property
    def is_text(self) -> bool:
        return self.kinds - {types.NoneType} == {str}

    def items(self, count: int) -> list["Declared"]:
        """The same for each item of a sequence."""
        annotations = _schema.sequence_layout(self.annotation, count)[1]
        has_shape = hasattr(self.default, "shape")
        examples = np.asarray(self.default).tolist() if has_shape else self.default
        examples = list(examples) if isinstance(examples, list | tuple | set | frozenset) else []
        if len(examples) != count or not isinstance(self.default, tuple):
            examples = [_typical(examples)] * count
        return list(map(Declared, annotations, examples))

    def entry(self, mapping: Mapping, key: Any) -> tuple["Declared", "Declared"]:
        """The same for one key of a mapping, and for its value."""
        layout = _schema.layout_for(self.annotation, mapping)
        examples = self.default if isinstance(self.default, Mapping) else {}
        return (
            Declared(_schema.key_annotation(layout), _typical(list(examples))),
            Declared(_schema.child_annotation(layout, key), examples.get(key, _NOTHING)),
        )


def declarations(constructor: Callable | None) -> dict[str, Declared]:
    """Each argument of `constructor`, and those of the base classes that get its `**kwargs`."""
    keywords = keywords_of(constructor) if constructor else {}
    return {name: Declared(_resolved(p, where), p.default) for name, (p, where) in keywords.items()}


def with_types(value: Any, declared: Declared, path: KeyPath) -> Any:
    """`value`, with the text that `declared` explains as Python values. Other text stays as is."""
    if len(path) > MAX_DEPTH:
        return value
    if isinstance(value, Mapping):
        result = {}
        for written, item in value.items():
            of_key, of_item = declared.entry(value, written)
            is_text = isinstance(written, Scalar) and of_key.is_text and of_key.is_annotated
            key = Scalar(written, written.place, "!!str") if is_text else written
            result[key] = with_types(item, of_item, (*path, written))
        return result
    if isinstance(value, list | tuple):
        parts = enumerate(zip(value, declared.items(len(value)), strict=True))
        return [with_types(item, of_item, (*path, index)) for index, (item, of_item) in parts]
    if isinstance(value, Scalar) and value.tag in (None, "!!str"):
        value = _read(value, declared, path)
    if isinstance(value, str):
        _refuse_misread_text(value, declared, path)
    return value


def as_declared(value: Any, declared: Declared) -> Any:
    """`value`, with each sequence as the list, tuple or array that is declared.

    A config has one kind of sequence, yet `(3, 3) == [3, 3]` is False.
    """
    if isinstance(value, dict):
        return {k: as_declared(item, declared.entry(value, k)[1]) for k, item in value.items()}
    if not isinstance(value, tuple):
        return value
    # An annotation that could not be resolved is still text.
    default, annotation = declared.default, str(declared.annotation).lower()
    is_array = isinstance(default, np.ndarray) or "ndarray" in annotation
    if is_array and not isinstance(default, tuple):
        return np.array(value)
    items = list(map(as_declared, value, declared.items(len(value))))
    is_list = isinstance(default, list) or "list" in annotation
    if isinstance(default, tuple) or ("tuple" in annotation and not is_list):
        return _as_tuple(items)
    return items


def _as_tuple(value: Any) -> Any:
    return tuple(map(_as_tuple, value)) if isinstance(value, list) else value


def _resolved(parameter: inspect.Parameter, function: Callable) -> Any:
    """Its annotation. One that names what only a type checker imports stays text."""
    if parameter.annotation is _NOTHING:
        return Any
    names = getattr(inspect.unwrap(function), "__globals__", {})
    holder: Any = types.SimpleNamespace(__annotations__={"it": parameter.annotation})
    with contextlib.suppress(Exception):  # An annotation is any expression.
        return typing.get_type_hints(holder, names)["it"]
    return parameter.annotation


def _typical(examples: list[Any]) -> Any:
    return examples[0] if len(set(map(type, examples))) == 1 else _NOTHING


def _read(scalar: Scalar, declared: Declared, path: KeyPath) -> Any:
    text, kinds = str(scalar), declared.kinds
    others = kinds - {types.NoneType}
    is_unquoted = scalar.tag is None
    if is_unquoted and text in ("", "~", "null", "Null", "NULL"):
        return None
    if text in _schema.literals(declared.annotation):
        return text
    if is_unquoted and text.lower() == "none" and kinds:
        return _read_none(text, kinds, path)
    if others and all(issubclass(kind, Enum | PurePath) or kind in TEXT_LIKE for kind in others):
        return validate_part(scalar, _schema.union(tuple(others)), path)
    if not is_unquoted:
        return scalar
    if declared.is_text:
        return text if declared.is_annotated else _read_beside_text(text, declared.default, path)
    if bool in kinds and text.lower() in BOOL_WORDS:
        return BOOL_WORDS[text.lower()]
    if kinds & {int, float} and str not in kinds:
        number = by_spelling(NOT_FINITE_WORDS.get(text.lower(), text), path)
        if not isinstance(number, str):
            return number
    return scalar


def _read_none(text: str, kinds: set[Any], path: KeyPath) -> Any:
    if text == "None":
        if str in kinds and types.NoneType not in kinds:
            raise ambiguous(text, "null", path)
        return None
    if kinds == {types.NoneType}:
        raise ambiguous(text, "null", path)
    return text if str in kinds else None


def _read_beside_text(text: str, default: str, path: KeyPath) -> Any:
    """Only a default says that this is text, and `ticker="AAPL"` looks like `size="small"`."""
    value = by_spelling(text, path)
    if isinstance(value, str) or re.fullmatch("0[0-9]+", text) or _NUMBER_LIKE.fullmatch(default):
        return text
    if default.lower() in _PLACEHOLDERS:
        return value
    raise ambiguous(text, f"!!{type(value).__name__} {text}", path)


def _refuse_misread_text(text: str, declared: Declared, path: KeyPath) -> None:
    """Few constructors notice text that was meant as a flag, a number or a sequence."""
    kinds, found = declared.kinds, repr(str(text))
    if str in kinds or getattr(text, "tag", "!!str") not in (None, "!!str"):
        return
    if bool in kinds and text.lower() in (*BOOL_WORDS, "true", "false", "y", "n"):
        cause = f"expected true or false, without quotes. The text {found} would count as true."
    elif kinds & {bool, int, float} and _is_mistyped_number(text, path):
        cause = f"expected a number such as 1.5, without quotes, but found the text {found}."
    elif kinds & {tuple, list, np.ndarray} and _TUPLE_LIKE.fullmatch(text):
        cause = f"expected a list such as [1, 2], but found the text {found}."
    else:
        return
    raise BadSetting(path, cause)


def _is_mistyped_number(text: str, path: KeyPath) -> bool:
    is_unquoted = isinstance(text, Scalar) and text.tag is None
    stays_text = not is_unquoted or isinstance(by_spelling(text, path), str)
    return stays_text and bool(_NUMBER_LIKE.fullmatch(text))
