"""`info` dicts of one fixed structure, in which a `_key` mask says whether `key` is present."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

MASK = jax.ShapeDtypeStruct((), np.bool_)


def is_mask(info: Mapping, key: Any) -> bool:
    """Whether `key` is the mask of another entry of `info`."""
    return isinstance(key, str) and key.startswith("_") and key[1:] in info


def unite_info(first: Mapping, second: Mapping, path: str = "info") -> dict:
    """The layout that holds either of two infos. Leaves are shapes with dtypes."""
    layout = {}
    for key in {**first, **second}:
        here = f"{path}[{key!r}]"
        if not isinstance(key, str):
            raise TypeError(f"Expected the keys of info to be strings, got {here}.")
        if key in first and key in second:
            layout[key] = _unite_entry(first[key], second[key], here)
            continue
        source = first if key in first else second
        layout[key] = _unite_entry(source[key], source[key], here)
        if not is_mask(source, key):
            layout.setdefault(f"_{key}", MASK)
    return layout


def fill_info(layout: Mapping, info: Mapping, path: str = "info") -> dict:
    """`info` in `layout`: absent entries are zeros, and their masks are False."""
    if unknown := [key for key in info if key not in layout]:
        raise ValueError(
            f"{path} has the keys {unknown} only on some calls. Return the same keys every time, "
            "with a boolean `_key` entry to say when `key` applies."
        )
    filled = {}
    for key, spec in layout.items():
        if key not in info and is_mask(layout, key):
            filled[key] = jnp.asarray(np.bool_(key[1:] in info))
        elif key not in info:
            filled[key] = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), spec)
        elif isinstance(spec, dict):
            filled[key] = fill_info(spec, info[key], f"{path}[{key!r}]")
        else:
            filled[key] = jax.tree.map(lambda s, x: jnp.asarray(x, s.dtype), spec, info[key])
    return filled


def restrict_masks(info: Mapping, present: Any) -> dict:
    """`info` with its masks cleared, at every depth, unless `present` holds."""
    restricted = dict(info)
    for key, value in info.items():
        if isinstance(value, dict):
            restricted[key] = restrict_masks(value, present)
        elif is_mask(info, key) and value.dtype == np.bool_:
            restricted[key] = value & present
    return restricted


def _unite_entry(first: Any, second: Any, path: str) -> Any:
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return unite_info(first, second, path)
    shapes = [jax.tree.map(lambda leaf: leaf.shape, entry) for entry in (first, second)]
    if shapes[0] != shapes[1]:
        raise ValueError(
            f"{path} has shape {shapes[0]} after initial but {shapes[1]} after transition. "
            "Give it one shape, or return it from only one of the two."
        )
    return jax.tree.map(
        lambda a, b: jax.ShapeDtypeStruct(a.shape, jnp.result_type(a, b)), first, second
    )
