"""Why a lane failed, in a form that outlives the exception and can leave a worker process."""

import os
import traceback
import zlib
from typing import NamedTuple

from gymjax._core.failure import Failure

# A traceback shows the user's frames, and not those of this package.
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Fault(NamedTuple):
    """An exception's type, message and printed traceback."""

    kind: type[BaseException]
    message: str
    traceback: str = ""

    @staticmethod
    def of(error: BaseException) -> "Fault":
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_OURS)]
        return Fault(type(error), str(error), "".join(report.format()).rstrip())

    @property
    def code(self) -> int:
        """The positive int32 that the failed lane holds."""
        text = f"{self.kind.__name__} {self.message} {self.traceback}"
        return zlib.crc32(text.encode(errors="replace")) >> 1 | 1

    def exception(self, lane: tuple[int, ...] = ()) -> BaseException:
        error = Failure(self.kind, self.message).exception(lane)
        if self.traceback:
            error.add_note(f"\nIn the env:\n{self.traceback}")
        return error


STALE = Fault(
    RuntimeError,
    "This state was already stepped or reset. A host env's state is a handle to one live Python "
    "env, so it cannot be rewound: go on from the newest state. Note that under vmap, cond runs "
    "both its branches, and while_loop goes on stepping the lanes that have left it.",
)
RECYCLED = Fault(
    RuntimeError,
    "The Python env behind this state no longer exists. It was recycled for a newer reset, the "
    "env was closed, or the state is from another env or process. To keep more envs alive at "
    "once, pass a larger max_instances to gymjax.wrap.",
)
LOST = Fault(
    RuntimeError,
    "The Python env behind this state was lost when its worker process died or was interrupted. "
    "Reset without the old state to get a new one.",
)
UNSEEDED = Fault(
    RuntimeError,
    "A library that this env calls drew from `random` in a way that gymjax noticed too late, so "
    "the key did not decide the draw. From now on it does: run again.",
)
FORGOTTEN = Fault(
    RuntimeError,
    "This lane failed, but the reason is no longer known: the state is from another env or "
    "process, or very many other failures have come since.",
)
