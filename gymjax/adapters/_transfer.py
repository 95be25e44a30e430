"""Forms of a pytree that cross the boundary of a jitted call cheaply.

A step of thousands of small envs takes no longer than JAX needs to walk Python classes, and to
hand over one buffer for each array.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Flat:
    """A tree that stays on the device, as a list that JAX walks without calling Python."""

    leaves: list
    structure: Any = dataclasses.field(metadata=_STATIC)

    @staticmethod
    def of(tree: Any) -> "Flat":
        return Flat(*jax.tree.flatten(tree))

    def tree(self) -> Any:
        return self.structure.unflatten(self.leaves)


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Packed:
    """A tree on its way to NumPy, in which the scalars and vectors of a dtype share a buffer.

    Larger arrays keep their own, since copying them costs more than it saves.
    """

    buffers: list[jax.Array]
    # For each leaf: its buffer, its first row there, and unless it is a scalar, its end.
    places: tuple[tuple[int, int, int | None], ...] = dataclasses.field(metadata=_STATIC)
    structure: Any = dataclasses.field(metadata=_STATIC)

    @staticmethod
    def of(tree: Any) -> "Packed":
        leaves, structure = jax.tree.flatten(tree)
        groups: dict[Any, list] = {}
        places = []
        for position, leaf in enumerate(map(jnp.asarray, leaves)):
            name = leaf.dtype.name if leaf.ndim <= 1 else position
            group = groups.setdefault(name, [])
            start = sum(earlier.size for earlier in group)
            stop = start + len(leaf) if leaf.ndim else None
            places.append((list(groups).index(name), start, stop))
            group.append(jnp.atleast_1d(leaf))
        return Packed(list(map(jnp.concatenate, groups.values())), tuple(places), structure)

    def fetch(self) -> Any:
        """The tree, with read-only NumPy arrays as its leaves."""
        host = list(map(np.asarray, self.buffers))
        return self.structure.unflatten(
            [
                host[buffer][start, ...] if stop is None else host[buffer][start:stop]
                for buffer, start, stop in self.places
            ]
        )
