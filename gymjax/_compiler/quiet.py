"""Ignoring the warnings of one thread."""

import contextlib
import threading
import warnings
from collections.abc import Iterator
from typing import Any


class _ThisThread:
    """Takes the place of a filter's pattern, and matches every message of its own thread."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def match(self, message: str) -> bool:
        return threading.get_ident() == self._thread


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Unlike `warnings.catch_warnings`, this leaves other threads and their filters alone."""
    filters: Any = warnings.filters
    entry = ("ignore", _ThisThread(), Warning, None, 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        # Another thread may have reset the filters, or swapped in a copy of them.
        current: Any = warnings.filters
        for each in (filters, current):
            with contextlib.suppress(ValueError):
                each.remove(entry)
