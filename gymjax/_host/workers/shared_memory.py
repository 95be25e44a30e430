"""Columns in memory that processes share."""

import math
import mmap
import os
import tempfile
from collections.abc import Sequence

import numpy as np

from gymjax._host.columns.fields import Field

_ALIGNMENT = 64


def create_nameless_file() -> int:
    """A descriptor of memory without a name, which cannot outlive the processes that hold it."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("gymjax")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class SharedColumns:
    """Lays out columns in the file `descriptor`, in the same way in every process."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._memory: mmap.mmap | bytes = b""

    def arrange(self, fields: Sequence[Field], lanes: int) -> list[np.ndarray]:
        """A column for each field. The file grows as needed."""
        offsets = [0]
        for field in fields:
            size = lanes * math.prod(field.shape) * field.dtype.itemsize
            offsets.append(offsets[-1] + (size // _ALIGNMENT + 1) * _ALIGNMENT)
        if offsets[-1] > len(self._memory):
            if offsets[-1] > os.fstat(self.descriptor).st_size:
                os.ftruncate(self.descriptor, offsets[-1])
            self._memory = mmap.mmap(self.descriptor, offsets[-1])
        return [
            np.ndarray((lanes, *field.shape), field.dtype, self._memory, offset)
            for field, offset in zip(fields, offsets, strict=False)
        ]
