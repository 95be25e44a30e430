"""Which spaces have values that fit in JAX arrays, and the error for each that does not."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

_CONTAINERS = (spaces.Dict, spaces.Tuple, spaces.OneOf)
_SUPPORTED = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, *_CONTAINERS)


def require_supported(space: Any, function: str) -> None:
    """Raise unless `gymjax.spaces.<function>` can do what Gymnasium would, all through `space`."""
    for part, path in walk(space):
        name = type(part).__name__
        if not isinstance(part, spaces.Space):
            raise TypeError(f"{function} takes a Gymnasium space first, but got {name}.")
        if isinstance(part, spaces.Text | spaces.Sequence | spaces.Graph):
            raise TypeError(
                f"{function} cannot handle {path}: the values of a {name} space have no fixed "
                "shape, so they cannot be JAX arrays. Pad them into a Box or a MultiDiscrete."
            )
        base = next((kind for kind in _SUPPORTED if isinstance(part, kind)), None)
        if base is None or _implementation(type(part), function) != _implementation(base, function):
            raise TypeError(
                f"{function} cannot handle {path}: {name} has its own definition of {function}, "
                "which cannot be traced. Use one of Gymnasium's spaces, or write it in JAX."
            )
        if isinstance(part, spaces.Box) and not (
            np.shape(part.low) == np.shape(part.high) == part.shape
        ):
            raise ValueError(
                f"{path} is a Box of shape {part.shape} with bounds of shapes {np.shape(part.low)} "
                f"and {np.shape(part.high)}. For a batch of spaces use jax.vmap({function})."
            )


def walk(space: Any, path: str = "space") -> Iterator[tuple[Any, str]]:
    """`space` and every space inside it, each with its path."""
    yield space, path
    if isinstance(space, _CONTAINERS):
        children = space.spaces
        for key, child in children.items() if isinstance(children, dict) else enumerate(children):
            yield from walk(child, f"{path}[{key!r}]")


def _implementation(kind: type, function: str) -> Any:
    if function in ("flatten", "unflatten"):
        return getattr(spaces, function).dispatch(kind)
    return getattr(kind, function)
