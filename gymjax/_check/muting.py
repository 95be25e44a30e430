"""Running the original quietly, but with the warnings that the user has made errors."""

import contextlib
import re
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from gymjax._process.per_thread import overlaid
from gymjax._process.quiet import filtered, silenced

# Compiled code leaves out Gymnasium's own warnings, whatever the filters.
_GYMNASIUM_ADVICE = ("ignore", None, Warning, re.compile(r"gym(nasium)?\."), 0)


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """Drop this thread's prints, warnings and sleep, and undo its `np.seterr`. Errors raise."""
    entries = [_GYMNASIUM_ADVICE, *warnings.filters]
    with silenced(), np.errstate(), contextlib.ExitStack() as stack:
        stack.enter_context(overlaid(time, {"sleep": lambda seconds: None}))
        if any(action == "error" for action, *_ in entries):
            for action, text, *rest in reversed(entries):
                pattern: Any = (
                    re.compile(re.escape(text or "")) if isinstance(text, str | None) else text
                )
                action = "error" if action == "error" else "ignore"
                stack.enter_context(filtered(action, pattern.match, *rest))
        yield
