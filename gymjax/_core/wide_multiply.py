"""Arithmetic on unsigned words that samplers share."""

import jax


def upper_product(left: jax.Array, right: jax.Array) -> jax.Array:
    """The upper word of a product, by halves, since no wider dtype may exist."""
    half = 4 * left.dtype.itemsize
    mask = left.dtype.type((1 << half) - 1)
    left_high, left_low = left >> half, left & mask
    right_high, right_low = right >> half, right & mask
    middle = left_high * right_low + ((left_low * right_low) >> half)
    other_middle = left_low * right_high + (middle & mask)
    return left_high * right_high + (middle >> half) + (other_middle >> half)
