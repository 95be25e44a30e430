"""Dicts whose keys JAX cannot sort."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any


def pytree_dict(entries: Mapping) -> dict:
    """`entries` as a dict that JAX can flatten.

    JAX sorts the keys of a plain dict, which fails for enum members and for integers beside
    strings. It leaves those of an `OrderedDict` in their order.
    """
    try:
        sorted(entries)
    except TypeError:
        return OrderedDict(entries)
    return dict(entries)


def sortable(value: Any) -> Any:
    """`value` with each of its dicts in a form that JAX can flatten."""
    if type(value) is dict:
        return pytree_dict({key: sortable(item) for key, item in value.items()})
    return type(value)(map(sortable, value)) if type(value) in (tuple, list) else value
