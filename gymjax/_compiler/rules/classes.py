"""Making objects, and asking about their classes."""

import builtins
import copy
import dataclasses
import enum
import functools
import inspect
import operator
import types
import typing
from collections.abc import Callable
from typing import Any

import attrs

from gymjax._compiler import ir
from gymjax._compiler.heap import merge
from gymjax._compiler.heap.values import (
    MISSING,
    Array,
    DictObject,
    Entries,
    HeapObject,
    Instance,
    ListObject,
    Place,
    Slots,
    Symbolic,
    Union,
    Unusable,
    Value,
    guard_of,
    is_immutable,
    is_known,
    rebuild_tuple,
    scalar,
    type_of,
)
from gymjax._compiler.heap.world import class_attribute, defining_class
from gymjax._compiler.rules import attributes, mappings, native, operators, sequences
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.registry import lowers, models


def construct(ctx: Context, cls: type, args: tuple, kwargs: dict) -> Value:
    """`cls(*args, **kwargs)` for a class without a rule."""
    if isinstance(cls, enum.EnumMeta) and len(args) == 1:
        return _enum_member(ctx, cls, args[0])
    if issubclass(cls, tuple) and hasattr(cls, "_fields") and not _has_source(cls.__new__):
        return _named_tuple(ctx, cls, args, kwargs)
    is_exception = issubclass(cls, BaseException)
    custom = _has_source(cls.__new__) or _has_source(type(cls).__call__)
    if custom or not (
        is_exception
        or (cls.__new__ is object.__new__ and not native.is_library(cls))
        or cls is object
    ):
        ctx.refuse(
            f"A `{cls.__name__}` cannot be made in compiled code.",
            'Make it in __init__, or pass backend="host".',
        )
    if getattr(cls, "__abstractmethods__", None):
        ctx.throw(TypeError, f"Can't instantiate abstract class {cls.__name__}")
    instance = Instance(cls, ctx.path.segment)
    instance.sites = frozenset([ctx.site])
    if is_exception:
        _set_args(ctx, instance, *args)
    if isinstance(cls.__init__, types.FunctionType):
        ctx.call(cls.__init__, instance, *args, **kwargs)
    elif (args or kwargs) and not is_exception:
        ctx.throw(TypeError, f"{cls.__name__}() takes no arguments")
    return ctx.create(instance)


def _has_source(function: Any) -> bool:
    return isinstance(
        function, types.FunctionType
    ) and not function.__code__.co_filename.startswith("<string")


def _set_args(ctx: Context, exception: Instance, *args: Value) -> None:
    ctx.write(ctx.attribute_cell(exception, "args"), args)


lowers(
    *{
        k.__init__
        for k in vars(builtins).values()
        if isinstance(k, type) and issubclass(k, BaseException)
    },
    pure=False,
)(_set_args)
lowers(object.__init__, pure=False)(lambda ctx, instance: None)


def _enum_member(ctx: Context, cls: Any, value: Value) -> Value:
    def one(each: Value) -> Value:
        if is_known(each) or issubclass(cls, enum.Flag) or "_missing_" in vars(cls):
            return ctx.attempt(cls, ctx.known(each))
        values = [ctx.world.value(member.value, Place(cls, cls.__name__)) for member in cls]
        options = [
            (operators.equal(ctx, each, v), member) for v, member in zip(values, cls, strict=True)
        ]
        ctx.fail_if(
            ir.not_(ir.or_(*(hit for hit, _ in options))), ValueError, f"not a valid {cls.__name__}"
        )
        return merge.first_of(options)

    return ctx.each(value, one)


def _named_tuple(ctx: Context, cls: Any, args: tuple, kwargs: dict) -> tuple:
    # Its generated constructor only stores what it is given.
    made = ctx.attempt(cls, *args, **kwargs)
    place = Place(cls, cls.__name__)
    given = [*args, *kwargs.values()]
    return rebuild_tuple(
        cls, (v if any(v is g for g in given) else ctx.world.value(v, place) for v in made)
    )


def generated_method(function: types.FunctionType, args: tuple) -> Callable[..., Value] | None:
    """The rule for a method that dataclasses, attrs or namedtuple wrote, if `function` is one."""
    file, name = function.__code__.co_filename, function.__name__
    if name in ("_replace", "_asdict") and function.__module__ == "collections":
        return _replace_fields if name == "_replace" else _tuple_as_dict
    if (
        not file.startswith(("<string>", "<attrs generated"))
        or not args
        or not isinstance(args[0], Instance)
    ):
        return None
    owner = next((base for base in args[0].cls.__mro__ if vars(base).get(name) is function), None)
    if owner is None or not (dataclasses.is_dataclass(owner) or attrs.has(owner)):
        return None
    if name == "__init__":
        return functools.partial(_initialise, function, owner)
    return (
        functools.partial(_compare_fields, owner, name)
        if name.strip("_") in operators.BINARY
        else None
    )


