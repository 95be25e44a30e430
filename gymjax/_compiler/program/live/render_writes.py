"""What becomes of the changes that `render` makes to an env's state."""

import collections
import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.codegen.precision import constant
from gymjax._compiler.driver.state_inference import RESET, START, STEP
from gymjax._compiler.ir import Node, ops
from gymjax._compiler.program.assumptions.constants import content
from gymjax._compiler.program.compilation import Compilation
from gymjax._compiler.values.abstract import MISSING, Cell
from gymjax._objects.envs import has_steps
from gymjax._objects.origin import OPAQUE, origin_of
from gymjax._objects.variables import attributes_of

Numbers = dict[tuple, Hashable]
_ARRAY = "array"


class Episodes:
    """What a program's `reset` and `step` do to each cell."""

    def __init__(self, program: Compilation) -> None:
        self._program = program
        self._step = program.graphs[STEP]

    def is_start(self, leaves: Sequence[np.ndarray]) -> bool | None:
        """Whether a state comes straight from a reset; None if that cannot be told."""
        fixed = self._fixed_by_reset
        if not all(np.array_equal(leaves[i], value) for i, value in fixed.items()):
            return False
        return any(_counts_up(self._step.before[i], self._step.after[i]) for i in fixed) or None

    def lasts(self, cell: Cell) -> bool:
        """Whether every step leaves `cell` as it is."""
        after, before = self._step.after, self._step.before
        is_kept = all(after[i] is before[i] for i in self._positions(cell))
        return is_kept and cell not in self._program.stepped

    def accumulates(self, cell: Cell) -> bool:
        """Whether what `cell` holds after a step can depend on what it held before."""
        positions = self._positions(cell)
        needed = ir.live_nodes([self._step.after[i] for i in positions])
        return any(self._step.before[i] in needed for i in positions)

    @functools.cached_property
    def _fixed_by_reset(self) -> dict[int, np.ndarray]:
        first, later = (self._program.graphs[method].after for method in (START, RESET))
        pairs = enumerate(zip(first, later, strict=True))
        precision = self._program.arithmetic.precision
        return {
            i: constant(one.attr, precision)
            for i, (one, other) in pairs
            if one is other and one.is_const
        }

    def _positions(self, cell: Cell) -> list[int]:
        kept = self._program.arrays.kept_in(self._program.arrays.cells[cell])
        return [i for i, variable in enumerate(self._program.variables) if variable in kept]


def _counts_up(before: Node, after: Node) -> bool:
    while after.op.is_identity:
        after = after.args[0]
    return after.op is ops.ADD and any(
        one is before and other.is_const and other.low > 0
        for one, other in (after.args, after.args[::-1])
    )


def numbers_in(value: Any) -> Numbers:
    """The data in `value`, by path. None and the objects of libraries do not count."""
    return dict(_numbers(value, (), set()))


def has_changed(before: Numbers, after: Numbers) -> bool:
    """An array where there was nothing is an image that `render` has loaded, and no change."""
    is_altered = any(after.get(path) != summary for path, summary in before.items())
    return is_altered or any(path[-1:] != (_ARRAY,) for path in after.keys() - before.keys())


def _numbers(value: Any, path: tuple, seen: set[int]) -> Iterator[tuple[tuple, Hashable]]:
    if isinstance(value, int | float | str | np.generic | set):
        yield path, content(value)
    elif isinstance(value, np.ndarray):
        yield (*path, _ARRAY), content(value)
    elif id(value) not in seen and value is not MISSING:
        seen.add(id(value))
        for label, part in _parts(value):
            yield from _numbers(part, (*path, label), seen)


def _parts(value: Any) -> Any:
    if isinstance(value, list | tuple | collections.deque):
        return [("length", len(value)), *enumerate(value)]
    if isinstance(value, dict):
        return value.items()
    if has_steps(type(value)) or isinstance(value, type) or origin_of(type(value)) in OPAQUE:
        return ()
    return attributes_of(value).items()
