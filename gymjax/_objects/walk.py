"""The one walk over live Python objects. Each caller says how far it goes."""

import collections
import functools
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from gymjax._objects.variables import attributes_of, value_of

# Values that refer to nothing.
ATOMS = frozenset(
    {type(None), bool, int, float, complex, str, bytes, range, object, types.EllipsisType}
    | set(np.sctypeDict.values()) - {np.void}
)
CACHE = type(functools.cache(id))
_COLLECTIONS = (list, tuple, set, frozenset, collections.deque)
# What can be called, and the attributes that say what a call does.
_LINKS: dict[type, tuple[str, ...]] = {
    types.FunctionType: ("__defaults__", "__kwdefaults__", "__closure__"),
    types.MethodType: ("__func__", "__self__"),
    types.BuiltinMethodType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    **dict.fromkeys((staticmethod, classmethod, CACHE), ("__wrapped__",)),
}


def items_of(value: Any) -> list[tuple[Any, Any]]:
    """The keys or positions of a container, each with its item. Other values have none."""
    kind = type(value)
    if issubclass(kind, collections.OrderedDict | types.MappingProxyType):
        return list(value.items())
    if issubclass(kind, dict):
        return list(dict.items(value))
    if issubclass(kind, np.ndarray) and value.dtype == object:
        return list(np.ndenumerate(value))
    return list(enumerate(value)) if issubclass(kind, _COLLECTIONS) else []


def links_of(value: Any) -> Mapping[str, Any]:
    """By attribute, what a function, a method, a closure's cell or the like is made of."""
    if type(value) is types.CellType:
        return {"cell_contents": value_of(value, "cell_contents")}
    names = next((_LINKS[base] for base in type(value).__mro__ if base in _LINKS), ())
    return {name: getattr(value, name) for name in names}


def references(value: Any, with_attributes: bool) -> list[Any]:
    """The items and links of `value`, and its attributes. A class or a module has none."""
    if issubclass(type(value), type | types.ModuleType):
        return []
    attributes = attributes_of(value).values() if with_attributes else ()
    return [*(item for _, item in items_of(value)), *links_of(value).values(), *attributes]


def reachable(
    roots: Iterable[Any], parts: Callable[[Any], Iterable[Any]], seen: set[int] | None = None
) -> list[Any]:
    """`roots` and all that `parts` leads to, nearest first, but for atoms and those `seen`."""
    found, pending = [], collections.deque(roots)
    seen = set() if seen is None else seen
    while pending:
        value = pending.popleft()
        if (kind := type(value)) not in ATOMS and id(value) not in seen:
            seen.add(id(value))
            found.append(value)
            # Most of a large env is plain containers, which every caller goes into.
            is_plain = kind is list or kind is tuple
            pending.extend(value if is_plain else value.values() if kind is dict else parts(value))
    return found


def is_classes_own(method: types.MethodType) -> bool:
    """Whether the function of a bound method is that of the object's class."""
    name = getattr(method.__func__, "__name__", "")
    return getattr(type(method.__self__), name, None) is method.__func__


def names_in(code: types.CodeType) -> set[str]:
    """The globals and attributes that `code` spells out."""
    nested = (names_in(const) for const in code.co_consts if isinstance(const, types.CodeType))
    return set(code.co_names).union(*nested)
