"""Membership and comparisons of containers."""

import collections
from typing import Any

from gymjax._compiler.rules.containers.mapping_views import in_any_order

# `x in (y,)` is equality as containers test it, to which an object always equals itself.


def in_iterable(items: Any, wanted: Any) -> bool:
    return any(wanted in (item,) for item in in_any_order(items))


def in_array(array: Any, wanted: Any) -> Any:
    return (array == wanted).any()


def in_range(span: range, wanted: Any) -> Any:
    if wanted is None or isinstance(wanted, str | tuple | list):
        return False
    inside = span.start <= wanted < span.stop if span.step > 0 else span.stop < wanted <= span.start
    return inside and (wanted - span.start) % span.step == 0


def order_sequences(compare: Any, a: Any, b: Any) -> Any:
    for x, y in zip(a, b, strict=False):
        if x not in (y,):
            return compare(x, y)
    return compare(len(a), len(b))


def _dicts_equal(a: dict, b: dict) -> bool:
    if isinstance(a, collections.OrderedDict) and isinstance(b, collections.OrderedDict):
        return list(a.items()) == list(b.items())
    pairs = in_any_order(a.items())
    return len(a) == len(b) and all(key in b and value in (b[key],) for key, value in pairs)


def _dicts_differ(a: dict, b: dict) -> bool:
    return not _dicts_equal(a, b)


def _dicts_joined(a: dict, b: dict) -> dict:
    joined = a.copy() if type(a) is not dict or type(b) is dict else b.copy()
    if type(joined) is not type(a):
        joined.clear()
        joined.update(a)
    joined.update(b)
    return joined


DICT_OPERATORS = {"eq": _dicts_equal, "ne": _dicts_differ, "or": _dicts_joined}
