"""Wrappers that serve every backend. They take Gymnasium's names and arguments."""

from gymjax.wrappers._actions import ClipAction, RescaleAction
from gymjax.wrappers._autoreset import AutoReset
from gymjax.wrappers._base import Wrapper
from gymjax.wrappers._episodes import RecordEpisodeStatistics, TimeLimit
from gymjax.wrappers._normalize import NormalizeObservation, NormalizeReward
from gymjax.wrappers._observations import FlattenObservation, FrameStackObservation

__all__ = [
    "AutoReset",
    "ClipAction",
    "FlattenObservation",
    "FrameStackObservation",
    "NormalizeObservation",
    "NormalizeReward",
    "RecordEpisodeStatistics",
    "RescaleAction",
    "TimeLimit",
    "Wrapper",
]
