"""Which calls of a free run each statistic looks at, and which other calls it relates them to."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gymjax._check.free_runs.tables import NO_CALL


class Scope(NamedTuple):
    """`holds(ages, steps)` picks calls by the steps so far in their episode and in their lane."""

    name: str
    holds: Callable[[np.ndarray, np.ndarray], np.ndarray]

    def calls(self, ages: np.ndarray) -> np.ndarray:
        steps = (np.arange(ages.shape[1]) + 1) // 2
        return (ages != NO_CALL) & self.holds(ages, steps)


class Partner(NamedTuple):
    """The call that lies `back` calls before, counting those of `among`, or that beside it."""

    name: str
    back: int = 0
    among: Scope | None = None
    is_beside: bool = False

    def positions(self, ages: np.ndarray) -> np.ndarray:
        """For each call, where its partner is in its own lane or the next; or else `NO_CALL`."""
        own = np.broadcast_to(np.arange(ages.shape[1]), ages.shape)
        if self.is_beside:
            # Only every other lane has a partner, so that lanes stay independent.
            has_one = np.zeros(ages.shape, bool)
            has_one[:-1:2] = ages[1::2] != NO_CALL
            return np.where(has_one, own, NO_CALL)
        counted = ages != NO_CALL if self.among is None else self.among.calls(ages)
        latest = np.maximum.accumulate(np.where(counted, own, NO_CALL), axis=1)
        # Two places at the front stand for "before the first call" and "before no call".
        before = np.pad(latest, ((0, 0), (2, 0)), constant_values=NO_CALL)
        for _ in range(self.back):
            own = np.take_along_axis(before, own + 1, axis=1)
        return own


FIRST_RESET = Scope("At the first reset", lambda ages, steps: (ages == 0) & (steps == 0))
LATER_RESETS = Scope("At a later reset", lambda ages, steps: (ages == 0) & (steps > 0))
FIRST_STEP = Scope("At step 1", lambda ages, steps: (ages == 1) & (steps == 1))
OPENINGS = Scope("At the first step of an episode", lambda ages, steps: ages == 1)
SECOND_STEPS = Scope("At the second step of an episode", lambda ages, steps: ages == 2)
STEPS = Scope("At a step", lambda ages, steps: ages > 0)
RESETS = Scope("At a reset", lambda ages, steps: ages == 0)
# A reset has the place after its step.
ENDINGS = Scope(
    "At the last step of an episode", lambda ages, steps: (ages > 0) & (np.roll(ages, -1, 1) == 0)
)

SAME = Partner("")
PREVIOUS = Partner(" at the call before", 1)
BESIDE = Partner(" in the next lane", is_beside=True)
_ITS_RESET = Partner(" at the reset before", 1, RESETS)

RELATIONS = [
    (FIRST_RESET, SAME),
    (FIRST_RESET, BESIDE),
    (FIRST_STEP, _ITS_RESET),
    (OPENINGS, _ITS_RESET),
    (OPENINGS, Partner(" at that of the episode before", 1, OPENINGS)),
    (SECOND_STEPS, _ITS_RESET),
    (LATER_RESETS, SAME),
    (LATER_RESETS, Partner(" at the step before", 1)),
    (LATER_RESETS, _ITS_RESET),
    (LATER_RESETS, BESIDE),
    (STEPS, SAME),
    (STEPS, PREVIOUS),
    (STEPS, Partner(" two calls before", 2)),
    (STEPS, BESIDE),
]


def scopes(num_steps: int) -> Iterator[Scope]:
    """Those in which each number is looked at by itself."""
    yield from (FIRST_RESET, FIRST_STEP, OPENINGS, ENDINGS, LATER_RESETS, STEPS)
    first = 2
    while first <= num_steps:
        last = min(2 * first - 1, num_steps)
        yield Scope(
            f"At steps {first} to {last}" if last > first else f"At step {first}",
            lambda ages, steps, a=first, b=last: (ages > 0) & (a <= steps) & (steps <= b),
        )
        first = last + 1
