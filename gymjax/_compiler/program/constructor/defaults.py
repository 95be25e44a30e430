"""Whether it is safe to take a constructor's argument that left no record for its default.

The defaults are known to reproduce the env. That settles an argument if some attribute shows its
value. An argument that it does not settle must have no bearing on what is being changed.
"""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Any

import gymnasium as gym

from gymjax._compiler.program.assumptions.constants import content
from gymjax._compiler.program.assumptions.differences import Path, differences, value_at
from gymjax._compiler.program.constructor.rerun import Constructor

_NUDGE = 1e-9


class Evidence:
    """`baseline` is what the defaults give, and `state` names what has changed since."""

    def __init__(self, constructor: Constructor, baseline: gym.Env, state: Collection[str]) -> None:
        self._constructor, self._baseline, self._state = constructor, baseline, state

    def doubtful(self, arguments: Mapping[str, Any], built: gym.Env) -> list[str]:
        """The unrecorded arguments on whose values it may depend what `arguments` change."""
        unsettled = [name for name in self._unsettled if name not in arguments]
        return [name for name in unsettled if self._bears_on(name, arguments, built)]

    @cached_property
    def _unsettled(self) -> list[str]:
        shown = {
            name: [self._shown_by(other) for _, other in self._variations(name)]
            for name in self._constructor.unknown
        }
        unsettled = list(shown)
        while settled := [name for name in unsettled if self._is_shown(name, shown, unsettled)]:
            unsettled = [name for name in unsettled if name not in settled]
        return unsettled

    def _shown_by(self, other: gym.Env) -> set[Path]:
        return {p for p in differences(self._baseline, other) if p[0] not in self._state}

    def _is_shown(self, name: str, shown: dict[str, list[set[Path]]], unsettled: list[str]) -> bool:
        """Whether each other value changes an attribute that no other unsettled argument does."""
        others = {
            p for other in unsettled if other != name for paths in shown[other] for p in paths
        }
        return bool(shown[name]) and all(paths - others for paths in shown[name])

    def _bears_on(self, name: str, arguments: Mapping[str, Any], built: gym.Env) -> bool:
        reach = self._constructor.derivations.reached_by
        changes = _changes(self._baseline, built)
        touched = {path[0] for path in changes}.union(*map(reach, arguments))
        if reach(name) & touched:
            return True
        # The source does not show all that a constructor does.
        for value, before in self._variations(name):
            try:
                after = self._constructor.run({**arguments, name: value})
            except Exception:  # The constructor does not take these two together.
                return True
            if _changes(before, after) != changes:
                return True
        return False

    def _variations(self, name: str) -> Iterator[tuple[Any, gym.Env]]:
        """Other values that the argument may have had, each with the env that it gives."""
        for value in _neighbours(self._constructor.defaults[name]):
            with contextlib.suppress(Exception):  # The env was not made with what is refused.
                yield value, self._constructor.run({name: value})


def _changes(before: gym.Env, after: gym.Env) -> dict[Path, Any]:
    return {path: content(value_at(after, path)) for path in differences(before, after)}


def _neighbours(default: Any) -> list[Any]:
    """The values most likely to give the same attributes: the nearest, and the opposite."""
    if isinstance(default, bool):
        return [not default]
    if not isinstance(default, int | float):
        return []
    step = 1 if isinstance(default, int) else _NUDGE * (abs(default) or 1.0)
    return [default - step, default + step, *([-default] if default else [])]
