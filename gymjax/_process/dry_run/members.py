"""Which threads are in a dry run."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

# The `Scratch` of each.
members: dict[threading.Thread, Any] = {}


class _Exemption(threading.local):
    holds = False


_exemption = _Exemption()


def current() -> Any:
    """The scratch folder to which this thread's writes go, or None."""
    if not members or _exemption.holds:
        return None
    thread = threading.get_ident()
    return next((scratch for each, scratch in list(members.items()) if _is(each, thread)), None)


@contextlib.contextmanager
def for_real(holds: bool = True) -> Iterator[None]:
    """Within this, the thread sees the real files. With False, it is back in the dry run."""
    outer, _exemption.holds = _exemption.holds, holds
    try:
        yield
    finally:
        _exemption.holds = outer


def _is(thread: threading.Thread, ident: int) -> bool:
    # The number of a thread that has ended is given out again.
    return thread.ident == ident and thread in threading.enumerate()
