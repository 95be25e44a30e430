"""The distances of `scipy.spatial.distance`. They are registered by name, like all of SciPy."""

from typing import Any

import numpy as np

from gymjax._compiler.rules.composite import composite, refuse, rehearsed

_MODULE = "scipy.spatial.distance"
_METRICS = ("euclidean", "sqeuclidean", "cityblock", "chebyshev")


def _length(offsets: Any, metric: str) -> Any:
    """The size of each offset along the last axis."""
    if metric == "cityblock":
        return abs(offsets).sum(-1)
    if metric == "chebyshev":
        # SciPy's loop keeps the larger of two, and so passes over NaN.
        return np.where(np.isnan(offsets), 0.0, abs(offsets)).max(-1)
    squares = (offsets * offsets).sum(-1)
    return squares if metric == "sqeuclidean" else np.sqrt(squares)


def _points(matrix: Any, metric: Any) -> Any:
    if metric not in _METRICS:
        refuse("A distance other than euclidean, sqeuclidean, cityblock and chebyshev")
    points = np.asarray(matrix, float)
    if points.ndim != 2:
        raise ValueError("The points must be a 2-dimensional array.")
    return points


@composite((_MODULE, "cdist"), known=("metric",))
def _all_pairs(XA: Any, XB: Any, metric: str = "euclidean") -> Any:
    a, b = _points(XA, metric), _points(XB, metric)
    if a.shape[1] != b.shape[1]:
        raise ValueError("XA and XB must have the same number of columns.")
    return _length(a[:, None] - b[None], metric)


@composite((_MODULE, "pdist"), known=("metric",))
def _distinct_pairs(X: Any, metric: str = "euclidean") -> Any:
    points = _points(X, metric)
    first, second = np.triu_indices(len(points), 1)
    return _length(points[first] - points[second], metric)


def _of_two_vectors(metric: str) -> None:
    def polyfill(u: Any, v: Any) -> Any:
        u, v = np.asarray(u), np.asarray(v)
        kind = type(rehearsed(_MODULE, metric, u, v))
        if u.ndim != 1 or v.ndim != 1 or u.dtype.kind not in "if" or v.dtype.kind not in "if":
            refuse("A distance between anything but two vectors of signed numbers")
        offsets = u - v
        if metric == "euclidean":
            if not np.isfinite(offsets).all():
                raise ValueError("array must not contain infs or NaNs")
            return kind(np.linalg.norm(offsets))
        return kind(_length(offsets, metric))

    composite((_MODULE, metric))(polyfill)


_of_two_vectors("euclidean")
_of_two_vectors("cityblock")
