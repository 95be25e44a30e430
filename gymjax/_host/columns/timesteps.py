"""Putting columns together again, as the observations and infos that the user sees."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from gymjax._core.info import mask_name
from gymjax._core.timestep import TimeStep
from gymjax._host.columns.schema import ColumnSchema
from gymjax._pytree.dict_keys import pytree_dict


def assemble(
    layout: ColumnSchema, observation_space: spaces.Space, columns: Sequence[Any]
) -> TimeStep:
    """One lane's timestep."""
    reward, terminated, truncated, masks, obs, info = layout.split(columns)
    parts = {field.path: part for field, part in zip(layout.obs, obs, strict=True)}
    arrays = {field.path: array for field, array in zip(layout.info, info, strict=True)}
    present = {path: masks[index] for index, path in enumerate(layout.info_keys)}
    info = _info_at((), arrays, present)
    return TimeStep(_nest(observation_space, parts), reward, terminated, truncated, info)


def with_text_as_bytes(space: spaces.Space, layout: ColumnSchema, path: tuple = ()) -> spaces.Space:
    """`space`, with a Box of bytes for each part that holds text."""
    texts = [f for f in layout.obs if f.text and f.path[: len(path)] == path]
    if not texts:
        return space
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(k, with_text_as_bytes(space[k], layout, (*path, k))) for k in space])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(with_text_as_bytes(s, layout, (*path, i)) for i, s in enumerate(space))
    return spaces.Box(0, 255, texts[0].shape, np.uint8)


def _info_at(holder: tuple, arrays: dict[tuple, Any], present: dict[tuple, Any]) -> dict:
    paths = {path[-1]: path for path in present if path[:-1] == holder}
    entries: dict[Any, Any] = {
        key: arrays[path] if path in arrays else _info_at(path, arrays, present)
        for key, path in paths.items()
    }
    own_masks = {mask_name(key) for key in paths if _is_flag(entries.get(mask_name(key)))}
    for key, path in paths.items():
        if (mask := mask_name(key)) in own_masks:
            # A mask that the env supplies itself takes the place of ours, and needs none.
            entries[mask] = jnp.where(present[paths[mask]], entries[mask], present[path])
        elif key not in own_masks:
            entries.setdefault(mask, present[path])
    return pytree_dict(entries)


def _is_flag(entry: Any) -> bool:
    return getattr(entry, "dtype", None) == np.bool_ and entry.shape == ()


def _nest(space: spaces.Space, parts: Mapping[tuple, Any], path: tuple = ()) -> Any:
    if isinstance(space, spaces.Dict):
        return pytree_dict({key: _nest(part, parts, (*path, key)) for key, part in space.items()})
    if isinstance(space, spaces.Tuple):
        return tuple(_nest(part, parts, (*path, index)) for index, part in enumerate(space))
    return parts[path]
