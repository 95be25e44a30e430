"""Values as flat vectors, laid out as Gymnasium lays them out."""

import contextlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from gymjax._pytree.dict_keys import pytree_dict
from gymjax._pytree.leaves import contains_tracer, is_traced, jax_dtype
from gymjax._pytree.tree_map import matching_parts
from gymjax.spaces._one_of import candidates, choose, one_of_value
from gymjax.spaces._precision import (
    as_jax,
    discrete_range,
    has_jax_array,
    narrow,
    out_of_range,
    overflow,
)
from gymjax.spaces._support import require_supported, walk


def flatten(space: spaces.Space, x: Any) -> jax.Array:
    """`x` as one vector, equal to `gymnasium.spaces.flatten(space, x)`.

    Discrete values become one-hot. One that is out of range raises, or gives zeros if it is traced.
    """
    require_supported(space, "flatten")
    _require_no_wrapping(space)
    return _flatten(space, x, "x")


def unflatten(space: spaces.Space, x: Any) -> Any:
    """The value that `flatten` turned into the vector `x`.

    A one-hot part that is all zeros raises, or gives the first value if it is traced.
    """
    require_supported(space, "unflatten")
    # A constant stays checkable under jit.
    with contextlib.nullcontext() if contains_tracer(x) else jax.ensure_compile_time_eval():
        x = as_jax(x, "x")
        _require_shape(x, (spaces.flatdim(space),), "x")
        return _unflatten(space, x, "space", strict=not is_traced(x))


def _flatten(space: Any, x: Any, path: str) -> jax.Array:
    dtype = jax_dtype(_flat_dtype(space))
    if isinstance(space, spaces.Dict | spaces.Tuple):
        if isinstance(space, spaces.Tuple) and getattr(x, "ndim", 0) > 0:
            x = list(x)
        parts = [_flatten(*part).astype(dtype) for part in matching_parts(space, x, path)]
        return jnp.concatenate(parts) if parts else jnp.zeros(0, dtype)
    if isinstance(space, spaces.OneOf):
        return _flatten_one_of(space, x, dtype, path)
    array = as_jax(x, path)
    _require_shape(array, space.shape, path)
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        if dtype.kind in "iu" and not (isinstance(x, np.ndarray) or has_jax_array(x)):
            narrow(np.trunc(np.asarray(x)), dtype, path)  # NumPy wraps arrays, but not lists.
        return array.astype(dtype).ravel()
    if array.dtype.kind not in "biu":
        raise TypeError(f"Expected {path} to be integer for {space}, got {array.dtype}.")
    owners, values = _one_hot_layout(space, path)
    if not contains_tracer(x) and (np.asarray(x).ravel()[owners] == values).sum() != array.size:
        raise ValueError(f"Expected {path} to be in {space}, got {x}.")
    # One element is broadcast, which is cheaper than a gather.
    hot = (array.ravel() if array.size == 1 else array.ravel()[owners]) == values
    return hot.astype(dtype)


def _flatten_one_of(space: spaces.OneOf, x: Any, dtype: np.dtype, path: str) -> jax.Array:
    if not isinstance(x, tuple | list) or len(x) != 2:
        raise ValueError(f"Expected {path} to be a pair (index, value) for a OneOf, got {x!r}.")
    index, size = as_jax(x[0], f"{path}[0]"), spaces.flatdim(space) - 1
    _require_shape(index, (), f"{path}[0]")
    options = matching_parts(space.spaces, candidates(space, x[1]), f"{path}[1]")

    def padded(i: int) -> jax.Array:
        flat = _flatten(*options[i][:2], f"{path}[1]").astype(dtype)
        return jnp.concatenate(
            [flat, jnp.full(size - flat.size, flat[0] if flat.size else 0, dtype)]
        )

    if not is_traced(x[0]):
        if x[0] not in range(len(options)):
            raise ValueError(f"Expected {path}[0] to be from 0 to {len(options) - 1}, got {x[0]}.")
        return jnp.concatenate([index.astype(dtype)[None], padded(int(x[0]))])
    flats, errors = [], []
    for i in range(len(options)):
        try:
            flats.append(padded(i))
        except (TypeError, ValueError) as error:  # The value is of another alternative.
            flats.append(jnp.zeros(size, dtype))
            errors.append(error)
    if len(errors) == len(options):
        raise ValueError(f"{path}[1] fits no alternative of {space}.") from errors[0]
    return jnp.concatenate([index.astype(dtype)[None], choose(index, flats)])


