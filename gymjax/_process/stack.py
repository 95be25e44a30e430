"""More room on Python's stack, for the little work that needs it."""

import sys
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
# Recursion through C crashes Python 3.11 at about twice this depth.
MAX_FRAMES = 8_000
_LOCK = threading.RLock()


def with_deep_stack(work: Callable[[], T]) -> T:
    """`work()`, and if the stack overflows, `work()` again under a higher recursion limit.

    The limit is the whole process's, so it is left alone for as long as possible.
    """
    try:
        return work()
    except RecursionError:
        pass
    with _LOCK:
        limit = sys.getrecursionlimit()
        raised = max(limit, MAX_FRAMES)
        sys.setrecursionlimit(raised)
        try:
            return work()
        finally:
            # Another thread may have set a limit of its own.
            if sys.getrecursionlimit() == raised:
                sys.setrecursionlimit(limit)
