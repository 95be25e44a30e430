"""`info` dicts of one fixed structure, in which a `_key` mask says whether `key` is present."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gymjax._pytree.dict_keys import pytree_dict

MASK = jax.ShapeDtypeStruct((), np.bool_)
_FLAGS = (bool, np.bool_)


def mask_name(key: Any) -> str:
    """The key of the mask of the entry `key`, as in Gymnasium's vector envs."""
    return f"_{key}"


def is_mask(info: Mapping, key: Any) -> bool:
    """Whether `key` is the mask of another entry of `info`, and not just named like one."""
    is_flag = isinstance(key, str) and getattr(info[key], "dtype", type(info[key])) in _FLAGS
    return is_flag and _has_entry_of(info, key)


def _has_entry_of(info: Mapping, mask: str) -> bool:
    return mask.startswith("_") and any(mask_name(key) == mask for key in info)


def entries_of(info: Mapping, present: Any) -> list[tuple[Any, Any, Any]]:
    """Each key but the masks, its value, and in which of the lanes that are `present` it is."""
    shape = np.shape(present)
    masks = {k: v for k, v in info.items() if is_mask(info, k) and np.shape(v) == shape}
    return [
        (key, value, present & masks.get(mask_name(key), True))
        for key, value in info.items()
        if key not in masks
    ]


def unmasked(info: Mapping, convert: Callable[[Any], Any] = lambda value: value) -> dict:
    """One lane's `info` without masks: the entries that are present, each through `convert`."""
    return {
        key: unmasked(value, convert) if isinstance(value, Mapping) else convert(value)
        for key, value, is_present in entries_of(info, np.True_)
        if is_present
    }


def unite_info(first: Mapping, second: Mapping, path: str = "info") -> dict:
    """The layout that holds either of two infos. Leaves are shapes with dtypes."""
    layout, both = {}, {**first, **second}
    for key in both:
        here, mask = f"{path}[{key!r}]", mask_name(key)
        if key in first and key in second:
            layout[key] = _unite_entry(first[key], second[key], here)
            continue
        source = first if key in first else second
        layout[key] = _unite_entry(source[key], source[key], here)
        if is_mask(source, key):
            continue
        if mask in both and not is_mask(both, mask):
            raise ValueError(
                f"{here} is sometimes absent, and {path}[{mask!r}], which would be its mask, "
                "is taken by another entry. Rename one of the two."
            )
        layout.setdefault(mask, MASK)
    return pytree_dict(layout)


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
            filled[key] = jnp.asarray(np.bool_(_has_entry_of(info, key)))
        elif key not in info:
            filled[key] = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), spec)
        elif isinstance(spec, dict):
            filled[key] = fill_info(spec, info[key], f"{path}[{key!r}]")
        else:
            filled[key] = jax.tree.map(lambda s, x: jnp.asarray(x, s.dtype), spec, info[key])
    return pytree_dict(filled)


def restrict_masks(info: Mapping, present: Any) -> dict:
    """`info` with its masks cleared, at every depth, unless `present` holds."""
    restricted = dict(info)
    for key, value in info.items():
        if isinstance(value, dict):
            restricted[key] = restrict_masks(value, present)
        elif is_mask(info, key):
            restricted[key] = value & present
    return pytree_dict(restricted)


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
