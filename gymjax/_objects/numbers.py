"""Whether a value of an env's is an array in all but its type."""

from typing import Any

import numpy as np


def as_numbers(value: Any) -> np.ndarray | None:
    """`value` as an array of booleans or real numbers, if it is one."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):  # It is ragged.
        return None
    return array if array.dtype.kind in "biuf" else None
