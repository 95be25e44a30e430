"""Pytrees to and from NumPy arrays by name, refusing whatever would not arrive unchanged."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gymjax._pytree.leaves import is_typed_key

Arrays = dict[str, np.ndarray]
Shape = tuple[int, ...]
_ESCAPES = str.maketrans({character: f"%{ord(character):02X}" for character in "%/:\\"})


def escaped(name: str) -> str:
    """`name` without the characters that separate paths in files, or facts from names."""
    return name.translate(_ESCAPES)


def to_arrays(tree: Any, prefix: str) -> Arrays:
    """Copies of the leaves of `tree`. Empty ones say nothing, and Orbax refuses them."""
    return {
        _name(prefix, path): np.array(jax.random.key_data(leaf) if is_typed_key(leaf) else leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
        if leaf.size
    }


def from_arrays(arrays: Arrays, prefix: str, like: Any, batch: Shape) -> Any:
    """The inverse of `to_arrays`, for a `batch` of trees with the shapes and dtypes of `like`."""
    known = {_name(prefix, path) for path, _ in jax.tree.leaves_with_path(like)}
    if unknown := sorted(arrays.keys() - known):
        raise ValueError(f"The export has {unknown[0]!r}, and this env's state does not.")

    def leaf(path: Any, spec: Any) -> Any:
        if is_typed_key(spec):
            words = leaf(path, jax.eval_shape(jax.random.key_data, spec))
            return jax.random.wrap_key_data(words, impl=_implementation(spec))
        shape = (*batch, *spec.shape)
        if 0 in shape:
            return np.zeros(shape, spec.dtype)
        return fitted(arrays, _name(prefix, path), shape, spec.dtype)

    return jax.tree.map_with_path(leaf, like)


def fitted(arrays: Arrays, key: str, shape: Shape, dtype: Any) -> np.ndarray:
    """`arrays[key]`, which must have `shape`, as `dtype`."""
    if key not in arrays:
        raise ValueError(f"This env's state has {key!r}, and the export does not.")
    if arrays[key].shape != shape:
        raise ValueError(f"Expected {key!r} to have shape {shape}, got {arrays[key].shape}.")
    result, changed = converted(arrays[key], dtype)
    if changed.any():
        raise ValueError(f"{key!r} holds {arrays[key][changed][0]}, which {result.dtype} cannot.")
    return result


def converted(values: np.ndarray, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
    """`values` as `dtype`, and where that did more than round a float."""
    is_complex = jnp.issubdtype(dtype, jnp.complexfloating)
    with np.errstate(all="ignore"):
        result = (values if is_complex else np.real(values)).astype(dtype)
    if not jnp.issubdtype(dtype, jnp.inexact):
        return result, np.asarray(result != values)
    overflowed = np.isinf(result) & ~np.isinf(values)
    return result, np.asarray(overflowed if is_complex else overflowed | np.iscomplex(values))


def unlike(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Where two arrays differ. Floats are compared in the narrower precision, and NaN is NaN."""
    if first.dtype.kind == second.dtype.kind == "f":
        dtype = min(first.dtype, second.dtype, key=lambda dtype: dtype.itemsize)
        first, second = converted(first, dtype)[0], converted(second, dtype)[0]
    return (first != second) & ~(np.isnan(first) & np.isnan(second))


def _name(prefix: str, path: Any) -> str:
    name = prefix + escaped(jax.tree_util.keystr(path))
    return name[1:] if name.startswith(".") else name if prefix else f"state{name}"


def _implementation(spec: Any) -> Any:
    found = []
    jax.eval_shape(lambda key: found.append(jax.random.key_impl(key)), spec)
    return found[0]
