"""attrs classes as frozen pytrees."""

import dataclasses
import functools
import inspect
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, dataclass_transform, overload

import attrs
import jax
import numpy as np

from gymjax._arguments import did_you_mean
from gymjax._core.static_value import StaticValue, fingerprint
from gymjax._pytree.leaves import is_traced, is_typed_key

T = TypeVar("T")

_STATIC_FLAG = "gymjax.static"
_ARRAYS = np.ndarray | np.generic | jax.Array
_IS_FROZEN: dict[type, bool] = {}  # Has every struct class.
_UNDER_CONSTRUCTION: set[int] = set()

_new = object.__new__
_set = object.__setattr__


def static(**kwargs: Any) -> Any:
    """Declare a field that is not traced: each distinct value compiles its own program.

    Takes the keywords of `attrs.field`, such as `default`, `factory` and `validator`.
    """
    metadata = {**(kwargs.pop("metadata", None) or {}), _STATIC_FLAG: True}
    return attrs.field(metadata=metadata, **kwargs)


@overload
def struct(cls: type[T], /, *, frozen: bool = True) -> type[T]: ...
@overload
def struct(*, frozen: bool = True) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(static, attrs.field))
def struct(cls: type | None = None, /, *, frozen: bool = True) -> Any:
    """Make an annotated class, or an existing attrs class, a frozen pytree.

    The class is changed in place. It gains `replace(**changes)` and an `==` that compares arrays.
    Converters, validators and `__attrs_post_init__` run in the constructor only: never when JAX
    rebuilds an instance, nor in `replace`. With `frozen=False` instances stay mutable.
    """
    if cls is None:
        return functools.partial(struct, frozen=frozen)
    _require_suitable(cls, frozen)
    if cls in _IS_FROZEN:
        return cls
    bare = "__attrs_attrs__" not in vars(cls)
    if bare:
        _define(cls)
    _register(cls)
    _IS_FROZEN[cls] = frozen
    _add_methods(cls, bare, frozen)
    if frozen:
        _freeze(cls)
    return cls


def _require_suitable(cls: Any, frozen: bool) -> None:
    if not isinstance(cls, type):
        raise TypeError(f"gymjax.struct decorates a class, but got {cls!r}.")
    if dataclasses.is_dataclass(cls) or issubclass(cls, tuple):
        raise TypeError(
            f"{cls.__name__} is a dataclass or a named tuple, and gymjax.struct takes a bare "
            "annotated class or an attrs class. Use @gymjax.struct in place of that."
        )
    if hasattr(cls, "_attrs_cached_hash") or "_attrs_cached_hash" in _words_in(cls.__init__):
        raise TypeError(
            f"{cls.__name__} uses cache_hash=True, but JAX rebuilds instances without the "
            "constructor that sets up the cache. Remove cache_hash."
        )
    if _IS_FROZEN.get(cls, frozen) != frozen:
        raise TypeError(f"{cls.__name__} is already a struct with frozen={not frozen}.")
    if not frozen and any(_IS_FROZEN.get(base) for base in cls.__mro__):
        raise TypeError(f"{cls.__name__} inherits from a frozen struct, so it must be frozen too.")


def _words_in(function: Any) -> tuple:
    code = getattr(function, "__code__", None)
    return () if code is None else code.co_names + code.co_consts


def _define(cls: type) -> None:
    options: dict[str, Any] = {}
    if inspect.get_annotations(cls):
        # Left to guess, attrs drops every annotated field on meeting one unannotated `static()`.
        options["auto_attribs"] = True
    setstate = getattr(cls, "__setstate__", None)
    if getattr(setstate, "__module__", None) == attrs.Attribute.__module__:
        # The pickling methods of a slotted base know only its own fields.
        options["getstate_setstate"] = True
    # Without slots attrs keeps the class object, where otherwise it would make a new one.
    attrs.define(cls, slots=False, eq=False, **options)


