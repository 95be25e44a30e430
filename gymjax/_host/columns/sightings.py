"""What the values that a trial has seen at one place have in common."""

from typing import Any

import numpy as np

from gymjax._host.columns.fields import fits, squeezed
from gymjax._objects.numbers import as_numbers


class Sightings:
    """`dtype`, if given, is the declared one, which stays for as long as the values fit it."""

    def __init__(self, dtype: Any = None) -> None:
        self.dtype = dtype
        self.shapes: set[tuple[int, ...]] = set()
        self.longest_text: int | None = None
        # The least and the greatest integer, and whether a value was not numbers, text or None.
        self.bounds: tuple[int, int] | None = None
        self.has_objects = False
        self._declared = dtype is not None

    def add(self, value: Any) -> None:
        if isinstance(value, str):
            self.longest_text = max(self.longest_text or 0, len(value.encode()))
        elif (array := as_numbers(value)) is None:
            self.has_objects |= value is not None
        else:
            self.shapes.add(array.shape)
            if self.dtype is None:
                self.dtype = array.dtype
            elif not (self._declared and fits(array, self.dtype)):
                self.dtype = np.result_type(self.dtype, array.dtype)
            if array.dtype.kind != "f" and array.size and not self._declared:
                ends = int(array.min()), int(array.max()), *(self.bounds or ())
                self.bounds = min(ends), max(ends)

    def shape(self, declared: tuple[int, ...] | None = None) -> tuple[int, ...] | None:
        """The one shape of the values, where axes of length 1 may come and go."""
        if declared in self.shapes or len(set(map(squeezed, self.shapes))) != 1:
            return declared
        return min(self.shapes, key=lambda shape: (len(shape), shape))
