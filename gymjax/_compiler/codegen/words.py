"""64-bit numbers as arrays of 32 bits, since JAX narrows wider ones without a word.

An integer is the pair of its high and low `uint32` words, each of the value's own shape. A float has
a third leaf, its value in JAX's own float, which carries its derivative. If that leaf is no longer
the words' value rounded, someone has put another number there, and that number counts.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gymjax._pytree.leaves import is_traced, jax_dtype

HIGH, LOW, ROUNDED = range(3)


def is_wide(dtype: np.dtype) -> bool:
    return dtype.itemsize == 8 and dtype.kind in "iuf"


def _words_of(bits: Any) -> tuple:
    return (bits >> np.uint64(32)).astype(np.uint32), bits.astype(np.uint32)


def split(value: Any, dtype: np.dtype, usual: Any = 0) -> Any:
    """The leaves for a `value` that is to have `dtype`.

    A float that JAX has rounded stands for `usual` wherever it equals that, rounded.
    """
    if not is_wide(dtype):
        return (
            jnp.asarray(value, dtype) if isinstance(value, jax.Array) else np.asarray(value, dtype)
        )
    if dtype.kind == "f" and _is_rounded(value):
        exact = np.broadcast_to(np.asarray(usual, dtype), np.shape(value))
        return *_words_of(exact.view(np.uint64)), jnp.asarray(value, jax_dtype(dtype))
    if is_traced(value):
        value = jnp.asarray(value, jax_dtype(dtype))
        high = value >> 32 if value.itemsize == 8 else (value >> 31) * (dtype.kind == "i")
        return high.astype(np.uint32), value.astype(np.uint32)
    exact = np.asarray(value, dtype)
    with np.errstate(all="ignore"):
        rounded = [exact.astype(jax_dtype(dtype))] * (dtype.kind == "f")
    return *map(np.asarray, _words_of(exact.view(np.uint64))), *rounded


def _is_rounded(value: Any) -> bool:
    return isinstance(value, jax.Array) or getattr(value, "dtype", None) == np.float32


def join(leaves: Any, dtype: np.dtype) -> np.ndarray:
    """The NumPy array that concrete `leaves` stand for."""
    if not isinstance(leaves, tuple):
        return np.array(leaves, dtype)
    high, low = (np.asarray(word, np.uint64) for word in leaves[:ROUNDED])
    exact = np.asarray(high << np.uint64(32) | low).view(dtype)
    if dtype.kind != "f":
        return exact
    rounded = np.asarray(leaves[ROUNDED])
    with np.errstate(all="ignore"):
        own = exact.astype(rounded.dtype)
    # XLA flushes subnormal numbers to zero.
    is_flushed = (rounded == 0) & (abs(own) < np.finfo(own.dtype).tiny)
    return np.where((own == rounded) | is_flushed, exact, rounded)


def traced_join(leaves: tuple, dtype: np.dtype) -> Any:
    """`join` in JAX, under x64."""
    bits = leaves[HIGH].astype(np.uint64) << np.uint64(32) | leaves[LOW].astype(np.uint64)
    exact = lax.bitcast_convert_type(bits, dtype)
    if dtype.kind != "f":
        return exact
    rounded = leaves[ROUNDED]
    fixed = lax.stop_gradient(rounded)
    value = lax.select(exact.astype(rounded.dtype) == fixed, exact, fixed.astype(dtype))
    return derived_as(value, rounded.astype(dtype))


def traced_word(value: Any, part: int) -> Any:
    return _words_of(lax.bitcast_convert_type(lax.stop_gradient(value), np.uint64))[part]


@jax.custom_jvp
def derived_as(value: Any, twin: Any) -> Any:
    """`value`, with the derivatives of `twin`."""
    return value


derived_as.defjvp(lambda primals, tangents: (derived_as(*primals), tangents[1]))
