"""The state that every backend passes around. Its layout is private."""

from typing import Any

import attrs
import jax

from gymjax._core.stream import Stream
from gymjax._core.struct import struct


@struct
class EnvState:
    """An env's own data, its generator, and its first failure code (0 for none).

    `wrappers` holds the data of the wrappers around it, innermost first.
    """

    data: Any
    stream: Stream
    failure: jax.Array
    wrappers: tuple = ()

    def push(self, data: Any) -> "EnvState":
        """This state inside one more wrapper, which keeps `data`."""
        return attrs.evolve(self, wrappers=(*self.wrappers, data))

    def pop(self) -> tuple["EnvState", Any]:
        """The state inside the outermost wrapper, and that wrapper's data."""
        return attrs.evolve(self, wrappers=self.wrappers[:-1]), self.wrappers[-1]
