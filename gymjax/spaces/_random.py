"""Uniform draws from one key, in plain array operations that XLA fuses with their use."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gymjax._core.stream import Stream, require_key, threefry, upper_product

# Away from the low counters that `Stream.from_key` and `jax.random` encrypt under the same key.
_FIRST_DRAW = 0x5A000000


class Draws:
    """A sequence of independent draws. Each costs one cipher block an element, and no split."""

    def __init__(self, key: Any) -> None:
        require_key(key, "For a batch of samples use jax.vmap(lambda key: sample(space, key)).")
        self._words = jax.random.key_data(key) if key.ndim == 0 else key
        if self._words.shape != (2,):  # A longer key is hashed down to two words.
            stream = Stream.from_key(key)
            self._words = jnp.stack([stream.low, stream.high])
        self._next = _FIRST_DRAW

    def unit(self, shape: tuple[int, ...], dtype: np.dtype) -> jax.Array:
        """Floats strictly between 0 and 1, in float32 or float64."""
        unsigned = np.dtype(f"u{dtype.itemsize}")
        digits = np.finfo(dtype).nmant
        bits = self._bits(shape, unsigned)[0] >> unsigned.type(8 * dtype.itemsize - digits)
        # Vector units convert signed integers to floats faster than unsigned ones.
        return (bits.astype(f"i{dtype.itemsize}").astype(dtype) + 0.5) * 2.0**-digits

    def up_to(self, span: Any, shape: tuple[int, ...]) -> jax.Array:
        """Integers from 0 to `span` inclusive, in the dtype of `span`: uint32 or uint64."""
        return _scale(*self._bits(shape, span.dtype), span)

    def _bits(self, shape: tuple[int, ...], unsigned: np.dtype) -> tuple[jax.Array, jax.Array]:
        """Two arrays of random words."""
        self._next += 1
        first, second = _blocks(self._words, np.uint32(self._next), shape)
        if unsigned == np.uint32:
            return first, second
        third, fourth = self._bits(shape, np.dtype(np.uint32))
        return _join(first, second), _join(third, fourth)


@functools.partial(jax.jit, static_argnums=2, inline=True)
def _blocks(words: Any, draw: Any, shape: tuple[int, ...]) -> tuple:
    elements = jnp.arange(math.prod(shape), dtype=np.uint32).reshape(shape)
    return threefry((words[0], words[1]), (draw, elements))


def _join(upper: jax.Array, lower: jax.Array) -> jax.Array:
    return (upper.astype(np.uint64) << 32) | lower.astype(np.uint64)


@functools.partial(jax.jit, inline=True)
def _scale(upper: jax.Array, lower: jax.Array, span: jax.Array) -> jax.Array:
    """The whole part of `span + 1` times the fraction whose digits are the two words.

    With one word, large ranges would favour some values by up to a factor of two.
    """
    count = span + 1
    fraction = upper * count
    carry = (fraction + upper_product(lower, count)) < fraction
    # The count of a range that takes up the whole dtype wraps to 0.
    return jnp.where(count == 0, upper, upper_product(upper, count) + carry.astype(span.dtype))
