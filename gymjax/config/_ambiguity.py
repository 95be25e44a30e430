"""Unquoted text that people write with more than one meaning."""

import datetime
import re

from gymjax.config._errors import BadSetting, KeyPath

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


def refuse_ambiguous_word(text: str, path: KeyPath) -> None:
    """For text that is about to become a string. As one, `no` would count as true."""
    other = "null" if text == "None" else LOOKALIKES.get(text.lower())
    if other is not None:
        raise ambiguous(text, other, path)


def refuse_ambiguous_number(text: str, number: int | float, path: KeyPath) -> None:
    """For text that is about to become `number`, where a string would do too."""
    names_a_version = any("version" in str(key).lower() for key in path[-2:])
    version = _PADDED if names_a_version else _LIKE_A_VERSION
    if _LIKE_A_CODE.fullmatch(text) or version.fullmatch(text):
        raise ambiguous(text, str(number), path)


def refuse_ambiguous_time(text: str, kinds: set[type], path: KeyPath) -> None:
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
