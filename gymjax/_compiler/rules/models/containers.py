"""The methods of lists, deques and dicts that are plain Python over the basic ones."""

from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

from gymjax._compiler.rules.items import position_of
from gymjax._compiler.rules.mappings import empty
from gymjax._compiler.rules.models.iterables import Nothing
from gymjax._compiler.rules.registry import models


@models(list.index, tuple.index, deque.index)
def _index(items: Any, wanted: Any) -> int:
    return position_of(items, wanted)


@models(list.count, tuple.count, deque.count)
def _count(items: Any, wanted: Any) -> int:
    return sum([1 if item == wanted else 0 for item in items])


@models(list.remove, deque.remove, pure=False)
def _remove(items: Any, wanted: Any) -> None:
    del items[position_of(items, wanted)]


@models(deque.appendleft, pure=False)
def _append_left(items: deque, item: Any) -> None:
    if items.maxlen == 0:
        return
    if len(items) == items.maxlen:
        items.pop()
    items.insert(0, item)


@models(deque.extendleft, pure=False)
def _extend_left(items: deque, more: Any) -> None:
    for item in list(more):
        items.appendleft(item)


@models(deque.rotate, pure=False)
def _rotate(items: deque, steps: int = 1) -> None:
    old = list(items)
    if old:
        items.clear()
        items.extend([old[(position - steps) % len(old)] for position in range(len(old))])


@models(dict, pure=False)
def _dict(*others: Any, **named: Any) -> dict:
    made = empty(dict)
    made.update(*others, **named)
    return made


@models(OrderedDict, pure=False)
def _ordered_dict(*others: Any, **named: Any) -> dict:
    made = empty(OrderedDict)
    made.update(*others, **named)
    return made


@models(defaultdict, pure=False)
def _default_dict(factory: Any = None, *others: Any) -> dict:
    made = empty(defaultdict, factory)
    made.update(*others)
    return made


@models(Counter, pure=False)
def _counter(items: Any = ()) -> dict:
    made = empty(Counter)
    for item in items:
        made[item] += items[item] if isinstance(items, dict) else 1
    return made


@models(dict.fromkeys, pure=False)
def _from_keys(keys: Any, value: Any = None) -> dict:
    return {key: value for key in keys}


@models(dict.update, OrderedDict.update, pure=False)
def _update(mapping: dict, other: Any = (), /, **named: Any) -> None:
    for key, value in other.items() if hasattr(other, "keys") else other:
        mapping[key] = value
    for key, value in named.items():
        mapping[key] = value


@models(dict.setdefault, OrderedDict.setdefault, pure=False)
def _set_default(mapping: dict, key: Any, default: Any = None) -> Any:
    if key not in mapping:
        mapping[key] = default
    return mapping[key]


@models(dict.pop, OrderedDict.pop, pure=False)
def _pop(mapping: dict, key: Any, default: Any = Nothing) -> Any:
    if default is not Nothing and key not in mapping:
        return default
    if key not in mapping:
        raise KeyError(key)
    value = mapping[key]
    del mapping[key]
    return value
