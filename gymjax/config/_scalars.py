"""What a single value means in a field of a given type, and text that could mean two things."""

import datetime
import decimal
import math
import re
import types
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np

from gymjax.config._dtypes import annotates_dtype, is_dtype_like, to_dtype
from gymjax.config._errors import BadSetting, KeyPath, suggest
from gymjax.config._parse import Scalar
from gymjax.config._schema import class_of, is_record, is_subclass, literals, options
from gymjax.config._section import TEXT_LIKE

_DIGITS = "[0-9]+(?:_[0-9]+)*"
_DECIMAL = re.compile(f"[-+]?{_DIGITS}")
_OTHER_BASE = re.compile("[-+]?0(?:x(?:_?[0-9a-fA-F])+|o(?:_?[0-7])+|b(?:_?[01])+)")
_FLOAT = re.compile(rf"[-+]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_CONSTANTS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_TAG_TYPES = {"!!int": int, "!!float": float, "!!bool": bool, "!!null": types.NoneType}

BOOL_WORDS = {"yes": True, "on": True, "no": False, "off": False}
NOT_FINITE_WORDS = {
    **{sign + word: f"{sign}.inf" for sign in ("", "-", "+") for word in ("inf", "infinity")},
    "nan": ".nan",
}
# Strings in YAML 1.2, though other tools write them for the value on the right.
LOOKALIKES = {
    **{word: str(value).lower() for word, value in BOOL_WORDS.items()},
    **{word: word for word in ("true", "false", "null")},
    **NOT_FINITE_WORDS,
}
# Zeros in front, as in a ticker or a postcode, and underscores that do not mark thousands.
_LIKE_A_CODE = re.compile(r"[-+]?0[0-9_].*|[0-9_]*_([0-9]{1,2}|[0-9]{4,})(_[0-9]+)*")
# People pad prices and rates with zeros too, so only the commonest clash counts everywhere.
_LIKE_A_VERSION = re.compile(r"[1-9][0-9]*\.10")
_PADDED = re.compile(r"[0-9]+\.[0-9]+0")
_TIMESTAMP = re.compile(r"[0-9]{9,10}(\.[0-9]*)?|[0-9]{13}")


def read_scalar(scalar: Scalar, annotation: Any, path: KeyPath, *, is_key: bool = False) -> Any:
    """Give text from a file the type that the schema asks for, or else its YAML 1.2 type."""
    if scalar.tag is not None:
        return _tagged(scalar, path)
    text, allowed = str(scalar), options(annotation)
    choices = literals(annotation)
    kinds = {type(choice) for choice in choices}.union(o for o in allowed if isinstance(o, type))
    if text in choices:
        return text
    if text.lower() in BOOL_WORDS and bool in kinds:
        return BOOL_WORDS[text.lower()]
    if text == "None" and types.NoneType in kinds:
        return None
    if Any in allowed:
        value = by_spelling(text, path)
        if type(value) in (int, float):
            _refuse_ambiguous_number(text, value, path)
        elif type(value) is str and not is_key:
            _refuse_ambiguous_word(text, path)
        return value
    if _CONSTANTS.get(text, ...) is None:
        # A blank is what remains of a section once all of its lines are commented out.
        is_section = any(is_record(o) or is_subclass(o, dict) for o in allowed)
        return {} if is_section and not text and types.NoneType not in kinds else None
    if any(issubclass(kind, Enum) and text in _names_and_values(kind) for kind in kinds):
        return text
    wants_text = any(kind is str or issubclass(kind, TEXT_LIKE) for kind in kinds)
    if not kinds & {str, int, float}:
        _refuse_ambiguous_time(text, kinds, path)
    if wants_text and not kinds & {bool, int, float}:
        return text
    value = by_spelling(text, path)
    fits = type(value) in kinds or (type(value) is int and float in kinds)
    if str in kinds and fits and type(value) in (int, float):
        _refuse_ambiguous_number(text, value, path)
    if {str, float} <= kinds and text.lower() in NOT_FINITE_WORDS:
        _refuse_ambiguous_word(text, path)
    if type(value) is float and int in kinds and float not in kinds and math.isfinite(value):
        exact = decimal.Decimal(text)  # 1e23 is a whole number that no float holds
        if exact == exact.to_integral_value():
            return int(exact)
    return text if wants_text and not fits else value


def _names_and_values(cls: type[Enum]) -> list[str]:
    return [*cls.__members__, *(member.value for member in cls if isinstance(member.value, str))]


def by_spelling(text: str, path: KeyPath) -> Any:
    """The value of unquoted `text` in YAML 1.2."""
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    if _OTHER_BASE.fullmatch(text):
        return int(text, 0)
    if _DECIMAL.fullmatch(text):
        try:
            return int(text)
        except ValueError:
            raise BadSetting(path, "this integer has more digits than Python reads.") from None
    if not _FLOAT.fullmatch(text):
        return text
    number = float(text)
    if math.isinf(number) or (number == 0 and text.lower().partition("e")[0].strip("+-0._")):
        raise BadSetting(path, f"{text} is out of a float's range. Quote it if it is text.")
    return number


def _tagged(scalar: Scalar, path: KeyPath) -> Any:
    text = str(scalar)
    if scalar.tag == "!!str":
        return text
    if scalar.tag == "!dtype":
        return to_dtype(text, path)
    if scalar.tag == "!path":
        return Path(text)
    value = by_spelling(text, path)
    if scalar.tag == "!!float" and _DECIMAL.fullmatch(text):
        return float(text)
    if type(value) is not _TAG_TYPES[str(scalar.tag)]:
        raise BadSetting(path, f"{text!r} is not a valid {scalar.tag}.")
    return value


def convert(value: Any, annotation: Any, path: KeyPath) -> Any:
    """Make the conversions that pydantic lacks, and refuse the one that it should not make."""
    allowed = options(annotation)
    if isinstance(value, np.generic):
        value = value.item()
    if is_dtype_like(value):
        dtype = to_dtype(value, path)
        if Any in allowed or annotates_dtype(annotation):
            return dtype
        return dtype.type if type in map(class_of, allowed) else dtype.name
    if Any in allowed or isinstance(value, Enum) or value is None:
        return value
    choices = literals(annotation)
    if type(value) is bool and bool not in allowed and not any(c is value for c in choices):
        if int in allowed or float in allowed:
            raise BadSetting(path, f"expected a number, but found {str(value).lower()}.")
        return value
    if type(value) is str and value not in choices:
        return _from_name(value, allowed, choices, path)
    return value


def _from_name(name: str, allowed: tuple[Any, ...], choices: list[Any], path: KeyPath) -> Any:
    members = {choice.name: choice for choice in choices if isinstance(choice, Enum)}
    enums = [option for option in allowed if is_subclass(option, Enum)]
    for cls in enums:
        members |= cls.__members__
    by_value = {m.value: m for m in members.values() if isinstance(m.value, str)}
    if name in members or name in by_value:
        return (by_value | members)[name]
    if str in allowed:
        return name
    if Path in allowed:
        return Path(name)
    any_case = {member for key, member in members.items() if key.lower() == name.lower()}
    if len(any_case) == 1:
        return any_case.pop()
    closed = all(o in enums or literals(o) or o is types.NoneType for o in allowed)
    if closed and (valid := [*members, *(c for c in choices if not isinstance(c, Enum))]):
        raise BadSetting(path, f"{name!r} is not one of the choices. {suggest(name, valid)}")
    return name


def _refuse_ambiguous_word(text: str, path: KeyPath) -> None:
    """For text that is about to become a string. As one, `no` would count as true."""
    other = "null" if text == "None" else LOOKALIKES.get(text.lower())
    if other is not None:
        raise ambiguous(text, other, path)


def _refuse_ambiguous_number(text: str, number: int | float, path: KeyPath) -> None:
    """For text that is about to become `number`, where a string would do too."""
    names_a_version = any("version" in str(key).lower() for key in path[-2:])
    version = _PADDED if names_a_version else _LIKE_A_VERSION
    if _LIKE_A_CODE.fullmatch(text) or version.fullmatch(text):
        raise ambiguous(text, str(number), path)


def _refuse_ambiguous_time(text: str, kinds: set[type], path: KeyPath) -> None:
    """For text that pydantic is about to read as one of `kinds`, in a way that few would expect."""
    if datetime.timedelta in kinds and re.fullmatch(r"[0-9]+:[0-9]+", text):
        cause = f"{text} could be hours and minutes, or minutes and seconds. Write HH:MM:SS."
        raise BadSetting(path, cause)
    is_moment = kinds & {datetime.date, datetime.datetime, datetime.time}
    if is_moment and re.fullmatch(r"[0-9]+\.?[0-9]*", text) and not _TIMESTAMP.fullmatch(text):
        cause = f"{text} would count as seconds. Write a date as 2024-01-31, and a time as 09:30."
        raise BadSetting(path, cause)


def ambiguous(text: str, other: str, path: KeyPath) -> BadSetting:
    """The error for `text`, which could be a string or the value that is spelt `other`."""
    return BadSetting(
        path,
        f"{text} has two meanings, and no type says which. Write {other} if that is what you "
        f'mean, or "{text}" in quotes for the text.',
    )
