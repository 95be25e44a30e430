"""Values of a OneOf space, in a form whose shape does not depend on the index."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from gymnasium import spaces

from gymjax._pytree.leaves import jax_dtype
from gymjax._pytree.tree_map import tree_map


class Alternatives(tuple):
    """One value for each alternative of a OneOf. All but the chosen one are zeros.

    Its own type tells it from the value of an alternative that is a Tuple space.
    """

    __slots__ = ()


jax.tree_util.register_pytree_with_keys(
    Alternatives,
    lambda values: ([(jax.tree_util.SequenceKey(i), v) for i, v in enumerate(values)], None),
    lambda _, values: Alternatives(values),
)


def one_of_value(space: spaces.OneOf, index: jax.Array, values: Sequence[Any]) -> tuple:
    """`(index, value)` as in Gymnasium if the alternatives look alike, else with `Alternatives`."""
    index = index.astype(jax_dtype(int))
    first, *others = map(_signature, space.spaces)
    if all(other == first for other in others):
        return index, tree_map(lambda *options: choose(index, options), *values)

    def zero_unless(chosen: jax.Array, leaf: jax.Array) -> jax.Array:
        return jnp.where(chosen, leaf, jnp.zeros_like(leaf))

    return index, Alternatives(
        jax.tree.map(functools.partial(zero_unless, index == i), value)
        for i, value in enumerate(values)
    )


def choose(index: Any, options: Sequence[jax.Array]) -> jax.Array:
    chosen = options[0]
    for i, option in enumerate(options[1:], start=1):
        chosen = jnp.where(index == i, option, chosen)
    return chosen


def candidates(space: spaces.OneOf, value: Any) -> Sequence[Any]:
    """What `value`, the second item of a OneOf's pair, holds for each alternative."""
    # `value` may also be the pair's only value, and come from an alternative of any shape.
    return value if isinstance(value, Alternatives) else [value] * len(space.spaces)


def _signature(space: Any) -> Any:
    """Equal for spaces whose values have the same structure, shapes and dtypes."""
    if isinstance(space, spaces.Dict):
        return {key: _signature(child) for key, child in space.spaces.items()}
    if isinstance(space, spaces.Tuple | spaces.OneOf):
        return isinstance(space, spaces.OneOf), [_signature(child) for child in space.spaces]
    return space.shape, space.dtype.name
