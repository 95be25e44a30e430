"""Objects that cannot change once constructed, and so are compared and hashed by value."""

import abc
from collections.abc import Hashable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gymjax._pytree.value_key import value_key


class _SealsInstances(abc.ABCMeta):
    # Only a metaclass knows when the outermost __init__ has returned. Type checkers would take
    # this signature for that of every constructor.
    if not TYPE_CHECKING:

        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            instance = super().__call__(*args, **kwargs)
            vars(instance)["_sealed"] = True
            return instance


class Immutable(metaclass=_SealsInstances):
    """Attributes are set in `__init__` and never again. Use `cached_property` for caches."""

    _sealed = False

    def __setattr__(self, name: str, value: Any) -> None:
        self._require_unsealed(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._require_unsealed(name)
        super().__delattr__(name)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Immutable) or type(other) is not type(self):
            return NotImplemented
        return self is other or self._value_key == other._value_key

    def __hash__(self) -> int:
        return self._value_hash

    def __getstate__(self) -> Any:
        """The attributes without the caches, which may hold what does not pickle."""
        cls = type(self)
        attributes = {
            name: value
            for name, value in sorted(vars(self).items())
            if not isinstance(getattr(cls, name, None), cached_property)
        }
        default: Any = object.__getstate__(self)
        return (attributes, default[1]) if isinstance(default, tuple) else attributes

    def __setstate__(self, state: Any) -> None:
        for attributes in state if isinstance(state, tuple) else (state,):
            for name, value in attributes.items():
                object.__setattr__(self, name, value)

    @cached_property
    def _value_key(self) -> Hashable:
        return self._describe_value()

    @cached_property
    def _value_hash(self) -> int:
        return hash((type(self), self._value_key))

    def _describe_value(self) -> Hashable:
        """What equal instances of one class have in common."""
        return value_key(self.__getstate__(), owner=self)

    def _require_unsealed(self, name: str) -> None:
        if self._sealed:
            raise AttributeError(
                f"Cannot change {type(self).__name__}.{name}: a constructed env is immutable, "
                "because jitted code would go on using the old value. Keep what changes in the "
                "state, pass other params, or construct another env."
            )