def _register(cls: type) -> None:
    fields = attrs.fields(cls)
    static_names = tuple(field.name for field in fields if field.metadata.get(_STATIC_FLAG))
    names = tuple(field.name for field in fields if field.name not in static_names)
    keys = tuple(map(jax.tree_util.GetAttrKey, names))
    children_of = _tuple_getter(names)

    def flatten(instance: Any) -> tuple[tuple, tuple]:
        if not static_names:
            return children_of(instance), ()
        return children_of(instance), tuple([_static_value(instance, n) for n in static_names])

    def flatten_with_keys(instance: Any) -> tuple[list, tuple]:
        children, statics = flatten(instance)
        return list(zip(keys, children, strict=True)), statics

    def unflatten(statics: tuple, children: Iterable) -> Any:
        # JAX passes tracers, batches and placeholders, which converters and validators reject.
        instance = _new(cls)
        for name, child in zip(names, children):  # noqa: B905
            _set(instance, name, child)
        if statics:
            for name, value in zip(static_names, statics, strict=True):
                _set(instance, name, value.get())
        return instance

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)


def _tuple_getter(names: tuple[str, ...]) -> Callable[[Any], tuple]:
    if len(names) > 1:
        return operator.attrgetter(*names)
    return lambda instance: tuple([getattr(instance, name) for name in names])


def _static_value(instance: Any, name: str) -> StaticValue:
    try:
        return StaticValue(getattr(instance, name))
    except TypeError as error:
        raise TypeError(
            f"{type(instance).__name__}.{name} cannot be static: {error}. "
            "Give it a plain value, or declare it as an ordinary field."
        ) from None


def _add_methods(cls: Any, bare: bool, frozen: bool) -> None:
    """Add `replace`, `==` and the hash, wherever the user has written none."""
    if not hasattr(cls, "replace") and "replace" not in attrs.fields_dict(cls):
        cls.replace = replace
    if _is_generated(cls.__eq__) or (bare and cls.__eq__ is object.__eq__):
        cls.__eq__ = _struct_eq
        if cls.__hash__ in (None, object.__hash__) or _is_generated(cls.__hash__):
            cls.__hash__ = _struct_hash if frozen else None


def _is_generated(method: Any) -> bool:
    return hasattr(method, "__code__") and method.__code__.co_filename.startswith("<attrs")


def replace(self: T, /, **changes: Any) -> T:
    """Return a copy with some fields changed. No converter or validator runs."""
    cls: Any = type(self)
    result = _new(cls)
    for field in cls.__attrs_attrs__:
        # A private field `_x` goes by its own name or by the constructor's `x`.
        given = field.name if field.name in changes else field.alias
        value = changes.pop(given) if given in changes else getattr(self, field.name)
        _set(result, field.name, value)
    if changes:
        name, known = next(iter(changes)), list(attrs.fields_dict(cls))
        hint = did_you_mean(name, known) or f"Its fields are {known}."
        raise TypeError(f"{cls.__name__} has no field {name!r}. {hint}")
    return result


@attrs.frozen
class _AttrsFrozen:
    """Has the `__setattr__` that all of attrs' frozen classes share."""


class _FrozenStructError(attrs.exceptions.FrozenInstanceError):
    """attrs' own error, which takes no message, with one."""

    def __init__(self, message: str) -> None:
        AttributeError.__init__(self, message)
        self.msg = message


