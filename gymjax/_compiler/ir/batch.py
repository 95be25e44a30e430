"""A test over all the lanes of a batch, for work that they can only skip together."""

from typing import Any

import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap


@custom_vmap
def in_any_lane(condition: Any) -> Any:
    """`condition`, or under vmap whether it holds in any lane.

    With it a `cond` stays a branch, and a `while_loop` does not select its whole carry.
    """
    return condition


@in_any_lane.def_vmap
def _(size: int, batched: Any, condition: Any) -> tuple[Any, bool]:
    return in_any_lane(any_of(condition)), False


def any_of(mask: Any) -> Any:
    """`jnp.any` of a vector. With two results XLA keeps it one loop, and not a tree of them."""
    combine = lambda a, b: (a[0] | b[0], a[1] & b[1])  # noqa: E731
    some, none = lax.reduce((mask, ~mask), (np.False_, np.True_), combine, (0,))
    return some & ~none
