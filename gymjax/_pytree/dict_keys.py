"""Dicts whose keys JAX cannot sort."""

from collections import OrderedDict
from collections.abc import Mapping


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
