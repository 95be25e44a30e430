"""What `collections.abc.Mapping` gives to classes such as Gymnasium's `Dict` space."""

from collections.abc import Mapping, MutableMapping
from typing import Any

from gymjax._compiler.rules.composite import refuse
from gymjax._compiler.rules.registry import polyfill


def _as_dict(mapping: Mapping) -> dict:
    # A view of a copy would not follow later changes.
    if isinstance(mapping, MutableMapping):
        refuse("A view of a mutable mapping other than a dict", "Loop over its keys instead.")
    return {key: mapping[key] for key in mapping}


@polyfill(Mapping.items, pure=False)
def _items(mapping: Mapping) -> Any:
    return _as_dict(mapping).items()


@polyfill(Mapping.keys, pure=False)
def _keys(mapping: Mapping) -> Any:
    return _as_dict(mapping).keys()


@polyfill(Mapping.values, pure=False)
def _values(mapping: Mapping) -> Any:
    return _as_dict(mapping).values()


@polyfill(Mapping.get, pure=False)
def _get(mapping: Mapping, key: Any, default: Any = None) -> Any:
    try:
        return mapping[key]
    except KeyError:
        return default
