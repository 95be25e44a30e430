"""Checking arguments that give a size."""

import numbers
from typing import Any


def require_count(name: str, value: Any, least: int) -> int:
    """`value` as an int, or an error that names the argument."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"Expected {name} to be a Python int (static under jit), got {value!r}.")
    if int(value) < least:
        raise ValueError(f"Expected {name} to be at least {least}, got {value}.")
    return int(value)
