"""The numbers that an env reads and never writes."""

import collections
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gymjax._arguments import did_you_mean, sentences
from gymjax._compiler.values.abstract import AccessPath
from gymjax._core.exact import Exact, exact_param, require_numbers_like, rounded
from gymjax._pytree.leaves import contains_tracer
from gymjax._pytree.named_arrays import unlike


@jax.tree_util.register_pytree_with_keys_class
class Params:
    """A frozen pytree of numbers, under the names of the attributes that hold them."""

    __slots__ = ("_hidden", "_values")
    # Inside our own jit a value may be `Exact`. A user's code there gets it rounded, as one leaf,
    # and the whole is `_hidden`, where JAX does not see it.
    _values: dict[str, Any]
    _hidden: Mapping[str, Exact]

    def __init__(
        self, values: Mapping[str, Any], hidden: Mapping[str, Exact] | None = None
    ) -> None:
        object.__setattr__(self, "_values", dict(values))
        object.__setattr__(self, "_hidden", hidden or {})

    def replace(self, /, **changes: Any) -> "Params":
        """Return a copy with new values: the same as setting those attributes on the original."""
        for name, value in changes.items():
            if name not in self._values:
                raise TypeError(self._unknown(name))
            if isinstance(value, list | tuple):
                changes[name] = value = _stacked(value)
            if not isinstance(value, int | float | np.number | np.ndarray | jax.Array | Exact):
                raise TypeError(
                    f"Expected a number or an array for the param {name!r}, got {value!r}."
                )
        hidden = {name: exact for name, exact in self._hidden.items() if name not in changes}
        return Params(self._values | changes, hidden)

    def __getattr__(self, name: str) -> Any:
        if name in self.__slots__ or name.startswith("__"):
            raise AttributeError(name)
        if name not in self._values:
            raise AttributeError(self._unknown(name))
        return rounded(self._values[name])

    def _unknown(self, name: str) -> str:
        return sentences(
            f"This env has no param {name!r}.",
            did_you_mean(name, self._values),
            f"Its params are: {', '.join(self._values) or 'none'}. To change anything else, such "
            "as a number that decides a shape, set it on the Python env and wrap that.",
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
        leaves = [(jax.tree_util.GetAttrKey(name), value) for name, value in self._values.items()]
        return leaves, tuple(self._values)

    @classmethod
    def tree_unflatten(cls, names: tuple[str, ...], values: Any) -> "Params":
        return cls(dict(zip(names, values, strict=True)))


def _whole_values(params: Any, defaults: Params) -> dict[str, Any]:
    if not isinstance(params, Params) or list(params._values) != list(defaults._values):
        raise TypeError(
            f"Expected this env's params, such as env.params.replace(...), got {params!r}."
        )
    return {**params._values, **params._hidden}


def changed_values(params: Any, defaults: Params) -> dict[str, Any]:
    """The values of `params` that are not the defaults themselves, checked against those."""
    if params is None or params is defaults:
        return {}
    values = _whole_values(params, defaults)
    changed = {k: v for k, v in values.items() if v is not defaults._values[k]}
    for name, value in changed.items():
        _require_like(name, value, defaults._values[name])
    return changed


def made_exact(params: Any, defaults: Params) -> Params:
    values = _whole_values(params, defaults)
    return Params({k: exact_param(k, v, defaults._values[k]) for k, v in values.items()})


def with_words_hidden(params: Params) -> Params:
    hidden = {name: value for name, value in params._values.items() if isinstance(value, Exact)}
    shown = {name: exact.rounded for name, exact in hidden.items()}
    return Params(params._values | shown, {**params._hidden, **hidden}) if hidden else params


def is_same_number(own: Any, found: Any) -> bool:
    """A param that JAX has rounded to 32 bits still stands for the number that it was."""
    if not isinstance(found, int | float | np.number | np.ndarray):
        return False
    own, found = np.asarray(rounded(own)), np.asarray(found)
    return found.dtype.kind in "biuf" and own.shape == found.shape and not unlike(own, found).any()


def _require_like(name: str, value: Any, default: Any) -> None:
    if (shape := np.shape(rounded(value))) != np.shape(default):
        raise ValueError(
            f"Expected the param {name!r} to have shape {np.shape(default)}, got {shape}. "
            "For a value per env, map over params with jax.vmap."
        )
    if not isinstance(value, Exact):
        require_numbers_like(name, value, default)


def _stacked(items: list | tuple) -> Any:
    """NumPy keeps 64 bits, whatever mode JAX is in when the params are used."""
    return jnp.asarray(items) if contains_tracer(items) else np.asarray(items)


def public_names(places: Mapping[str, AccessPath]) -> dict[str, str]:
    """Each param's path by its name. Where names clash, all but the env's own are qualified."""
    counts = collections.Counter(place.steps[-1][1] for place in places.values())
    names: dict[str, str] = {}
    # The env's own attributes choose first. A name that is still taken gets an underscore.
    for path in sorted(places, key=lambda path: "." in path):
        own = places[path].steps[-1][1]
        name = own if counts[own] == 1 else path.replace(".", "_")
        while name in names or hasattr(Params, name):
            name += "_"
        names[name] = path
    return dict(sorted(names.items()))
