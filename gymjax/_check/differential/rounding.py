"""Telling whether rounding explains a difference: it does if a last-digit change would."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from numpy.random import default_rng  # The original's stand-ins must not replace this one.

from gymjax._check.differential.recorded import Call, Outcome, Recorded
from gymjax._check.fields import Difference, Fields, difference

DRAWS, FAILURE = "the draws", "the failure"
# How far each trial moves the inputs, in units of the last place.
_NUDGES = (1, 2, 4, 8) * 6


def is_tie(recorded: Recorded, call: Call, expected: Fields, unlike: list[Difference]) -> bool:
    """Whether every field that is `unlike` its `expected` value hangs on the inputs' last digits.

    That is so at a threshold, and wherever the code magnifies rounding errors.
    """
    own, unexplained = recorded(call), {each.field for each in unlike}
    before = recorded.fields(own)
    for moved in map(recorded, _nudged_calls(call, recorded.resolution)):
        after = recorded.fields(moved)
        if course(moved) != course(own):
            unexplained -= {DRAWS, FAILURE}
        unexplained = {
            name
            for name in unexplained
            if not _reaches(before.get(name), after.get(name), expected.get(name), recorded)
        }
        if not unexplained:
            return True
    return False


def course(outcome: Outcome) -> tuple:
    """What decides whether a replay of the call can succeed."""
    draws = [
        (draw.where, draw.result.shape, [p.tolist() for p in draw.parameters if p.dtype != float])
        for draw in outcome.draws or ()
    ]
    return outcome.failure, draws


def _reaches(before: Any, after: Any, expected: Any, recorded: Recorded) -> bool:
    """Whether the change from `before` to `after` is enough to arrive at `expected`."""
    if before is None or after is None or expected is None:
        return (after is None) == (expected is None) != (before is None)
    if not difference("", after, expected, recorded.tolerance, ""):
        return True
    if before.dtype.kind != "f" or expected.dtype.kind not in "biuf":
        return False
    with np.errstate(invalid="ignore"):
        return before.shape == expected.shape and bool(
            np.abs(before - expected).max() <= 2 * np.abs(before - after).max()
        )


def nudged(value: np.ndarray, size: float, generator: np.random.Generator) -> np.ndarray:
    """`value` with its floats moved up or down by the share `size`."""
    if value.dtype.kind != "f":
        return value
    # A number of few digits, such as 3 or 0.25, was never rounded. Moving it would excuse
    # `<` in place of `<=`.
    with np.errstate(invalid="ignore", over="ignore"):
        is_round = np.frexp(value)[0] * 2**12 % 1 == 0
        factor = 1 + size * generator.choice([-1, 1], value.shape)
        return np.where(is_round, value, value * factor).astype(value.dtype)


def _nudged_calls(call: Call, resolution: float) -> Iterator[Call]:
    generator = default_rng(0)
    for units in _NUDGES:
        values, action = jax.tree.map(
            lambda value, size=units * resolution: nudged(value, size, generator),
            (call.values, call.action),
        )
        yield call._replace(values=values, action=action)
