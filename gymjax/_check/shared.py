"""Undoing what the original writes outside itself: globals, class attributes and their contents."""

import contextlib
import copy
import functools
import types
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from gymjax._compiler.heap.pools import Pool
from gymjax._compiler.heap.values import MISSING, Instance
from gymjax._compiler.heap.world import memory_of
from gymjax._compiler.program.layers import Layer, trail
from gymjax._compiler.program.program import Program


@contextlib.contextmanager
def restoring_shared(program: Program) -> Iterator[None]:
    """On leaving, give each such place that `program` writes the value that it has now."""
    with contextlib.ExitStack() as undo:
        for cell in program.layout.cells:
            if cell.place is None or isinstance(cell.place.root, Layer | Pool):
                continue
            *holders, found = trail([], cell.place)
            if cell.owner is None or isinstance(cell.owner, Instance):
                undo.callback(_assign, holders[-1], cell.place.steps[-1][1], found)
            elif isinstance(found, np.ndarray):
                base = memory_of(found)[0]
                undo.callback(functools.partial(np.copyto, base), base.copy())
            elif isinstance(found, list | deque | dict | set):
                undo.callback(_refill, found, copy.copy(found))
        yield


def _assign(holder: Any, name: str, value: Any) -> None:
    if isinstance(holder, types.CellType):
        name = "cell_contents"
    if isinstance(holder, dict):
        holder.pop(name, None) if value is MISSING else holder.update({name: value})
    elif value is not MISSING:
        setattr(holder, name, value)
    else:
        with contextlib.suppress(AttributeError):
            delattr(holder, name)


def _refill(container: Any, items: Any) -> None:
    container.clear()
    (container.extend if isinstance(container, list | deque) else container.update)(items)
