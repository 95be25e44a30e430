"""Free runs as tables of numbers."""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

# The columns are shared out among the fields. One that has more elements is sampled.
_COLUMNS, _LEAST = 32, 2
NO_CALL = -1


class Plan(NamedTuple):
    """What both sides do: `choices[lane, step]` is a position in `actions`.

    Every lane is reset after the step `cut`, as by a time limit, if there is such a step.
    """

    actions: list[Any]
    choices: np.ndarray
    cut: int | None


class Runs(NamedTuple):
    """`values[lane, call, column]` is NaN for what the call did not give.

    Call 0 is the first reset. Each step follows, and then a place for a reset. `ages` counts the
    steps of the episode, and is `NO_CALL` in a place that was not used.
    """

    values: np.ndarray
    ages: np.ndarray

    @staticmethod
    def blank(lanes: int, steps: int, columns: int) -> "Runs":
        shape = lanes, 2 * steps + 1
        return Runs(np.full((*shape, columns), np.nan), np.full(shape, NO_CALL))

    def part(self, lanes: Any, steps: int | None = None) -> "Runs":
        """Some lanes, up to a step."""
        calls = slice(None if steps is None else 2 * steps + 1)
        return Runs(self.values[lanes, calls], self.ages[lanes, calls])


class Columns:
    """The numbers of a call that are compared. The first says whether it raised an exception."""

    def __init__(
        self, shapes: Mapping[str, tuple[int, ...]], generator: np.random.Generator
    ) -> None:
        self.names = ["the number of exceptions"]
        self._fields: list[tuple[str, int, np.ndarray | None, slice]] = []
        sizes = {name: math.prod(shape) for name, shape in shapes.items() if all(shape)}
        if len(sizes) > _COLUMNS:
            names = list(sizes)
            others = generator.permutation(names[_COLUMNS // 2 :])[: _COLUMNS // 2].tolist()
            sizes = {name: sizes[name] for name in names[: _COLUMNS // 2] + others}
        room = max(
            room
            for room in range(_LEAST, _COLUMNS + 1)
            if room == _LEAST or sum(min(size, room) for size in sizes.values()) <= _COLUMNS
        )
        for name, size in sizes.items():
            start, picked = len(self.names), None
            if size > room:
                picked = _picked(size, room - 1, generator)
            for position in range(size) if picked is None else picked:
                index = [int(i) for i in np.unravel_index(position, shapes[name])]
                self.names.append(f"{name}{index or ''}")
            self.names += [f"a weighted mean of abs({name})"] * (picked is not None)
            self._fields.append((name, size, picked, slice(start, len(self.names))))
        self.numbers = sum(map(math.prod, shapes.values()))
        self.sampled = self.numbers >= len(self.names)

    def write(self, rows: np.ndarray, fields: Mapping[str, Any]) -> None:
        """Fill the row of one call, or those of a batch."""
        rows[..., 0] = 0
        for name, size, picked, place in self._fields:
            try:
                flat = np.asarray(fields[name], float).reshape(*rows.shape[:-1], size)
            except (KeyError, TypeError, ValueError):  # It is absent, or of another shape.
                continue
            if picked is None:
                rows[..., place] = flat
            else:
                rows[..., place.start : place.stop - 1] = flat[..., picked]
                rows[..., place.stop - 1] = np.abs(flat) @ _weights(size)


def _picked(size: int, count: int, generator: np.random.Generator) -> np.ndarray:
    """Some at each end, where an env tends to put its single numbers, and some at random."""
    ends = count // 4
    middle = ends + generator.choice(size - 2 * ends, count - 2 * ends, replace=False)
    return np.array([*range(ends), *sorted(middle), *range(size - ends, size)])


@functools.lru_cache(maxsize=_COLUMNS)
def _weights(size: int) -> np.ndarray:
    """They rise, so that the mean also follows a mark that moves about in a grid."""
    return np.arange(1, size + 1) / (size * (size + 1) / 2)
