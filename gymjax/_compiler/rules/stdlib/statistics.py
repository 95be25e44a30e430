"""The averages and spreads of the `statistics` module."""

import math
import statistics
from typing import Any

import numpy as np

from gymjax._compiler.rules.composite import require
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.hints import hint_for
from gymjax._compiler.rules.registry import intrinsic, polyfill
from gymjax._compiler.values.abstract import Value


def _points(data: Any) -> list:
    points = list(data)
    if not points:
        raise statistics.StatisticsError("an average needs at least one data point")
    return points


@intrinsic
def _refuse_type(ctx: Context) -> Value:
    ctx.refuse(
        "This function of `statistics` is only compiled for Python's numbers and float64.",
        hint_for(statistics.mean, ""),
    )


@polyfill(statistics.mean)
def _mean(data: Any) -> Any:
    points = _points(data)
    for point in points:
        # It rounds its result to the type of the points, which truncates for NumPy's integers.
        if not isinstance(point, int | float):
            _refuse_type()
    total, count = sum(points), len(points)
    if isinstance(total, int):
        return total // count if total % count == 0 else total / count
    mean = math.fsum(points) / count
    if not math.isfinite(mean):  # The mean may be finite though the sum is not.
        mean = math.fsum([point / count for point in points])
    return np.float64(mean) if isinstance(total, np.float64) else mean


@polyfill(statistics.fmean)
def _float_mean(data: Any) -> float:
    points = _points(data)
    return math.fsum(points) / len(points)


@polyfill(statistics.median)
def _median(data: Any) -> Any:
    points = sorted(_points(data))
    middle = len(points) // 2
    return points[middle] if len(points) % 2 else (points[middle - 1] + points[middle]) / 2


def _spread(data: Any, lost: int) -> float:
    points = list(data)
    if len(points) <= lost:
        raise statistics.StatisticsError("there are too few data points for a deviation")
    for point in points:
        if not isinstance(point, int | float):
            _refuse_type()
    # Offsets from one of the points, so that equal points give exactly 0, as they do in Python.
    offsets = np.array([point - points[0] for point in points], float)
    require(np.isfinite(offsets).all(), "`statistics` got a point that is not finite.")
    return float(offsets.std(ddof=lost))


@polyfill(statistics.stdev)
def _sample_deviation(data: Any) -> float:
    return _spread(data, 1)


@polyfill(statistics.pstdev)
def _population_deviation(data: Any) -> float:
    return _spread(data, 0)