def _unflatten(space: Any, x: jax.Array, path: str, strict: bool) -> Any:
    """`strict` asks to check values, which needs them to be known."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        values, start = [], 0
        for child, _, child_path in matching_parts(space, space, path):
            end = start + spaces.flatdim(child)
            values.append(_unflatten(child, x[start:end], child_path, strict))
            start = end
        if isinstance(space, spaces.Tuple):
            return tuple(values)
        return pytree_dict(dict(zip(space.spaces, values, strict=True)))
    strict = strict and not is_traced(x)
    if isinstance(space, spaces.OneOf):
        if strict and x[0].item() not in range(len(space.spaces)):
            raise ValueError(f"x holds the index {x[0]}, which {path} has no alternative for.")
        values = [
            _unflatten(
                child, x[1 : 1 + spaces.flatdim(child)], f"{path}[{i}]", strict and bool(x[0] == i)
            )
            for i, child in enumerate(space.spaces)
        ]
        return one_of_value(space, x[0], values)
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        dtype = jax_dtype(space.dtype)
        if strict and dtype != space.dtype and dtype.kind != "f" and x.dtype == np.float32:
            outside = out_of_range(np.asarray(x), dtype)
            if outside.any():
                raise overflow(f"The part of x for {path}", x[outside][0], dtype)
        return x.astype(dtype).reshape(space.shape)
    owners, values = _one_hot_layout(space, path)
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    positions = jnp.where(x != 0, jnp.arange(x.size), x.size)
    hot = jax.ops.segment_min(positions, owners, len(firsts), indices_are_sorted=True)
    if strict and (hot == x.size).any():
        raise ValueError(f"Expected the part of x for {path} to be one-hot for {space}, got {x}.")
    return jnp.asarray(values)[jnp.where(hot == x.size, firsts, hot)].reshape(space.shape)


def _one_hot_layout(space: Any, path: str) -> tuple[np.ndarray, np.ndarray]:
    """For each position of the vector, the element that it belongs to and the value it means."""
    dtype = jax_dtype(space.dtype)
    first, last = (
        narrow(end.ravel(), dtype, f"The space of {path}") for end in discrete_range(space)
    )
    ranges = [np.arange(int(a), int(b) + 1, dtype=dtype) for a, b in zip(first, last, strict=True)]
    owners = np.repeat(np.arange(len(ranges), dtype=np.int32), [len(each) for each in ranges])
    return owners, np.concatenate(ranges)


def _flat_dtype(space: Any) -> np.dtype:
    """The dtype of Gymnasium's vector, by NumPy's promotion rather than JAX's."""
    if not isinstance(space, spaces.Dict | spaces.Tuple | spaces.OneOf):
        return space.dtype
    children = space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces
    dtype = np.result_type(bool, *map(_flat_dtype, children))
    if isinstance(space, spaces.OneOf) and dtype.kind != "f":
        last = len(children) - 1
        if last > (1 if dtype.kind == "b" else np.iinfo(dtype).max):
            return np.result_type(dtype, np.min_scalar_type(last))
    return dtype


def _require_no_wrapping(space: Any) -> None:
    """NumPy joins uint32 and signed parts in int64, which JAX may narrow to int32."""
    dtype = jax_dtype(_flat_dtype(space))
    if dtype != np.int32:
        return
    for part, path in walk(space):
        if isinstance(part, spaces.Box) and part.dtype == np.uint32:
            if is_traced(part.high):
                raise overflow(f"The dtype of {path}", np.iinfo(np.uint32).max, dtype)
            narrow(np.asarray(part.high), dtype, f"{path}.high")


def _require_shape(x: jax.Array, shape: tuple[int, ...], path: str) -> None:
    if x.shape != shape:
        hint = " For a batch use jax.vmap." if x.shape[1:] == shape else ""
        raise ValueError(f"Expected {path} of shape {shape}, got shape {x.shape}.{hint}")
