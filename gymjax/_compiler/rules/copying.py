"""`copy.copy` and `copy.deepcopy`."""

import copy
import dataclasses
import random
import types
from typing import Any

import attrs
import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.heap.values import (
    Array,
    BoundMethod,
    DictObject,
    Entries,
    HeapObject,
    Instance,
    ListObject,
    Slots,
    Transient,
    Union,
    Unusable,
    Value,
    is_immutable,
    rebuild_tuple,
    type_of,
)
from gymjax._compiler.heap.world import class_attribute
from gymjax._compiler.rules import attributes, mappings, native, sequences
from gymjax._compiler.rules.classes import attribute_names, has_source
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.registry import lowers

_PICKLING_HOOKS = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__")
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


class _Copier:
    """One call of `copy` or `deepcopy`."""

    def __init__(self, ctx: Context, deep: bool) -> None:
        self._ctx = ctx
        self._deep = deep
        self._memo: dict[Any, Value] = {}
        # Objects from lists of run-time length have no identity that the memo could go by.
        self._picked: list[HeapObject] = []
        self._listed: list[HeapObject] = []

    def copy(self, value: Value) -> Value:
        value = self._ctx.resolve(value)
        if isinstance(value, Union):
            return Union(tuple((guard, self.copy(option)) for guard, option in value.options))
        if isinstance(value, tuple):
            return rebuild_tuple(type(value), map(self._part, value))
        if isinstance(value, BoundMethod):
            return BoundMethod(value.function, self._part(value.receiver))
        if isinstance(value, Transient) and value.cls is not types.FunctionType:
            return self._ctx.unusable("Copying an iterator is not compiled.", inert=False)
        if isinstance(value, _GENERATORS):
            return self._ctx.unusable("Copying a random generator is not compiled.", inert=False)
        if not isinstance(value, HeapObject | Array):
            return value
        if value in self._memo:
            return self._memo[value]
        if isinstance(value, HeapObject) and (value.row or value.copied):
            self._note(value, self._picked)
        return self._instance(value) if isinstance(value, Instance) else self._container(value)

    def _part(self, value: Value) -> Value:
        return self.copy(value) if self._deep else value

    def _note(self, value: HeapObject, group: list[HeapObject]) -> None:
        """Make sure that `value` is not one that was already copied under another name."""
        others = self._listed if group is self._picked else self._listed + self._picked
        if isinstance(value, Instance) and any(other.cls is value.cls for other in others):
            self._ctx.refuse(
                f"This copies `{value.cls.__name__}` objects from a list whose length varies, and "
                "others that may be the same ones.",
                "Copy the list by itself.",
            )
        for other in self._picked if group is self._picked else ():
            if value.row and other.row and value.row[0] is other.row[0]:
                distinct = ir.not_(ir.equal(value.row[1], other.row[1]))
                self._ctx.require(distinct, "Copying one object twice over is not compiled here.")
        group.append(value)

    def _container(self, value: Any) -> Value:
        ctx = self._ctx
        if type_of(value) is tuple:
            made = ctx.new_list(ctx.read(value.cell), tuple)
        else:
            made = ctx.call(attributes.get_attribute(ctx, value, "copy"))
        self._memo[value] = made
        if self._deep and isinstance(made, ListObject | DictObject):
            ctx.write(made.cell, self._content(ctx.read(made.cell)))
        return made

    def _content(self, content: Any) -> Any:
        ctx = self._ctx
        if isinstance(content, Entries):
            return Entries({k: self.copy(v) for k, v in content.items.items()}, content.ordered)
        if isinstance(content, Slots):
            return Slots(tuple(map(self.copy, content.items)), content.length)
        if isinstance(content, Unusable) or not content.capacity:
            return content
        sample = sequences.any_item(ctx, content)
        if is_immutable(sample):
            return content
        if isinstance(sample, HeapObject):
            self._note(sample, self._listed)
        return ctx.read(ctx.call(_deep_items, ctx.new_list(content)).cell)

    def _instance(self, value: Instance) -> Value:
        ctx, cls = self._ctx, value.cls
        hook = "__deepcopy__" if self._deep else "__copy__"
        if attributes.has_method(value, hook):
            memo = [mappings.new_dict(ctx, ())] if self._deep else []
            self._memo[value] = attributes.call_method(ctx, value, hook, *memo)
            return self._memo[value]
        generated = attrs.has(cls) or dataclasses.is_dataclass(cls)
        custom = any(has_source(class_attribute(cls, name)) for name in _PICKLING_HOOKS)
        foreign = native.is_library(cls) and cls is not types.SimpleNamespace
        if foreign or (custom and not generated):
            cause = f"A `{cls.__name__}` copies itself in its own way, which is not compiled."
            return ctx.unusable(cause, inert=False)
        made = self._memo[value] = Instance(cls, ctx.path.segment)
        for name in attribute_names(ctx, value):
            part = self._part(ctx.read(ctx.attribute_cell(value, name)))
            ctx.write(ctx.attribute_cell(made, name), part)
        return ctx.create(made)


def _deep_items(sequence: Any) -> list:
    return [copy.deepcopy(item) for item in sequence]


@lowers(copy.copy, pure=False)
def _copy(ctx: Context, value: Value) -> Value:
    return _Copier(ctx, deep=False).copy(value)


@lowers(copy.deepcopy, pure=False)
def _deepcopy(ctx: Context, value: Value) -> Value:
    return _Copier(ctx, deep=True).copy(value)
