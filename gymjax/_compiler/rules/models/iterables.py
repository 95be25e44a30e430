"""Builtins that make one iterable from others."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

from gymjax._compiler.rules.registry import models


class Nothing:
    """Stands for an argument that was not given, or an item that is not there."""


def enumerate_generator(items: Any, position: int) -> Iterator:
    for item in items:
        yield position, item
        position += 1


def zip_generator(generator: Any, position: int, others: tuple) -> Iterator:
    for item in generator:
        row = tuple([next(other, Nothing) for other in others])
        if any([each is Nothing for each in row]):
            return
        yield (*row[:position], item, *row[position:])


def zip_strictly(*parts: Any) -> Any:
    lists = [list(part) for part in parts]
    for other in lists[1:]:
        if len(other) != len(lists[0]):
            raise ValueError("zip() arguments differ in length")
    return zip(*lists)  # noqa: B905


def first_item(generator: Any, default: Any = Nothing) -> Any:
    for item in generator:
        return item
    if default is Nothing:
        raise StopIteration
    return default


def next_of_object(iterator: Any, default: Any = Nothing) -> Any:
    if default is Nothing:
        return iterator.__next__()
    try:
        return iterator.__next__()
    except StopIteration:
        return default


@models(map, pure=False)
def _map(function: Any, first: Any, *more: Any) -> Iterator:
    if not more:
        return (function(item) for item in first)
    return (function(*row) for row in zip(first, *more))  # noqa: B905


@models(filter, pure=False)
def _filter(test: Any, items: Any) -> Iterator:
    return (item for item in items if (item if test is None else test(item)))


@models(itertools.chain, pure=False)
def _chain(*parts: Any) -> Iterator:
    return (item for part in parts for item in part)


@models(itertools.chain.from_iterable, pure=False)
def _chain_from(parts: Any) -> Iterator:
    return (item for part in parts for item in part)


@models(itertools.product)
def _product(*parts: Any, repeat: int = 1) -> Any:
    rows = [()]
    for part in [tuple(part) for part in parts] * repeat:
        rows = [(*row, item) for row in rows for item in part]
    return iter(rows)


@models(functools.reduce, pure=False)
def _reduce(function: Any, items: Any, total: Any = Nothing) -> Any:
    for item in items:
        total = item if total is Nothing else function(total, item)
    if total is Nothing:
        raise TypeError("reduce() of empty iterable with no initial value")
    return total
