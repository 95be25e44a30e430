"""Compiling again, with what the last attempt taught, until it works or nothing is left to try."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

import gymjax._compiler.rules.everything  # noqa: F401
from gymjax._compiler.errors import CompileError, Restart
from gymjax._compiler.heap.memory import Knowledge
from gymjax._compiler.interpreter.calls import Interpreter

T = TypeVar("T")
_MAX_ATTEMPTS = 60
# One interpreted call takes dozens of our own.
_STACK_DEPTH = 20_000
# Compiling is pure Python, so threads gain nothing by doing it side by side.
_LOCK = threading.RLock()


@contextlib.contextmanager
def exclusively() -> Iterator[None]:
    """One thread at a time, with a deep stack."""
    with _LOCK:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, _STACK_DEPTH))
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


def with_retries(
    attempt: Callable[[], T], knowledge: Knowledge, integer_params: Callable[[], set[str]] = set
) -> T:
    """`integer_params` names those of the last attempt, any of which may have decided a shape."""
    first: CompileError | None = None
    for _ in range(_MAX_ATTEMPTS):
        try:
            with exclusively():
                return attempt()
        except Restart:
            continue
        except CompileError as error:
            remedies = [
                (knowledge.pinned, error._params),
                (knowledge.unrolled, error._loops),
                (knowledge.pinned, integer_params()),
            ]
            # Unrolling may only trade the real cause for a complaint about size.
            first = error if first is None or not error._exhausted else first
            untried = [(known, new) for known, new in remedies if not known.issuperset(new)]
            if error._exhausted or not untried:
                break
            known, new = untried[0]
            known.update(new)
    raise (
        first or CompileError("The structure of this env's state could not be found.")
    ).with_traceback(None) from None


@contextlib.contextmanager
def reporting(interpreter: Interpreter) -> Iterator[None]:
    """Report any fault of the compiler itself at the user's line."""
    interpreter.world.graph.locate = interpreter.locations
    try:
        yield
    except CompileError:
        raise
    except Exception as fault:
        chain = getattr(fault, "_gymjax_chain", None) or interpreter.locations()
        if isinstance(fault, RecursionError | MemoryError):
            raise CompileError(
                "This code or its data is too large or too deeply nested to compile.", chain=chain
            ) from None
        cause = f"This use of Python or NumPy is not compiled ({type(fault).__name__}: {fault})."
        error = CompileError(cause, chain=chain)
        error._fault = fault
        raise error from None
