"""Errors for a bad count or a misspelt name."""

import difflib
import numbers
from collections.abc import Iterable
from typing import Any


def require_count(name: str, value: Any, least: int) -> int:
    """`value` as an int, or an error that names the argument."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"Expected {name} to be a Python int (static under jit), got {value!r}.")
    if int(value) < least:
        raise ValueError(f"Expected {name} to be at least {least}, got {value}.")
    return int(value)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A question that names the nearest of `known`; empty if none is near."""
    by_lowercase = {each.lower(): each for each in known}
    nearest = difflib.get_close_matches(name.lower(), by_lowercase, n=1)
    return f"Did you mean {by_lowercase[nearest[0]]!r}?" if nearest else ""


def sentences(*parts: str) -> str:
    """One message from those of `parts` that are not empty."""
    return " ".join(filter(None, parts))