def _replace_fields(ctx: Context, fields: Any, /, **changes: Value) -> Value:
    return ctx.attempt(fields._replace, **changes)


def _tuple_as_dict(ctx: Context, fields: Any) -> Value:
    return mappings.new_dict(ctx, zip(fields._fields, fields, strict=True))


def _fields(cls: type) -> tuple:
    return attrs.fields(cls) if attrs.has(cls) else dataclasses.fields(cls)


def _initialise(
    function: Any, cls: type, ctx: Context, instance: Instance, /, *args: Value, **kwargs: Value
) -> None:
    given = ctx.attempt(inspect.signature(function).bind, instance, *args, **kwargs).arguments
    fields = _fields(cls)
    if len(getattr(cls, "__dataclass_fields__", fields)) != len(fields) and len(given) > 1 + sum(
        f.init for f in fields
    ):
        ctx.refuse(f"`{cls.__name__}` has an InitVar, which is not compiled.")
    for field in fields:
        value = given.get(getattr(field, "alias", field.name), MISSING) if field.init else MISSING
        value = _default(ctx, cls, field, instance) if value is MISSING else value
        if getattr(field, "converter", None) is not None:
            value = ctx.call(ctx.world.value(field.converter, Place(cls, cls.__name__)), value)
        if value is not MISSING:
            ctx.call(object.__setattr__, instance, field.name, value)
    for field in fields:
        if getattr(field, "validator", None) is not None:
            validator, about = (
                ctx.world.value(v, Place(cls, cls.__name__)) for v in (field.validator, field)
            )
            ctx.call(
                validator, instance, about, attributes.get_attribute(ctx, instance, field.name)
            )
    for hook in ("__post_init__", "__attrs_post_init__"):
        if hasattr(cls, hook):
            attributes.call_method(ctx, instance, hook)


def _default(ctx: Context, cls: type, field: Any, instance: Instance) -> Value:
    place = Place(cls, cls.__name__).attribute(field.name)
    factory = getattr(
        field.default, "factory", getattr(field, "default_factory", dataclasses.MISSING)
    )
    if factory is not dataclasses.MISSING:
        return ctx.call(
            ctx.world.value(factory, place),
            *[instance] * getattr(field.default, "takes_self", False),
        )
    absent = field.default is dataclasses.MISSING or field.default is attrs.NOTHING
    return MISSING if absent else ctx.world.value(field.default, place)


def _compare_fields(cls: type, name: str, ctx: Context, a: Instance, b: Value) -> Value:
    if type_of(ctx.usable(b)) is not a.cls:
        return NotImplemented
    names = [f.name for f in _fields(cls) if getattr(f, "compare", getattr(f, "eq", True))]
    if any(getattr(field, "eq_key", None) for field in _fields(cls)):
        ctx.refuse(f"`{cls.__name__}` compares its fields by a key, which is not compiled.")
    rows = [tuple(attributes.get_attribute(ctx, each, field) for field in names) for each in (a, b)]
    return operators.binary(ctx, name.strip("_"), *rows)


@lowers(dataclasses.replace, attrs.evolve, pure=False)
def _evolve(ctx: Context, instance: Value, /, **changes: Value) -> Value:
    instance = ctx.usable(instance)
    kept = {getattr(f, "alias", f.name): f.name for f in _fields(instance.cls) if f.init}
    kept = {
        k: attributes.get_attribute(ctx, instance, name)
        for k, name in kept.items()
        if k not in changes
    }
    return ctx.call(instance.cls, **kept, **changes)


@lowers(type, pure=False)
def _type(ctx: Context, value: Value) -> Value:
    return ctx.each(value, lambda each: each if isinstance(each, Unusable) else type_of(each))


@lowers(isinstance, pure=False)
def _isinstance(ctx: Context, value: Value, kinds: Value) -> Value:
    kinds, value = ctx.known(kinds, "The class"), ctx.resolve(value)
    lost = guard_of(value, lambda each: isinstance(each, Unusable))
    if lost.high:
        return ctx.each(
            value, lambda v: v if isinstance(v, Unusable) else _isinstance(ctx, v, kinds)
        )

    def test(each: Value) -> bool:
        if isinstance(each, Symbolic):
            return ctx.attempt(issubclass, type_of(each), kinds)
        return ctx.attempt(isinstance, each, kinds)

    return scalar(guard_of(value, test), bool)


