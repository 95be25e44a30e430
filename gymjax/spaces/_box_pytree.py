"""A Box's bounds as pytree leaves, and the Box that Gymnasium can use from them again.

Two facts about a bound do not show in its leaf, and travel as static marks: that an integer
bound stands for infinity, and that a 32-bit extreme stands for the 64-bit one.
"""

from typing import Any, NamedTuple, NoReturn

import jax
import numpy as np
from gymnasium import spaces

from gymjax._pytree.leaves import is_traced, jax_dtype
from gymjax.spaces._precision import limits, out_of_range, overflow

SIDES = (("low", "bounded_below"), ("high", "bounded_above"))

# Newer releases of Gymnasium describe the bounds when first asked, older ones when unpickling.
_DESCRIBES_LAZILY = spaces.Box(0, 1).low_repr is None


class Marks(NamedTuple):
    """Masks over one bound's event shape, as bytes. Empty if no element is marked."""

    infinite: bytes = b""
    narrowed: bytes = b""


class _UnknownBoundedness:
    """Stands in for `bounded_below` or `bounded_above` while the bound is not a plain array."""

    def __init__(self, marks: Marks) -> None:
        self.marks = marks

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "The bounds of this Box are traced, so Gymnasium's methods cannot read them. "
            "Use the functions in gymjax.spaces, or close over the Box instead of passing it in."
        )

    __bool__ = __invert__ = __array__


def bound_as_leaf(box: Any, side: int, what: str) -> tuple[Any, Marks]:
    """The low (side 0) or high (side 1) bound, safe for JAX to narrow, and its marks."""
    bound, bounded = (getattr(box, name) for name in SIDES[side])
    if isinstance(bounded, _UnknownBoundedness):
        return bound, bounded.marks
    infinite = b"" if box.dtype.kind == "f" else _pack(~bounded, box.shape)
    dtype = jax_dtype(box.dtype)
    if dtype == box.dtype or not isinstance(bound, np.ndarray):
        return bound, Marks(infinite)
    outside = out_of_range(bound, dtype)
    if not outside.any():
        return bound, Marks(infinite)
    # A dtype's own extreme means "no limit", which the narrow extreme means as well.
    lost = outside & (bound != limits(box.dtype)[side])
    if lost.any():
        raise overflow(f"{what}.{SIDES[side][0]}", bound[lost].flat[0], dtype)
    return np.where(outside, limits(dtype)[side], bound), Marks(infinite, _pack(outside, box.shape))


def set_bounds(box: Any, leaves: list[Any], marks: tuple[Marks, Marks]) -> None:
    """Give `box` its bounds: NumPy arrays if the leaves allow, and otherwise the leaves."""
    state = vars(box)
    for side, (name, flag_name) in enumerate(SIDES):
        leaf = leaves[side]
        if _is_plain_bound(box, leaf):
            state[name], state[flag_name] = _restore(box, leaf, side, marks[side])
            if _DESCRIBES_LAZILY:
                state[f"{name}_repr"] = None
        else:
            state[name], state[flag_name] = leaf, _UnknownBoundedness(marks[side])
            state[f"{name}_repr"] = "traced" if is_traced(leaf) else repr(leaf)
    if "low_repr" not in state or "high_repr" not in state:
        spaces.Box.__setstate__(box, {})


def unpack(mask: bytes, shape: tuple[int, ...]) -> np.ndarray:
    return np.frombuffer(mask, bool).reshape(shape) if mask else np.zeros(shape, bool)


def _pack(mask: np.ndarray, shape: tuple[int, ...]) -> bytes:
    if not mask.any():
        return b""
    # Marks must hold for each member of a batch that vmap takes apart.
    return mask.reshape(-1, *shape).any(axis=0).tobytes()


def _is_plain_bound(box: Any, leaf: Any) -> bool:
    """Whether `leaf` is a bound or a batch of them, rather than a tracer, placeholder or flag."""
    if isinstance(leaf, jax.Array):
        if is_traced(leaf) or not leaf.is_fully_addressable:
            return False
    elif not isinstance(leaf, np.ndarray | np.generic):
        return False
    event_shape = leaf.shape[max(leaf.ndim - len(box.shape), 0) :]
    return event_shape == box.shape and leaf.dtype in (box.dtype, jax_dtype(box.dtype))


def _restore(box: Any, leaf: Any, side: int, marks: Marks) -> tuple[np.ndarray, np.ndarray]:
    bound = np.array(leaf, box.dtype)
    extreme = limits(box.dtype)[side]
    if marks.narrowed:
        narrow_extreme = limits(np.dtype(f"{box.dtype.kind}4"))[side]
        bound[unpack(marks.narrowed, box.shape) & (bound == narrow_extreme)] = extreme
    if box.dtype.kind == "f":
        return bound, np.asarray(bound != (-np.inf, np.inf)[side])
    return bound, np.asarray(~unpack(marks.infinite, box.shape) | (bound != extreme))
