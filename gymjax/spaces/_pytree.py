"""Gymnasium's space classes as pytree nodes. The classes themselves are never changed."""

import contextlib
import functools
import os
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

import jax
from gymnasium import spaces
from jax.tree_util import DictKey, GetAttrKey, SequenceKey

from gymjax._core.static_value import SPACE_CACHES, StaticValue
from gymjax.spaces._box_pytree import SIDES, bound_as_leaf, set_bounds

SpaceT = TypeVar("SpaceT", bound=spaces.Space)

_SWITCH = "GYMJAX_REGISTER_SPACES"
# Names the child attributes of a space in which a tree map has put something other than spaces.
_NESTED = "_gymjax_nested"
_GYMNASIUM_SPACES = (
    *(spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Text),
    *(spaces.Dict, spaces.Tuple, spaces.OneOf, spaces.Sequence, spaces.Graph),
)


def register(cls: type[SpaceT]) -> type[SpaceT]:
    """Make a space class a pytree node and return it. Works as a decorator.

    A Box's `low` and `high` are leaves, spaces inside a space are its children, and all other
    attributes are static. A class that is registered already, by anyone, is left as it is.
    """
    if not (isinstance(cls, type) and issubclass(cls, spaces.Space)):
        raise TypeError(f"register takes a subclass of gymnasium.Space, but got {cls!r}.")
    if any(vars(base).get("__slots__") for base in cls.__mro__):
        raise TypeError(f"{cls.__name__} has __slots__, whose values JAX would lose. Remove them.")
    with contextlib.suppress(ValueError):  # JAX's only way to say that it has the class.
        jax.tree_util.register_pytree_with_keys(cls, _flatten, functools.partial(_unflatten, cls))
    return cls


def register_gymnasium_spaces() -> None:
    """Register all of Gymnasium's classes, unless the environment variable opts out."""
    setting = os.environ.get(_SWITCH, "")
    if setting.lower() in ("0", "false", "no", "off"):
        return
    if setting.lower() not in ("", "1", "true", "yes", "on"):
        raise ValueError(f"{_SWITCH} must be 0 or 1, but is {setting!r}.")
    for cls in _GYMNASIUM_SPACES:
        register(cls)


class _Static(NamedTuple):
    """All that a space holds besides its children."""

    attributes: StaticValue
    own: Any  # A Box's marks, a Dict's keys, or the length of a Tuple or OneOf.
    nested: tuple[str, ...]  # The other attributes that hold spaces.


def _flatten(space: Any) -> tuple[list[tuple[Any, Any]], _Static]:
    # A space that has been used or unpickled must flatten like a new one.
    state = {name: value for name, value in sorted(vars(space).items()) if name not in SPACE_CACHES}
    children: list[tuple[Any, Any]] = []
    own: Any = None
    if isinstance(space, spaces.Box):
        own = ()
        for side, (name, flag_name) in enumerate(SIDES):
            leaf, marks = bound_as_leaf(space, side, type(space).__name__)
            children.append((GetAttrKey(name), leaf))
            own += (marks,)
            del state[name], state[flag_name]
    elif isinstance(space, spaces.Dict):
        children += [(DictKey(key), child) for key, child in state.pop("spaces").items()]
        own = StaticValue(tuple(space.spaces))
    elif isinstance(space, spaces.Tuple | spaces.OneOf):
        children += [(SequenceKey(i), child) for i, child in enumerate(state.pop("spaces"))]
        own = len(children)
    held = tuple(name for name, value in state.items() if isinstance(value, spaces.Space))
    nested = state.pop(_NESTED, None) or held
    children += [(GetAttrKey(name), state.pop(name)) for name in nested]
    try:
        return children, _Static(StaticValue(state), own, nested)
    except TypeError as error:
        raise TypeError(
            f"The attributes {list(state)} of {type(space).__name__} must be static, but {error}."
        ) from None


def _unflatten(cls: type, static: _Static, children: Iterable[Any]) -> Any:
    # The constructors reject JAX arrays, tracers and placeholders.
    space: Any = object.__new__(cls)
    state = vars(space)
    state.update(static.attributes.get(), _np_random=None)
    parts = list(children)
    count = len(parts) - len(static.nested)
    state.update(zip(static.nested, parts[count:], strict=True))
    if not all(isinstance(part, spaces.Space) for part in parts[count:]):
        state[_NESTED] = static.nested
    if isinstance(space, spaces.Box):
        set_bounds(space, parts, static.own)
    elif isinstance(space, spaces.Dict):
        state["spaces"] = dict(zip(static.own.get(), parts[:count], strict=True))
    elif isinstance(space, spaces.Tuple | spaces.OneOf):
        state["spaces"] = tuple(parts[:count])
    return space
