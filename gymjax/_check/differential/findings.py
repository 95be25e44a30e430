"""What comparing one call can find."""

import enum
from typing import NamedTuple

from gymjax._check.differential.recorded import Call, Recorded
from gymjax._check.differential.rounding import beyond_lost_digits, is_tie
from gymjax._check.fields import Difference, Fields
from gymjax._core.failure import Failure

_LISTED = 4


class Kind(enum.Enum):
    """What a finding means."""

    DIFFERENCE = enum.auto()
    TIE = enum.auto()  # Rounding decides it.
    LOST_DIGITS = enum.auto()  # Floats differ by rounding errors that the code magnifies.
    LIMIT = enum.auto()  # The compiled env fails, with a clear error, where the original goes on.
    UNREAD = enum.auto()  # An attribute of the original does not fit the state.
    UNRECORDED = enum.auto()
    SAME_EXCEPTION = enum.auto()
    OUTSIDE = enum.auto()  # The observation is not in its space.


class Finding(NamedTuple):
    """`moment` begins a sentence. `error` and `extent` are the greatest of its differences."""

    kind: Kind
    moment: str
    text: str
    error: float = 0.0
    extent: float = 0.0


def judge(
    recorded: Recorded,
    call: Call,
    own: Fields,
    other: Fields,
    unlike: list[Difference],
    moment: str,
) -> Finding:
    """What it means that the `own` fields of a recorded call are `unlike` some `other` ones."""
    kind = Kind.LOST_DIGITS
    if left := beyond_lost_digits(recorded, call, own, other, unlike):
        kind = Kind.TIE if is_tie(recorded, call, own, other, left) else Kind.DIFFERENCE
        unlike = left
    lines = [each.text for each in unlike[:_LISTED]]
    lines += [f"{len(unlike) - _LISTED} more fields differ."] * (len(unlike) > _LISTED)
    error, extent = max(each.error for each in unlike), max(each.extent for each in unlike)
    return Finding(kind, moment, "\n".join(lines), error, extent)


def describe_failure(failure: Failure) -> str:
    return f"{failure.kind.__name__}: {failure.exception()}"
