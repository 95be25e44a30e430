"""Equality and hashing for structs, whose fields may hold arrays."""

from typing import Any

import attrs
import jax
import numpy as np

from gymjax._core.static_value import StaticValue, fingerprint
from gymjax._pytree.leaves import is_traced, is_typed_key

STATIC_FLAG = "gymjax.static"

_ARRAYS = np.ndarray | np.generic | jax.Array


def struct_eq(self: Any, other: Any) -> bool:
    """Whether all fields have equal shapes and values. NaN equals NaN, so a copy is equal."""
    if type(other) is not type(self):
        return NotImplemented
    return self is other or all(map(_trees_equal, _compared(self), _compared(other)))


def struct_hash(self: Any) -> int:
    """Like a tuple, a struct is hashable if all that it holds is."""
    leaves = jax.tree.leaves(_compared(self), is_leaf=_is_attrs)
    if any(isinstance(leaf, np.ndarray | jax.Array) for leaf in leaves):
        raise TypeError(
            f"This {type(self).__name__} holds arrays, so it is not hashable. "
            "Pass it to a jitted function as an ordinary argument, not a static one."
        )
    # Python hashes each NaN by its identity.
    return hash((type(self), *(leaf for leaf in leaves if leaf == leaf)))


def _compared(instance: Any) -> list[Any]:
    values = []
    for field in attrs.fields(type(instance)):
        if field.eq:
            value = getattr(instance, field.name)
            if field.eq_key is not None:
                value = field.eq_key(value)
            values.append(StaticValue(value) if field.metadata.get(STATIC_FLAG) else value)
    return values


def _is_attrs(node: Any) -> bool:
    """A nested attrs instance has its own say on which of its fields count."""
    return attrs.has(type(node))


def _trees_equal(left: Any, right: Any) -> bool:
    (lefts, left_tree), (rights, right_tree) = (
        jax.tree.flatten(tree, is_leaf=_is_attrs) for tree in (left, right)
    )
    return left_tree == right_tree and all(map(_leaves_equal, lefts, rights))


def _leaves_equal(left: Any, right: Any) -> bool:
    if left is right:
        return True
    if is_traced(left) or is_traced(right):
        raise TypeError(
            "Cannot compare structs with == while their fields are traced. "
            "Compare the fields instead, for example with jax.tree.map(jnp.array_equal, a, b)."
        )
    if not (isinstance(left, _ARRAYS) or isinstance(right, _ARRAYS)):
        return bool(left == right or (left != left and right != right))
    if any(isinstance(side, jax.Array) and is_typed_key(side) for side in (left, right)):
        return fingerprint(left) == fingerprint(right)
    left, right = np.asarray(left), np.asarray(right)
    return left.shape == right.shape and bool(
        np.all((left == right) | ((left != left) & (right != right)))
    )
