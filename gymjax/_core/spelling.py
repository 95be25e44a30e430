"""Advice for a name that may be misspelt."""

import difflib
from collections.abc import Iterable


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A question that names the nearest of `known`; empty if none is near."""
    by_lowercase = {each.lower(): each for each in known}
    nearest = difflib.get_close_matches(name.lower(), by_lowercase, n=1)
    return f"Did you mean {by_lowercase[nearest[0]]!r}?" if nearest else ""


def sentences(*parts: str) -> str:
    """One message from those of `parts` that are not empty."""
    return " ".join(filter(None, parts))
