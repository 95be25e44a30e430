"""Telling whether rounding explains a difference: it does if other rounding errors would make it.

`own` are the fields that the recorded program gave for a call, and `other` those that are unlike.
"""

import numpy as np

from gymjax._check.differential.recorded import Call, Outcome, Recorded
from gymjax._check.fields import GROSS_ERROR, Difference, Fields, unlike_elements

DRAWS, FAILURE = "the draws", "the failure"
# In units of the last place: what an operand may be off by, and two distances to take a slope over.
_ERROR, _NEAR, _FAR = 16, 32, 1024
_SLOPE_TRIALS = 8
_TIE_TRIALS = (1, 2, 4, 8) * 6


def beyond_lost_digits(
    recorded: Recorded, call: Call, own: Fields, other: Fields, unlike: list[Difference]
) -> list[Difference]:
    """Those of `unlike` that are more than rounding errors, as much as the code magnifies those.

    Both ends of a slope lie on one side of a tie, so a jump at a threshold is never excused.
    """
    left = {
        name: unlike_elements(own[name], other[name], recorded.tolerance)
        for name in (each.field for each in unlike if each.error <= GROSS_ERROR)
    }
    for trial in range(_SLOPE_TRIALS):
        if not any(mask.any() for mask in left.values()):
            break
        near, far = (recorded.fields(recorded.jittered(call, trial, n)) for n in (_NEAR, _FAR))
        for name in left.keys() & near.keys() & far.keys():
            reach = _gap(near[name], far[name]) * _ERROR / (_FAR - _NEAR)
            left[name] = left[name] & ~(_gap(own[name], other[name]) <= reach)
    return [each for each in unlike if each.field not in left or left[each.field].any()]


def is_tie(
    recorded: Recorded, call: Call, own: Fields, other: Fields, unlike: list[Difference]
) -> bool:
    """Whether all that is `unlike` hangs on the last digits, as at a threshold."""
    course = _course(recorded(call))
    left: dict[str, np.ndarray | np.bool_] = {each.field: np.True_ for each in unlike}
    for trial, units in enumerate(_TIE_TRIALS):
        moved = recorded.jittered(call, trial, units)
        if _course(moved) != course:
            left |= dict.fromkeys((DRAWS, FAILURE), np.False_)
        if not moved.failure:
            after = recorded.fields(moved)
            for name in left.keys() - {DRAWS, FAILURE}:
                values = (fields.get(name) for fields in (own, after, other))
                left[name] = left[name] & _out_of_reach(*values, tolerance=recorded.tolerance)
        if not any(mask.any() for mask in left.values()):
            return True
    return False


def _course(outcome: Outcome) -> tuple:
    """What decides whether a replay of the call can succeed."""
    draws = [
        (
            draw.where,
            draw.result.shape,
            [p.tolist() for p in draw.parameters if p.dtype.kind != "f"],
        )
        for draw in outcome.draws or ()
    ]
    return outcome.failure, draws


def _out_of_reach(
    before: np.ndarray | None, after: np.ndarray | None, goal: np.ndarray | None, tolerance: float
) -> np.ndarray:
    """The elements whose change from `before` to `after` is not enough to arrive at `goal`."""
    if before is None or after is None or goal is None:
        return np.asarray((after is None) != (goal is None) or (before is None) == (goal is None))
    if before.shape != goal.shape or goal.dtype.kind not in "biuf":
        return np.asarray(True)
    is_off = unlike_elements(before, goal, tolerance) & unlike_elements(after, goal, tolerance)
    if before.dtype.kind != "f":
        return is_off
    return is_off & ~(_gap(before, goal) <= 2 * _gap(before, after))


def _gap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """NaN where either is not finite."""
    with np.errstate(all="ignore"):
        gap = np.abs(np.subtract(first, second, dtype=float))
    return np.where(gap < np.inf, gap, np.nan)