@lowers(issubclass, pure=False)
def _issubclass(ctx: Context, cls: Value, kinds: Value) -> Value:
    return ctx.attempt(issubclass, ctx.known(cls), ctx.known(kinds))


@lowers(callable, pure=False)
def _callable(ctx: Context, value: Value) -> Value:
    return defining_class(type_of(ctx.usable(value)), "__call__") is not None


lowers(typing.cast, pure=False)(lambda ctx, kind, value: value)


@lowers(copy.copy, pure=False)
def _copy(ctx: Context, value: Value) -> Value:
    return _duplicate(ctx, value, "__copy__", lambda part: part, {})


@lowers(copy.deepcopy, pure=False)
def _deepcopy(ctx: Context, value: Value) -> Value:
    memo: dict[Any, Value] = {}

    def deep(part: Value) -> Value:
        return _duplicate(ctx, part, "__deepcopy__", deep, memo)

    return deep(value)


def _duplicate(
    ctx: Context, value: Value, hook: str, part: Callable[[Value], Value], memo: dict
) -> Value:
    value = ctx.resolve(value)
    if isinstance(value, Union):
        return Union(tuple((g, _duplicate(ctx, v, hook, part, memo)) for g, v in value.options))
    if isinstance(value, tuple):
        return rebuild_tuple(type(value), map(part, value))
    if not isinstance(value, HeapObject | Array):
        return value
    if value in memo:
        return memo[value]
    if isinstance(value, Instance):
        return _duplicate_instance(ctx, value, hook, part, memo)
    made = memo[value] = ctx.call(type_of(value).copy, value)
    if isinstance(value, ListObject | DictObject):
        content = ctx.read(made.cell)
        if isinstance(content, Entries):
            ctx.write(
                made.cell, Entries({k: part(v) for k, v in content.items.items()}, content.ordered)
            )
        elif isinstance(content, Slots):
            ctx.write(made.cell, Slots(tuple(map(part, content.items)), content.length))
        elif hook == "__deepcopy__" and not isinstance(content, Unusable) and content.capacity:
            if not is_immutable(sequences.any_item(ctx, content)):
                ctx.write(made.cell, ctx.read(ctx.call(_deep_items, value).cell))
    return made


def _deep_items(sequence: Any) -> list:
    return [copy.deepcopy(item) for item in sequence]


def _duplicate_instance(
    ctx: Context, value: Instance, hook: str, part: Callable, memo: dict
) -> Value:
    if attributes.has_method(value, hook):
        return attributes.call_method(
            ctx, value, hook, *[mappings.new_dict(ctx, ())] * (hook == "__deepcopy__")
        )
    custom = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__")
    custom_code = [class_attribute(value.cls, name) for name in custom]
    generated = attrs.has(value.cls) or dataclasses.is_dataclass(value.cls)
    if native.is_library(value.cls) or (any(map(_has_source, custom_code)) and not generated):
        return ctx.unusable(
            f"A `{value.cls.__name__}` copies itself in its own way, which is not compiled.",
            inert=False,
        )
    made = memo[value] = Instance(value.cls, ctx.path.segment)
    for name in attribute_names(ctx, value):
        ctx.write(ctx.attribute_cell(made, name), part(ctx.read(ctx.attribute_cell(value, name))))
    return ctx.create(made)


def attribute_names(ctx: Context, instance: Instance) -> list[str]:
    """The names under which an object may hold something itself."""
    slots = [
        k
        for base in instance.cls.__mro__
        for k, v in vars(base).items()
        if isinstance(v, types.MemberDescriptorType)
    ]
    pooled = instance.row[0].fields(ctx) if instance.row else []
    names = [*getattr(instance.source, "__dict__", ()), *slots, *pooled, *instance.attributes]
    return list(dict.fromkeys(names))


@models(functools.partial, pure=False)
def _partial(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return lambda *more, **others: function(*args, *more, **{**kwargs, **others})


@lowers(functools.partial.__call__, pure=False)
def _call_partial(ctx: Context, partial: Instance, /, *args: Value, **kwargs: Value) -> Value:
    function, first, named = (
        attributes.get_attribute(ctx, partial, k) for k in ("func", "args", "keywords")
    )
    return ctx.call(function, *first, *args, **(ctx.read(named.cell).items | kwargs))


@models(operator.itemgetter, pure=False)
def _itemgetter(first: Any, *more: Any) -> Any:
    return lambda x: (x[first], *[x[key] for key in more]) if more else x[first]


@models(operator.attrgetter, pure=False)
def _attrgetter(first: str, *more: str) -> Any:
    def get(x: Any, path: str) -> Any:
        for name in path.split("."):
            x = getattr(x, name)
        return x

    return lambda x: tuple(get(x, path) for path in (first, *more)) if more else get(x, first)
