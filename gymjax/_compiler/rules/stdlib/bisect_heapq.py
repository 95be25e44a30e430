"""`bisect` and `heapq`. A heap's list is visible, so items must move just as CPython moves them."""

import bisect
import heapq
from typing import Any

from gymjax._compiler.rules.registry import polyfill


def _search(items: Any, goes_left: Any, lo: int, hi: int | None, key: Any) -> int:
    if lo < 0:
        raise ValueError("lo must be non-negative")
    end = len(items) if hi is None else hi
    while lo < end:
        middle = (lo + end) // 2
        if goes_left(items[middle] if key is None else key(items[middle])):
            end = middle
        else:
            lo = middle + 1
    return lo


@polyfill(bisect.bisect_right)
def _right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
    return _search(a, lambda item: x < item, lo, hi, key)


@polyfill(bisect.bisect_left)
def _left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
    return _search(a, lambda item: not item < x, lo, hi, key)


@polyfill(bisect.insort_right, pure=False)
def _insort_right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
    a.insert(_right(a, x if key is None else key(x), lo, hi, key=key), x)


@polyfill(bisect.insort_left, pure=False)
def _insort_left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
    a.insert(_left(a, x if key is None else key(x), lo, hi, key=key), x)


def _rise(heap: list, item: Any, hole: int, top: int) -> None:
    """Put `item` at `hole`, or as far above it as it belongs, up to `top`."""
    while hole > top and item < heap[(hole - 1) // 2]:
        heap[hole] = heap[(hole - 1) // 2]
        hole = (hole - 1) // 2
    heap[hole] = item


def _replace(heap: list, item: Any, top: int) -> None:
    """Let the hole at `top` sink to a leaf, and `item` rise from there."""
    hole = top
    while (child := 2 * hole + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[hole] = heap[child]
        hole = child
    _rise(heap, item, hole, top)


@polyfill(heapq.heappush, pure=False)
def _push(heap: list, item: Any) -> None:
    heap.append(item)
    _rise(heap, item, len(heap) - 1, 0)


@polyfill(heapq.heapreplace, pure=False)
def _pop_then_push(heap: list, item: Any) -> Any:
    smallest = heap[0]
    _replace(heap, item, 0)
    return smallest


@polyfill(heapq.heappop, pure=False)
def _pop(heap: list) -> Any:
    last = heap.pop()
    return _pop_then_push(heap, last) if heap else last


@polyfill(heapq.heappushpop, pure=False)
def _push_then_pop(heap: list, item: Any) -> Any:
    return _pop_then_push(heap, item) if heap and heap[0] < item else item


@polyfill(heapq.heapify, pure=False)
def _heapify(heap: list) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _replace(heap, heap[top], top)


@polyfill(heapq.nsmallest)
def _smallest(n: int, iterable: Any, key: Any = None) -> list:
    return sorted(iterable, key=key)[: max(n, 0)]


@polyfill(heapq.nlargest)
def _largest(n: int, iterable: Any, key: Any = None) -> list:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]
