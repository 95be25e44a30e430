"""What `collections.abc.Mapping` gives to classes such as Gymnasium's `Dict` space."""

from collections.abc import Mapping, MutableMapping
from typing import Any

from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.registry import intrinsic, polyfill
from gymjax._compiler.values.abstract import Value, type_of


@intrinsic
def _require_read_only(ctx: Context, mapping: Value) -> None:
    """A view of a copy would not follow later changes."""
    cls = type_of(ctx.usable(mapping))
    if issubclass(cls, MutableMapping):
        ctx.refuse(f"A view of a `{cls.__name__}` is not compiled. Loop over its keys instead.")


def _as_dict(mapping: Mapping) -> dict:
    check: Any = _require_read_only
    check(mapping)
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