def _freeze(cls: Any) -> None:
    """Refuse assignments once the constructor, which may make its own, has returned."""
    construct, assign = cls.__init__, cls.__setattr__
    if assign is _AttrsFrozen.__setattr__:
        assign = _set  # attrs will not see a subclass as frozen, so its constructor assigns.

    @functools.wraps(construct)
    def guarded_init(self: Any, /, *args: Any, **kwargs: Any) -> None:
        _require_struct(self)
        if id(self) in _UNDER_CONSTRUCTION:  # A subclass's constructor called this one.
            return construct(self, *args, **kwargs)
        _UNDER_CONSTRUCTION.add(id(self))
        try:
            construct(self, *args, **kwargs)
        finally:
            _UNDER_CONSTRUCTION.discard(id(self))

    names = frozenset(attrs.fields_dict(cls))

    def guarded_setattr(self: Any, name: str, value: Any) -> None:
        if id(self) not in _UNDER_CONSTRUCTION:
            _require_struct(self)
            raise _FrozenStructError(
                f"Cannot assign to {name!r}: {type(self).__name__} is frozen. "
                f"Make a changed copy with .replace({name}=...)."
            )
        if name not in names and name not in attrs.fields_dict(type(self)):
            raise AttributeError(
                f"{name!r} is not a field of {type(self).__name__}, so JAX would lose it. "
                f"Declare it: {name}: ... = attrs.field(init=False)."
            )
        assign(self, name, value)

    def guarded_delattr(self: Any, name: str) -> None:
        raise _FrozenStructError(f"Cannot delete {name!r}: {type(self).__name__} is frozen.")

    cls.__init__, cls.__setattr__, cls.__delattr__ = guarded_init, guarded_setattr, guarded_delattr


def _require_struct(instance: Any) -> None:
    if type(instance) not in _IS_FROZEN:
        raise TypeError(
            f"{type(instance).__name__} derives from a struct but is not one, so JAX would not "
            "see its fields. Give it @gymjax.struct as its topmost decorator."
        )


def _struct_eq(self: Any, other: Any) -> bool:
    """Whether all fields have equal shapes and values. NaN equals NaN, so a copy is equal."""
    if type(other) is not type(self):
        return NotImplemented
    return self is other or all(map(_trees_equal, _compared(self), _compared(other)))


def _struct_hash(self: Any) -> int:
    """Like a tuple, a struct is hashable if all that it holds is."""
    leaves = jax.tree.leaves(_compared(self), is_leaf=_is_attrs)
    if any(isinstance(leaf, np.ndarray | jax.Array) for leaf in leaves):
        raise TypeError(
            f"This {type(self).__name__} holds arrays, so it is not hashable. "
            "Pass it to a jitted function as an ordinary argument, not a static one."
        )
    # Python hashes each NaN by its identity.
    return hash((type(self), *(leaf for leaf in leaves if leaf == leaf)))


def _compared(instance: Any) -> list[Any]:
    values = []
    for field in attrs.fields(type(instance)):
        if field.eq:
            value = getattr(instance, field.name)
            if field.eq_key is not None:
                value = field.eq_key(value)
            values.append(StaticValue(value) if field.metadata.get(_STATIC_FLAG) else value)
    return values


def _is_attrs(node: Any) -> bool:
    """A nested attrs instance has its own say on which of its fields count."""
    return attrs.has(type(node))


def _trees_equal(left: Any, right: Any) -> bool:
    (lefts, left_tree), (rights, right_tree) = (
        jax.tree.flatten(tree, is_leaf=_is_attrs) for tree in (left, right)
    )
    return left_tree == right_tree and all(map(_leaves_equal, lefts, rights))


def _leaves_equal(left: Any, right: Any) -> bool:
    if left is right:
        return True
    if is_traced(left) or is_traced(right):
        raise TypeError(
            "Cannot compare structs with == while their fields are traced. "
            "Compare the fields instead, for example with jax.tree.map(jnp.array_equal, a, b)."
        )
    if not (isinstance(left, _ARRAYS) or isinstance(right, _ARRAYS)):
        return bool(left == right or (left != left and right != right))
    if any(isinstance(side, jax.Array) and is_typed_key(side) for side in (left, right)):
        return fingerprint(left) == fingerprint(right)
    left, right = np.asarray(left), np.asarray(right)
    return left.shape == right.shape and bool(
        np.all((left == right) | ((left != left) & (right != right)))
    )
