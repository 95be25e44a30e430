"""Functions of neighbouring elements: differences, integrals, interpolation, convolution."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gymjax._compiler.rules.composite import composite, floating, refuse, require

# Up to this many weights, NumPy's convolutions add in order, and only call BLAS at the edges.
_SHORT_KERNEL = 11


def _part(a: Any, axis: int, start: int | None, stop: int | None) -> Any:
    """`a[start:stop]` along `axis`."""
    return a[(slice(None),) * normalize_axis_index(axis, a.ndim) + (slice(start, stop),)]


def _edge(a: Any, axis: int, values: Any) -> Any:
    return values if np.ndim(values) else np.full(_part(a, axis, 0, 1).shape, values)


@composite(np.diff, known=("n",))
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n == 0:
        refuse("`np.diff` with n=0")
    a = np.asarray(a)
    if n < 0 or not a.ndim:
        raise ValueError("diff needs an order that is not negative, and at least one dimension")
    if prepend is not None:
        a = np.concatenate((_edge(a, axis, prepend), a), axis)
    if append is not None:
        a = np.concatenate((a, _edge(a, axis, append)), axis)
    for _ in range(n):
        later, earlier = _part(a, axis, 1, None), _part(a, axis, None, -1)
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@composite(np.ediff1d)
def _ediff1d(ary: Any) -> Any:
    flat = np.asarray(ary).flatten()
    return flat[1:] - flat[:-1]


def _slope(f: Any, spacing: Any, axis: int) -> Any:
    if f.shape[axis] < 2:
        raise ValueError("a gradient needs at least two elements along each axis")
    inner = (_part(f, axis, 2, None) - _part(f, axis, None, -2)) / 2
    steps = np.diff(f, axis=axis)
    slopes = np.concatenate((_part(steps, axis, 0, 1), inner, _part(steps, axis, -1, None)), axis)
    return (slopes / spacing).astype(f.dtype)


@composite(np.gradient)
def _gradient(f: Any, spacing: Any = 1.0, /, *, axis: Any = None) -> Any:
    f = floating(f)
    if np.ndim(spacing):
        refuse("`np.gradient` with coordinates")
    axis = tuple(range(f.ndim)) if axis is None else axis
    axes = axis if isinstance(axis, tuple) else (axis,)
    slopes = tuple(_slope(f, spacing, each) for each in axes)
    return slopes[0] if len(slopes) == 1 else slopes


@composite(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.asarray(y)
    if x is not None and np.ndim(x) == 1:
        later_axes = y.ndim - 1 - normalize_axis_index(axis, y.ndim)
        dx = np.diff(x)[(slice(None),) + (None,) * later_axes]
    elif x is not None:
        dx = np.diff(x, axis=axis)
    return (dx * (_part(y, axis, 1, None) + _part(y, axis, None, -1)) / 2.0).sum(axis)


@composite(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = np.asarray(x, float), np.asarray(xp, float), np.asarray(fp, float)
    if xp.ndim != 1 or xp.shape != fp.shape or not len(xp):
        raise ValueError("xp and fp must be vectors of one length, and not empty")
    require((xp[1:] >= xp[:-1]).all(), "`np.interp` got sample points that do not increase.")
    with np.errstate(all="ignore"):
        below = np.maximum(np.searchsorted(xp, x, "right") - 1, 0)
        above = np.minimum(below + 1, len(xp) - 1)
        width = xp[above] - xp[below]
        slope = (fp[above] - fp[below]) / np.where(width == 0, 1, width)
        y = np.where(x == xp[below], fp[below], slope * (x - xp[below]) + fp[below])
        # An infinite sample makes the slope useless from its own side.
        y = np.where(np.isnan(y), slope * (x - xp[above]) + fp[above], y)
        y = np.where(np.isnan(y) & (fp[below] == fp[above]) & (x == x), fp[below], y)
        y = np.where(x < xp[0], fp[0] if left is None else left, y)
        return np.where(x > xp[-1], fp[-1] if right is None else right, y)[()]


@composite(np.convolve, known=("mode",))
def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    a, v = np.atleast_1d(a), np.atleast_1d(v)
    if a.ndim != 1 or v.ndim != 1 or not a.size or not v.size:
        raise ValueError("convolve takes two vectors that are not empty")
    if mode not in ("full", "same", "valid"):
        raise ValueError("mode must be one of 'valid', 'same', or 'full'")
    a, v = (a, v) if len(a) >= len(v) else (v, a)
    before = {"full": len(v) - 1, "same": len(v) // 2, "valid": 0}[mode]
    after = {"full": len(v) - 1, "same": (len(v) - 1) // 2, "valid": 0}[mode]
    v = v[::-1].astype(np.result_type(a, v))
    return _sliding_dots(a.astype(v.dtype), v, before, after)


def _sliding_dots(a: Any, v: Any, before: int, after: int) -> Any:
    """The products of `v` with windows of `a`. So many windows reach out `before` and `after`."""
    count = before + len(a) - len(v) + 1 + after
    places = np.arange(count)[:, None] + np.arange(len(v)) - before
    windows = a[np.clip(places, 0, len(a) - 1)]
    if v.dtype.kind != "f":
        inside = (places >= 0) & (places < len(a))
        return np.where(inside, windows * v, np.zeros((), v.dtype)).sum(1, v.dtype)
    if len(v) > _SHORT_KERNEL:
        dots = (windows[:, None, :] @ v[:, None])[:, 0, 0].copy()
    else:
        dots = (windows * v).cumsum(1)[:, -1] + 0
    for i in range(before):
        dots[i] = a[: len(v) - before + i].dot(v[before - i :])
    for i in range(after):
        dots[i - after] = a[i + 1 - len(v) :].dot(v[: -1 - i])
    return dots


@composite(np.correlate, known=("mode",))
def _correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = np.asarray(a), np.asarray(v)
    if len(a) < len(v):
        return _convolve(v, a[::-1], mode)[::-1].copy()
    return _convolve(a, v[::-1], mode)
