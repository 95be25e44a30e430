"""Builtins that combine the items of an iterable."""

import math
import operator
from typing import Any

import numpy as np

from gymjax._compiler.rules.containers.lists import reorder
from gymjax._compiler.rules.containers.mapping_views import for_ranking, in_any_order
from gymjax._compiler.rules.iteration.iterables import Nothing
from gymjax._compiler.rules.iteration.whole_lists import (
    as_vector,
    keys_for_sorting,
    like_items,
    sorting_order,
)
from gymjax._compiler.rules.registry import polyfill


@polyfill(sum)
def _sum(items: Any, /, start: Any = 0) -> Any:
    vector = as_vector(items)
    if vector is not None and vector.dtype.itemsize == 8:
        return start + like_items(vector.sum(), items) if len(vector) else start
    for item in items if isinstance(start, list | tuple) else in_any_order(items):
        start = start + item
    return start


@polyfill(math.prod)
def _product(items: Any, /, *, start: Any = 1) -> Any:
    for item in in_any_order(items):
        start = start * item
    return start


@polyfill(any)
def _any(items: Any, /) -> bool:
    vector = as_vector(items)
    if vector is not None:
        return bool(vector.any())
    for item in in_any_order(items):  # noqa: SIM110
        if item:
            return True
    return False


@polyfill(all)
def _all(items: Any, /) -> bool:
    vector = as_vector(items)
    if vector is not None:
        return bool(vector.all())
    for item in in_any_order(items):  # noqa: SIM110
        if not item:
            return False
    return True


def _extreme(better: Any, of_vector: Any, args: tuple, key: Any, default: Any) -> Any:
    if len(args) != 1 and default is not Nothing:
        raise TypeError("a default cannot be given with several positional arguments")
    items = args[0] if len(args) == 1 else args
    vector = as_vector(items) if key is None else None
    if vector is not None and vector.dtype.kind != "f" and (len(vector) or default is Nothing):
        return like_items(of_vector(vector), items)
    best = best_score = Nothing
    for item in for_ranking(items) if key is None else items:
        score = item if key is None else key(item)
        if best_score is Nothing or better(score, best_score):
            best, best_score = item, score
    if best is not Nothing:
        return best
    if default is Nothing:
        raise ValueError("the iterable is empty")
    return default


@polyfill(min)
def _min(*args: Any, key: Any = None, default: Any = Nothing) -> Any:
    if len(args) == 2 and key is None and default is Nothing:
        return args[1] if args[1] < args[0] else args[0]
    return _extreme(operator.lt, np.min, args, key, default)


@polyfill(max)
def _max(*args: Any, key: Any = None, default: Any = Nothing) -> Any:
    if len(args) == 2 and key is None and default is Nothing:
        return args[1] if args[1] > args[0] else args[0]
    return _extreme(operator.gt, np.max, args, key, default)


@polyfill(list.sort, pure=False)
def _sort(items: list, /, *, key: Any = None, reverse: bool = False) -> None:
    keys = items if key is None else keys_for_sorting(items, key)
    order = sorting_order(keys, reverse)
    reorder(items, _order_by_comparing(keys, reverse) if order is None else order)


def _order_by_comparing(keys: list, reverse: bool) -> list[int]:
    """The stable order for keys that only `<` can rank: each goes after those that precede it."""
    order = [-1 for _ in keys]
    for i, key in enumerate(keys):
        place = 0
        for j, other in enumerate(keys):
            if i != j:
                first, second = (other, key) if j < i else (key, other)
                swapped = first < second if reverse else second < first
                place += bool(swapped) == (j > i)
        order[place] = i
    if -1 in order:
        raise NotImplementedError("These items have no consistent order.")
    return order


@polyfill(sorted)
def _sorted(items: Any, /, *, key: Any = None, reverse: bool = False) -> list:
    result = list(for_ranking(items) if key is None else items)
    result.sort(key=key, reverse=reverse)
    return result


@polyfill(divmod, np.divmod)
def _divmod(a: Any, b: Any) -> tuple:
    return a // b, a % b
