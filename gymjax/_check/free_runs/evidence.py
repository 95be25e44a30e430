"""A test of many statistics at once, with a chance of a false alarm that is bounded.

Lanes come in pairs: one of the original and one of the compiled env, with the same actions. If the
two envs are alike, then the difference `d` of any statistic within a pair is as likely as `-d`. So
`1 + tanh(k * d)` has a mean of 1, for any `k`, and so has its product over the independent pairs.
By Markov's inequality that product exceeds `1 / p` with a chance of at most `p`. This needs no
large sample and no assumption about the distribution, and it still holds if `d` is made smaller
to allow for rounding. Bonferroni's correction then covers all the statistics together.
"""

import collections
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# The values of `k`. The mean of their products has a mean of 1 too.
_STAKES = 2.0 ** np.arange(-3, 10, 0.5)


class Counts(NamedTuple):
    """How often each event occurred in each lane, in the `total` calls that were looked at.

    Where rounding could decide an event, it counts towards `most` and not towards `least`.
    """

    least: np.ndarray
    most: np.ndarray
    total: np.ndarray


class _Suspect(NamedTuple):
    gap: float
    log_evidence: float
    text: str


class Evidence:
    """Keeps, by topic, the statistics that speak most against the envs being alike."""

    def __init__(self) -> None:
        self.count = 0
        self._suspects: dict[str, list[_Suspect]] = collections.defaultdict(list)

    def weigh(self, topic: str, ours: Counts, theirs: Counts, name: Callable[[int], str]) -> None:
        """Compare the share of calls in which each event occurs. `name` describes an event."""
        self.count += ours.least.shape[1]
        pairs = (ours.total > 0) & (theirs.total > 0)
        if not (pairs.any() and ours.least.size):
            return
        least, most, share = (
            counts[pairs] / side.total[pairs, None].astype(np.float32)
            for counts, side in ((ours.least, ours), (ours.most, ours), (theirs.least, theirs))
        )
        for excess, own in ((least - share, least), (share - most, most)):
            spread = np.sqrt(np.einsum("ij,ij->j", excess, excess))
            event = int(np.argmax(excess.sum(0) / np.where(spread > 0, spread, 1)))
            shares = (_percent(each[:, event].mean()) for each in (own, share))
            text = "{} in {} of cases, but in the original in {}.".format(name(event), *shares)
            suspect = _Suspect(excess[:, event].mean(), _log_evidence(excess[:, event]), text)
            self._suspects[topic].append(suspect)

    def differences(self, false_alarms: float) -> list[str]:
        """The largest of each topic. Envs that are alike have one with at most this chance."""
        needed = np.log(2 * max(self.count, 1) / false_alarms)
        proven = (
            [each for each in suspects if each.log_evidence >= needed]
            for suspects in self._suspects.values()
        )
        return [max(found, key=lambda each: each.gap).text for found in proven if found]


def _log_evidence(excess: np.ndarray) -> float:
    bets = _STAKES[:, None] * excess
    products = (np.log(2) - np.logaddexp(0, -2 * bets)).sum(1)  # Of 1 + tanh(bet), as logarithms.
    return float(np.logaddexp.reduce(products) - np.log(len(_STAKES)))


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
