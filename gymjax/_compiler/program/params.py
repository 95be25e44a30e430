"""The numbers that an env reads and never writes."""

import collections
import difflib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from gymjax._compiler.heap.values import Place


@jax.tree_util.register_pytree_with_keys_class
class Params:
    """A frozen pytree of numbers, under the names of the attributes that hold them."""

    __slots__ = ("_values",)
    _values: dict[str, Any]

    def __init__(self, values: Mapping[str, Any]) -> None:
        object.__setattr__(self, "_values", dict(values))

    def replace(self, /, **changes: Any) -> "Params":
        """Return a copy with new values: the same as setting those attributes on the original."""
        for name, value in changes.items():
            if name not in self._values:
                raise TypeError(self._unknown(name))
            if isinstance(value, list | tuple):
                changes[name] = value = jax.numpy.asarray(value)
            if not isinstance(value, int | float | np.number | np.ndarray | jax.Array):
                raise TypeError(
                    f"Expected a number or an array for the param {name!r}, got {value!r}."
                )
        return Params(self._values | changes)

    def __getattr__(self, name: str) -> Any:
        if name == "_values" or name not in self._values:
            raise AttributeError(
                name if name.startswith("__") or name == "_values" else self._unknown(name)
            )
        return self._values[name]

    def _unknown(self, name: str) -> str:
        close = difflib.get_close_matches(name, self._values, n=1)
        return (
            f"This env has no param {name!r}. "
            + (f"Did you mean {close[0]!r}? " if close else "")
            + f"Its params are: {', '.join(self._values) or 'none'}. To change anything else, such "
            "as a number that decides a shape, set it on the Python env and wrap that."
        )

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"Params are frozen. Use params.replace({name}=...).")

    def __dir__(self) -> list[str]:
        return [*self._values, "replace"]

    def __repr__(self) -> str:
        return f"Params({', '.join(f'{name}={value!r}' for name, value in self._values.items())})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Params) or list(self._values) != list(other._values):
            return False
        return all(map(np.array_equal, self._values.values(), other._values.values()))

    __hash__ = None  # pyright: ignore[reportAssignmentType]

    def __reduce__(self) -> tuple:
        return Params, (self._values,)

    def tree_flatten_with_keys(self) -> tuple[list, tuple[str, ...]]:
        return [(jax.tree_util.GetAttrKey(k), v) for k, v in self._values.items()], tuple(
            self._values
        )

    @classmethod
    def tree_unflatten(cls, names: tuple[str, ...], values: Any) -> "Params":
        return cls(dict(zip(names, values, strict=True)))


def public_names(places: Mapping[str, Place]) -> dict[str, str]:
    """Each param's path by its name. Where names clash, all but the env's own are qualified."""
    counts = collections.Counter(place.steps[-1][1] for place in places.values())
    names = {}
    for path, place in places.items():
        own = place.steps[-1][1]
        names[own if counts[own] == 1 else path.replace(".", "_")] = path
    return dict(sorted(names.items()))
