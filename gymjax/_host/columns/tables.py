"""The memory in which a call's actions and timesteps lie, which workers can share."""

import math
import mmap
import os
import tempfile
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gymjax._host.columns.schema import ColumnSchema, Sheet

_ALIGNMENT = 64
_TABLES_KEPT = 16


class Table(NamedTuple):
    """The columns of one call. A sheet writes each timestep's `results`, which fill `memory`."""

    layout: ColumnSchema
    actions: list[np.ndarray]
    results: list[np.ndarray]
    sheets: list[Sheet]
    write_step: Callable[[int, Any], bool]
    memory: np.ndarray


class Tables:
    """Lays out tables over one another: in the file `descriptor`, or else in private memory."""

    def __init__(self, layouts: Sequence[ColumnSchema], descriptor: int | None = None) -> None:
        self._layouts, self.descriptor = layouts, descriptor
        self._memory: Any = b""
        self._tables: dict[tuple, Table] = {}

    def get(self, x64: bool, timesteps: int, lanes: int) -> Table:
        """A table that lies at the same place in every process."""
        key = x64, timesteps, lanes
        if key not in self._tables:
            if len(self._tables) > _TABLES_KEPT:
                self._tables.clear()
            self._tables[key] = self._arrange(self._layouts[x64], timesteps, lanes)
        return self._tables[key]

    def _arrange(self, layout: ColumnSchema, timesteps: int, lanes: int) -> Table:
        width, offsets = len(layout.columns()), [0]
        fields, end = [*layout.columns() * timesteps, *layout.actions], width * timesteps
        for field in fields:
            size = lanes * math.prod(field.shape) * field.dtype.itemsize
            offsets.append(offsets[-1] + (size // _ALIGNMENT + 1) * _ALIGNMENT)
        if offsets[-1] > len(self._memory):
            self._grow(offsets[-1])
        columns = [
            np.ndarray((lanes, *field.shape), field.dtype, self._memory, offset)
            for field, offset in zip(fields, offsets, strict=False)
        ]
        sheets = [Sheet(layout, columns[start : start + width]) for start in range(0, end, width)]
        memory = np.ndarray(offsets[end], np.uint8, self._memory)
        return Table(layout, columns[end:], columns[:end], sheets, sheets[0].step_writer(), memory)

    def _grow(self, size: int) -> None:
        self._tables.clear()
        if self.descriptor is None:
            self._memory = bytearray(size)
            return
        if size > os.fstat(self.descriptor).st_size:
            os.ftruncate(self.descriptor, size)
        self._memory = mmap.mmap(self.descriptor, size)


def create_nameless_file() -> int:
    """A descriptor of memory without a name, which cannot outlive the processes that hold it."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("gymjax")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
