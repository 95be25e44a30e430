"""An `itertools.count` of integers as an object with two attributes, so that it can be state."""

import itertools
import re

FIELDS = ("_next", "_step")


def fields_of(counter: itertools.count) -> dict[str, int] | None:
    """The attributes of a real counter; None unless it counts in Python integers."""
    # Its text is all that it shows without being advanced.
    found = re.fullmatch(r"count\((-?\d+)(?:, (-?\d+))?\)", repr(counter))
    return dict(zip(FIELDS, map(int, found.groups("1")), strict=True)) if found else None
