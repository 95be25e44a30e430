"""Running pure library functions for real, at compile time, when all their arguments are known."""

import builtins
import collections
import enum
import itertools
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.heap.initial_heap import DICT_TYPES, IMMUTABLE
from gymjax._compiler.heap.memory import read_array
from gymjax._compiler.rules import impure, left_out
from gymjax._compiler.rules.containers import mappings
from gymjax._compiler.rules.containers.mapping_order import set_order
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.iteration import iterators
from gymjax._compiler.rules.ndarray import error_modes, memory_order
from gymjax._compiler.values.abstract import (
    MISSING,
    Array,
    DictObject,
    Entries,
    GuardedUnion,
    ListObject,
    Scalar,
    Symbolic,
    UnrolledSequence,
    Value,
    is_known,
    rebuild_tuple,
    scalar,
)
from gymjax._compiler.values.trees import Leaf, PaddedSequence
from gymjax._objects.origin import OPAQUE, origin_of_module

_PURE_MODULES = (
    *("math", "cmath", "numpy", "operator", "_operator", "statistics", "string", "fractions"),
    *("scipy.special", "scipy.linalg", "scipy.spatial.distance", "scipy.signal", "scipy.ndimage"),
    *("itertools", "re", "textwrap", "posixpath", "colorsys"),
)
_IN_PLACE_METHODS = frozenset(
    ("resize", "sort", "fill", "partition", "byteswap", "setfield", "itemset", "__setitem__")
)
_PURE_BUILTINS = (ascii, bin, bytes, chr, complex, format, frozenset, hex, oct, ord, repr, str)
_MAX_ITEMS = 1_000_000
# Making a longer sequence counts as work.
_FEW_ITEMS = 10_000
_VIEW = frozenset(["a view that NumPy made"])


class NotKnown(Exception):
    """A value depends on the run."""


def is_pure(function: Any) -> bool:
    """Whether a call changes nothing, and its result depends on its arguments alone."""
    if impure.is_listed(function):
        return False
    if isinstance(function, np.ufunc) or function in _PURE_BUILTINS:
        return True
    if isinstance(function, type) and issubclass(function, BaseException):
        return False
    receiver = getattr(function, "__self__", None)
    if receiver is not None and not isinstance(receiver, types.ModuleType):
        owner = receiver if isinstance(receiver, type) else type(receiver)
        return _is_value_type(owner)
    owner = getattr(function, "__objclass__", None)
    if owner is not None:
        if owner is np.ndarray:
            return function.__name__ not in _IN_PLACE_METHODS
        return _is_value_type(owner)
    module = getattr(function, "__module__", None) or ""
    inside = any(module == name or module.startswith(name + ".") for name in _PURE_MODULES)
    # The env's own function may have taken a library's name, by `functools.wraps`.
    home = (
        function.__globals__.get("__name__", "") if type(function) is types.FunctionType else None
    )
    return inside and origin_of_module(home or module) in OPAQUE


def _is_value_type(cls: type) -> bool:
    excluded = (types.FunctionType, types.ModuleType, property, type)
    plain = issubclass(cls, (*IMMUTABLE, tuple)) and not issubclass(cls, excluded)
    return plain and not cls.__module__.startswith("pathlib")


def _may_act(value: Any) -> bool:
    """Whether `value` is a function that the library must not be given to call."""
    if isinstance(value, types.BuiltinFunctionType) and value.__self__ is builtins:
        return impure.is_listed(value)
    kinds = (types.FunctionType, types.BuiltinFunctionType, np.ufunc)
    return isinstance(value, kinds) and not is_pure(value)


