"""Going through a value beside its space, of which Dict and Tuple have parts."""

from collections.abc import Callable, Iterator
from typing import Any

from gymnasium import spaces

from gymjax._pytree.dict_keys import pytree_dict
from gymjax._pytree.tree_map import matching_parts


def map_parts(
    convert: Callable, space: spaces.Space, value: Any, path: str, as_dict: Callable = pytree_dict
) -> Any:
    """`value` with `convert(space, part, path)` for each part. Another structure is an error."""
    # The shape is quicker to look at than the abstract base classes of these two.
    if space.shape is not None or not isinstance(space, spaces.Dict | spaces.Tuple):
        return convert(space, value, path)
    matched = matching_parts(space.spaces, value, path)
    parts = [map_parts(convert, *part, as_dict) for part in matched]
    if isinstance(space, spaces.Tuple):
        return tuple(parts)
    return as_dict(dict(zip(space, parts, strict=True)))


def each_part(space: spaces.Space, value: Any, path: str = "obs") -> Iterator[tuple[Any, Any, str]]:
    """`(space, part, path)` for each part of `value`, which is indexed as the space says."""
    if space.shape is not None or not isinstance(space, spaces.Dict | spaces.Tuple):
        yield space, value, path
        return
    for key, child in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
        yield from each_part(child, value[key], f"{path}[{key!r}]")
