"""What a policy can read without being handed it: closures, globals and class attributes."""

import functools
import inspect
import sys
import types
from collections.abc import Hashable, Iterator
from typing import Any

from gymjax._core.clone import names_in
from gymjax._core.value_key import value_key

# Python adds this to a class when one of its instances is first copied.
_BOOKKEEPING = ("__slotnames__",)


def surroundings_key(structure: Any, fixed: list) -> Hashable:
    """A key for the variables that the policy's functions and methods name."""
    roots = [*fixed, *_static_parts(structure)]
    return value_key(list(_named_values(roots, (), {})))


def _static_parts(structure: Any) -> Iterator[Any]:
    if node := structure.node_data():
        yield from node
    for child in structure.children():
        yield from _static_parts(child)


def _named_values(values: Any, names: tuple[str, ...], seen: dict) -> Iterator[Any]:
    """`values`, and whatever the user's code among them reaches. `names` are those in use."""
    for value in values:
        yield value
        visit = id(value), names if isinstance(value, types.ModuleType) else ()
        if visit not in seen:
            seen[visit] = value
            is_function = isinstance(value, types.FunctionType)
            own = tuple(sorted(names_in(value.__code__))) if is_function else names
            yield from _named_values(_references(value, own), own, seen)


def _references(value: Any, names: tuple[str, ...]) -> list:
    match value:
        case tuple() | list():
            return list(value)
        case dict():
            return list(value.values())
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case types.MethodType():
            return [value.__func__, value.__self__]
        case staticmethod() | classmethod():
            return [value.__func__]
        case property():
            return [value.fget]
        case types.FunctionType():
            # A library's decorator holds the user's function in a cell.
            named = () if _is_library(value) else map(value.__globals__.get, names)
            return [*named, *_cell_values(value), value.__defaults__, value.__kwdefaults__]
        case types.ModuleType() if not _is_library(value):
            return list(map(vars(value).get, names))
        case type() if not _is_library(value):
            members = [member for name, member in vars(value).items() if name not in _BOOKKEEPING]
            return [*members, *value.__bases__]
        case _ if not _is_library(type(value)):
            return [type(value), getattr(value, "__dict__", None)]
    return []


def _cell_values(function: types.FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # The variable is not assigned yet.
            continue


def _is_library(value: Any) -> bool:
    module = inspect.getmodule(value)
    package = getattr(module, "__name__", "").partition(".")[0]
    installed = "-packages" in (getattr(module, "__file__", None) or "")
    return installed or package in sys.stdlib_module_names or package == "gymjax"