class ConstEval:
    """Converts arguments to real objects, and the result back, keeping identities.

    With `pinning`, params count as known, and are fixed at their defaults.
    """

    def __init__(self, ctx: Context, pinning: bool = False) -> None:
        self._ctx = ctx
        self._pinning = pinning
        self._originals: dict[int, tuple[Any, Value]] = {}

    def run(self, function: Any, args: tuple, kwargs: Mapping[str, Value]) -> Value:
        """Raises `NotKnown`, having done nothing, if an argument is not known."""
        real_args = [self.real(arg) for arg in args]
        real_kwargs = {name: self.real(arg) for name, arg in kwargs.items()}
        with error_modes.in_force(self._ctx, getattr(function, "__name__", "a call")):
            result = self._ctx.call_concrete(function, *real_args, **real_kwargs)
            if impure.reads_the_clock(function, [*real_args, *real_kwargs.values()], result):
                return left_out.like(self._ctx, left_out.no_clock(self._ctx), result)
            return self.value(result)

    def real(self, value: Value) -> Any:
        if isinstance(value, tuple):
            return rebuild_tuple(type(value), map(self.real, value))
        if isinstance(value, slice):
            return slice(*self.real((value.start, value.stop, value.step)))
        if _may_act(value):
            raise NotKnown
        if isinstance(value, np.ndarray):
            # This is a copy of the program's array, so a write to it would be lost.
            value = value.view()
            value.flags.writeable = False
        if not isinstance(value, Symbolic):
            return value
        if isinstance(value, Scalar):
            return scalar(ir.const(self._data(value.node)), value.type)
        if isinstance(value, GuardedUnion) and not isinstance(
            self._ctx.resolve(value), GuardedUnion
        ):
            return self.real(self._ctx.resolve(value))
        real = self._container(value)
        self._originals[id(real)] = (real, value)
        return real

    def _data(self, node: ir.Node) -> np.ndarray:
        if node.runtime or not (node.is_const or self._pinning):
            raise NotKnown
        return self._ctx.known_node(node, "")

    def _container(self, value: Value) -> Any:
        if isinstance(value, Array) and not value.extents:
            return self._data(read_array(self._ctx, value)).view()
        content = self._ctx.read(value.cell) if isinstance(value, ListObject | DictObject) else None
        if isinstance(value, ListObject) and value.maxlen is None:
            if isinstance(content, UnrolledSequence) and content.length.is_const:
                return value.cls(map(self.real, content.items))
            if (
                isinstance(content, PaddedSequence)
                and type(content.item) is Leaf
                and content.item.type
            ):
                data = self._data(content.item.node)[: int(self._data(content.length))]
                return value.cls(map(content.item.type, data))
        if not (isinstance(value, DictObject) and isinstance(content, Entries)):
            raise NotKnown
        if value.cls is set:
            return self._set(value, content)
        if content.ordered and value.cls is dict:
            pairs = content.items.items()
            return {self.real(k): self.real(v) for k, v in pairs if v is not MISSING}
        raise NotKnown

    def _set(self, value: DictObject, content: Entries) -> set:
        """A real set, if one can be made that gives its items in the original's order."""
        order = set_order(value, content)
        if order is None or any(content.items[key] is not None for key in order):
            raise NotKnown
        members = [self.real(key) for key in order]
        if list(set(members)) != members:
            raise NotKnown
        return set(members)

    def value(self, real: Any) -> Value:
        ctx = self._ctx
        if id(real) in self._originals:
            return self._originals[id(real)][1]
        self._spend_on(real)
        if isinstance(real, tuple):
            return rebuild_tuple(type(real), map(self.value, real))
        if type(real) is np.ndarray:
            return self._array(real)
        if type(real) in (list, collections.deque):
            return ctx.new_list(
                list(map(self.value, real)), type(real), getattr(real, "maxlen", None)
            )
        if type(real) is set:
            # The sets that we pass in have the right order, but not the original's hash table.
            derived = any(type(each) is set for each, _ in self._originals.values())
            return mappings.new_set(ctx, real, in_order=not derived)
        if type(real) in DICT_TYPES:
            return mappings.new_dict(ctx, [(k, self.value(v)) for k, v in real.items()], type(real))
        if isinstance(real, Iterator):
            items = list(itertools.islice(real, _MAX_ITEMS + 1))
            if len(items) > _MAX_ITEMS:
                ctx.refuse(f"This iterator gives more than {_MAX_ITEMS:,} items.")
            made = iterators.iterate(ctx, tuple(map(self.value, items)))
            sources = [value for _, value in self._originals.values()]
            is_eager = isinstance(real, itertools.product)
            return made if is_eager else iterators.while_unchanged(ctx, made, sources)
        if isinstance(real, (*IMMUTABLE, enum.Enum, types.BuiltinFunctionType)) and is_known(real):
            return real
        if ctx.heap.stand_in(real) is real:
            return real
        return ctx.poison(f"A {type(real).__name__} object cannot be compiled.", inert=False)

    def _spend_on(self, real: Any) -> None:
        if isinstance(real, str | bytes | tuple | list) and len(real) > _FEW_ITEMS:
            self._ctx.spend(len(real) // 4)

    def _array(self, real: np.ndarray) -> Value:
        if real.dtype == object and any(id(item) in self._originals for item in real.flat):
            # It holds our copies, so a write through it would miss the real objects.
            return self._ctx.poison("An array of lists or dicts is not compiled.", inert=False)
        self._ctx.heap.sizes.require_room(real.shape)
        array = self._ctx.new_array(ir.const(real))
        for other, value in self._originals.values():
            if isinstance(value, Array) and np.may_share_memory(real, other):
                array.buffer.copied |= _VIEW
                value.buffer.copied |= _VIEW
        return array if real.flags.c_contiguous else memory_order.unordered(array)


class _Probe(ConstEval):
    """Converts as a call would, but fixes no param."""

    def _data(self, node: ir.Node) -> np.ndarray:
        if node.runtime or node.poison:
            raise NotKnown
        return np.zeros(node.shape, node.dtype)


def need_only_params(ctx: Context, values: tuple) -> bool:
    """Whether `values` would be known if the params were."""
    try:
        _Probe(ctx).real(values)
    except NotKnown:
        return False
    return True
