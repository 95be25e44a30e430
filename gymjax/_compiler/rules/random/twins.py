"""Generators that were given one seed before the env was wrapped, and so repeat each other."""

import random
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from gymjax._compiler.errors import CompileError, Location
from gymjax._compiler.rules.random.generators import stand_in


class SeedsInUse:
    """The generators that one compilation has come across, by what identifies their numbers."""

    def __init__(self) -> None:
        self._sources: dict[Hashable, Any] = {}

    def stand_in(self, obj: Any, locate: Callable[[], tuple[Location, ...]]) -> Any:
        """The model for a generator, which must be no twin of an earlier one; otherwise None."""
        model = stand_in(obj)
        if model is None or model is obj or isinstance(obj, random.SystemRandom):
            return model
        # Generators over one bit generator take turns at it, and so do not repeat each other.
        source = getattr(obj, "bit_generator", None) or getattr(obj, "_bit_generator", obj)
        if any(self._sources.setdefault(sign, source) is not source for sign in _signs(source)):
            raise CompileError(
                "This generator has the same seed as another one that the env uses. They repeat "
                "each other's numbers, whereas all the draws of a compiled env are independent.",
                'Give them different seeds, or pass backend="host".',
                locate(),
            )
        return model


def _signs(source: Any) -> list[Hashable]:
    """Its state, and its seed where that is kept, since one twin may be some draws ahead."""
    if isinstance(source, random.Random):
        return [source.getstate()[1][:-1]]
    name, state = type(source).__name__, source.state["state"]
    if isinstance(source, np.random.MT19937):
        signs: list[Hashable] = [tuple(state["key"].tolist())]
    else:
        signs = [(name, *(str(np.asarray(part).tolist()) for part in state.values()))]
    if isinstance(seed := source.seed_seq, np.random.SeedSequence):
        signs.append((name, tuple(seed.pool.tolist())))
    return signs
