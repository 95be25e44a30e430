"""The read-only config that users hold."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn, Self, final

import jax

from gymjax.config._build import build, check_schema, from_instance, reproducible
from gymjax.config._changes import with_changes
from gymjax.config._errors import suggest
from gymjax.config._schema import is_record_instance
from gymjax.config._section import Section


@final
@jax.tree_util.register_static
class HyperParameters:
    """Validated settings, read-only at every depth, and equal and hashed by value.

    `values` is a pydantic model, a dataclass instance or a mapping. `schema` is the model or
    dataclass to validate it against; an instance brings its own. Invalid settings raise
    `ConfigError`.

    Read settings as `config.rollout.num_envs`, or as `config["max-steps"]`. Nested sections are
    `HyperParameters` too, lists become tuples, and names of dtypes and enum members become those.

    A config is a pytree with no leaves. A jitted function that takes one sees plain Python
    values, and compiles once for each distinct config.
    """

    __module__ = "gymjax.config"
    __slots__ = ("__weakref__", "_children", "_section")

    _section: Section
    _children: dict[Any, Any]

    def __new__(cls, values: Any, schema: Any = None) -> "HyperParameters":
        is_config = isinstance(values, HyperParameters)
        if not (is_config or is_record_instance(values) or isinstance(values, Mapping)):
            hint = " For its defaults, pass ({}, schema)." if isinstance(values, type) else ""
            raise TypeError(
                "HyperParameters takes a pydantic model, a dataclass instance or a mapping, "
                f"not {values!r}.{hint}"
            )
        if is_config and schema is None:
            return values
        if is_record_instance(values) and schema in (None, type(values)):
            return as_config(from_instance(values))
        return as_config(build(values, check_schema(schema)))

    def __init_subclass__(cls) -> NoReturn:
        raise TypeError(
            "HyperParameters cannot be subclassed. Declare the fields in a dataclass or a "
            "pydantic model, and pass an instance of that."
        )

    def get_keys(self) -> dict[Any, Any]:
        """Return the settings as new nested dicts. Altering them does not alter the config.

        Keys are in the order in which they were written, or in which the schema declares them.
        """
        return _to_dict(self._section)

    def __getattr__(self, name: str) -> Any:
        if name in self._children:
            return self._children[name]
        raise AttributeError(self._no_such_key(name))

    def __getitem__(self, key: Any) -> Any:
        if key in self._children:
            return self._children[key]
        raise KeyError(self._no_such_key(key))

    def _no_such_key(self, key: Any) -> str:
        if key in ("keys", "values", "items", "get") or not self._children:
            return f"The config has no key {key!r}. Its get_keys() returns a dict."
        return f"The config has no key {key!r}. {suggest(key, self._children)}"

    def __contains__(self, key: Any) -> bool:
        return key in self._children

    def __iter__(self) -> NoReturn:
        raise TypeError("A config is not iterable. Iterate over config.get_keys().")

    def __dir__(self) -> list[str]:
        return ["get_keys", *(key for key in self._children if isinstance(key, str))]

    def _refuse_change(self, key: Any, *_: Any) -> NoReturn:
        raise AttributeError(
            f"A config is read-only. gymjax.config.replace(config, {{{key!r}: ...}}) "
            "returns a changed copy."
        )

    __setattr__ = __delattr__ = _refuse_change

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError("A config is read-only. gymjax.config.replace returns a changed copy.")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, HyperParameters):
            return NotImplemented
        return self._section == other._section

    def __hash__(self) -> int:
        return hash(self._section)

    def __repr__(self) -> str:
        return f"HyperParameters({self._section!r})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return as_config, (self._section,)


def as_config(section: Section) -> HyperParameters:
    config = object.__new__(HyperParameters)
    children = {key: _map_sections(as_config, value) for key, value in section.values.items()}
    object.__setattr__(config, "_section", section)
    object.__setattr__(config, "_children", children)
    return config


def as_section(config: HyperParameters) -> Section:
    if not isinstance(config, HyperParameters):
        raise TypeError(
            f"Expected a HyperParameters, not a {type(config).__name__}. "
            "Make one with HyperParameters(values)."
        )
    return config._section


def _map_sections(function: Callable[[Section], Any], value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_map_sections(function, item) for item in value)
    return function(value) if isinstance(value, Section) else value


def _to_dict(section: Section) -> dict[Any, Any]:
    return {key: _map_sections(_to_dict, value) for key, value in section.values.items()}


def replace(config: HyperParameters, changes: Mapping[Any, Any]) -> HyperParameters:
    """Return a validated copy of `config` with `changes` applied.

    `{"rollout": {"num_envs": 64}}` and `{"rollout.num_envs": 64}` mean the same, and a number in
    a dotted key picks an item of a list. A dict is merged into the section that it meets; any
    other value, a config or a model instance included, takes the old one's place.

    Values that the schema derives from others are derived again.
    """
    section = as_section(config)
    if not isinstance(changes, Mapping):
        raise TypeError(f"changes must be a mapping such as {{'a.b': 1}}, not {changes!r}.")
    inputs = with_changes(reproducible(section), changes, section.schema)
    return as_config(build(inputs, section.schema))
