"""Which settings are dtypes, and how one follows another."""

from collections.abc import Mapping
from enum import Enum
from typing import Any

import jax.numpy as jnp
import numpy as np

from gymjax.config._errors import BadSetting, KeyPath, suggest
from gymjax.config._schema import child_annotation, class_of, literals, options

_JAX_SCALAR_TYPE = type(jnp.float32)
_BY_NAME: dict[str, np.dtype] = {
    np.dtype(member).name: np.dtype(member)
    for member in vars(jnp).values()
    if isinstance(member, _JAX_SCALAR_TYPE)
}


def is_dtype_like(value: Any) -> bool:
    return isinstance(value, np.dtype | _JAX_SCALAR_TYPE) or (
        isinstance(value, type) and issubclass(value, np.generic)
    )


def to_dtype(value: Any, path: KeyPath) -> np.dtype:
    # NumPy's own lookup would also take "O", "U5" and "f,i", which no JAX array can have.
    name = value if isinstance(value, str) else np.dtype(value).name
    if name not in _BY_NAME:
        raise BadSetting(path, f"{name!r} is not a JAX dtype. {suggest(name, _BY_NAME)}")
    return _BY_NAME[name]


def annotates_dtype(annotation: Any) -> bool:
    return any(class_of(option) is np.dtype for option in options(annotation))


def is_dtype_key(layout: Any, key: Any) -> bool:
    named_so = isinstance(key, str) and (key == "dtype" or key.endswith("_dtype"))
    return named_so or annotates_dtype(child_annotation(layout, key))


def follows_another(layout: Any, section: Mapping[Any, Any], value: Any) -> bool:
    """Whether `value`, found in a dtype field, names a dtype field of the same section."""
    return (
        type(value) is str
        and value not in _BY_NAME
        and value in section
        and is_dtype_key(layout, value)
    )


def resolve_dtypes(layout: Any, section: Mapping[Any, Any], path: KeyPath) -> dict[Any, Any]:
    """What each dtype field of `section` that holds a name stands for."""
    return {
        key: _resolve(layout, section, key, path)
        for key, value in section.items()
        if type(value) is str and is_dtype_key(layout, key)
    }


def _resolve(layout: Any, section: Mapping[Any, Any], key: Any, path: KeyPath) -> Any:
    chain = [key]
    while follows_another(layout, section, value := section[chain[-1]]):
        if value in chain:
            circle = " -> ".join([*chain, value])
            raise BadSetting((*path, key), f"these dtypes follow each other in a circle: {circle}")
        chain.append(value)
    if not isinstance(value, str) or isinstance(value, Enum):
        return value
    if value in _BY_NAME:
        return _BY_NAME[value]
    if value in literals(child_annotation(layout, chain[-1])):
        return value
    others = [name for name in section if name not in chain and is_dtype_key(layout, name)]
    hint = suggest(value, [*others, *_BY_NAME])
    raise BadSetting((*path, chain[-1]), f"{value!r} is not a JAX dtype. {hint}")
