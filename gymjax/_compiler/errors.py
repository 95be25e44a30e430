"""How the compiler says no."""

import linecache
from typing import NamedTuple

from gymjax._core.failure import Failure

HOST_HINT = 'Rewrite that line with plain Python and NumPy, or pass backend="host".'


class Location(NamedTuple):
    """A line of Python source."""

    file: str
    line: int
    function: str

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}, in {self.function}"


def failure_at(chain: tuple[Location, ...], kind: type[BaseException], message: str) -> Failure:
    """A run-time failure at the innermost call of `chain`."""
    file, line, function = chain[-1] if chain else ("", 0, "")
    return Failure(kind, message, file, line, function)


class CompileError(Exception):
    """The env's code cannot be turned into a JAX program that gives the same results.

    `file` and `line` point at the code, `cause` says why, and `hint` is a way forward.
    """

    __module__ = "gymjax"

    def __init__(self, cause: str, hint: str = HOST_HINT, chain: tuple[Location, ...] = ()) -> None:
        super().__init__(cause, hint, chain)
        self.cause = cause
        self.hint = hint
        self._chain = chain
        # Fixing the params that lead to the line, or unrolling the loops around it, may help.
        self._params: frozenset[str] = frozenset()
        self._loops: tuple = ()
        self._exhausted = False
        # For a value that cannot be compiled: it is a clock's, or it is only withheld to learn
        # whether an output needs it.
        self._from_clock = self._hypothetical = False
        # The exception inside the compiler that this error reports, if there was one.
        self._fault: BaseException | None = None

    @property
    def file(self) -> str | None:
        return self._chain[-1].file if self._chain else None

    @property
    def line(self) -> int | None:
        return self._chain[-1].line if self._chain else None

    def __str__(self) -> str:
        lines = []
        if self._chain:
            lines += [str(self._chain[-1]), f"    {self._chain[-1].text}"]
        lines += [self.cause, self.hint]
        callers = self._chain[-2::-1]
        lines += [f"  called from {caller}" for caller in callers[:12]]
        if len(callers) > 12:
            lines.append(f"  and {len(callers) - 12} more calls")
        return "\n".join(lines)


class Restart(BaseException):
    """Something was learnt that changes how earlier code must be compiled."""


class PathEnded(BaseException):
    """Execution does not continue from here: it returned, jumped or raised."""
