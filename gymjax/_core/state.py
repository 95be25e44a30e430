"""The state that every backend passes around. Its layout is private."""

from typing import Any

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
