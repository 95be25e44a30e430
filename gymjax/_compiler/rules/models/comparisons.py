"""Membership and comparisons of containers."""

from typing import Any


def in_iterable(items: Any, wanted: Any) -> bool:
    return any(item == wanted for item in items)


def in_array(array: Any, wanted: Any) -> Any:
    return (array == wanted).any()


def in_range(span: range, wanted: Any) -> Any:
    if wanted is None or isinstance(wanted, str | tuple | list):
        return False
    inside = span.start <= wanted < span.stop if span.step > 0 else span.stop < wanted <= span.start
    return inside and (wanted - span.start) % span.step == 0


def order_sequences(compare: Any, a: Any, b: Any) -> Any:
    for x, y in zip(a, b):  # noqa: B905
        if x != y:
            return compare(x, y)
    return compare(len(a), len(b))


def _dicts_equal(a: dict, b: dict) -> bool:
    return len(a) == len(b) and all(key in b and b[key] == value for key, value in a.items())


def _dicts_differ(a: dict, b: dict) -> bool:
    return not _dicts_equal(a, b)


def _dicts_joined(a: dict, b: dict) -> dict:
    joined = a.copy()
    joined.update(b)
    return joined


DICT_OPERATORS = {"eq": _dicts_equal, "ne": _dicts_differ, "or": _dicts_joined}
