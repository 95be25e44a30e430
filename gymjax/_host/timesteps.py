"""Putting columns together again, as the observations and infos that the user sees."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from gymjax._core.timestep import TimeStep
from gymjax._host.layout import Layout


def assemble(layout: Layout, observation_space: spaces.Space, columns: Sequence[Any]) -> TimeStep:
    """One lane's timestep."""
    reward, terminated, truncated, masks, obs, info = layout.split(columns)
    parts = {field.path: part for field, part in zip(layout.obs, obs, strict=True)}
    arrays = {field.path: array for field, array in zip(layout.info, info, strict=True)}
    nests: dict[tuple, dict] = {(): {}}
    for index, path in enumerate(layout.info_keys):
        nest, key = nests[path[:-1]], path[-1]
        nest[key] = arrays[path] if path in arrays else nests.setdefault(path, {})
        # A mask that the env supplies itself takes the place of ours, and needs none of its own.
        if not (key.startswith("_") and (*path[:-1], key[1:]) in layout.info_keys):
            nest.setdefault(f"_{key}", masks[index])
    return TimeStep(_nest(observation_space, parts), reward, terminated, truncated, nests[()])


def with_text_as_bytes(space: spaces.Space, layout: Layout, path: tuple = ()) -> spaces.Space:
    """`space`, with a Box of bytes for each part that holds text."""
    texts = [f for f in layout.obs if f.text and f.path[: len(path)] == path]
    if not texts:
        return space
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(k, with_text_as_bytes(space[k], layout, (*path, k))) for k in space])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(with_text_as_bytes(s, layout, (*path, i)) for i, s in enumerate(space))
    return spaces.Box(0, 255, texts[0].shape, np.uint8)


def _nest(space: spaces.Space, parts: Mapping[tuple, Any], path: tuple = ()) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _nest(part, parts, (*path, key)) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_nest(part, parts, (*path, index)) for index, part in enumerate(space))
    return parts[path]
