"""The averages and spreads of the `statistics` module."""

import math
import statistics
from typing import Any

import numpy as np

from gymjax._compiler.rules.composite import refuse, require
from gymjax._compiler.rules.hints import advice_for
from gymjax._compiler.rules.registry import polyfill

_HINT, _ = advice_for(statistics.mean, "")


def _points(data: Any) -> list:
    points = list(data)
    if not points:
        raise statistics.StatisticsError("an average needs at least one data point")
    return points


def _python_numbers(data: Any) -> list:
    """`statistics` rounds to the type of the points, which truncates for NumPy's integers."""
    points = _points(data)
    for point in points:
        if not isinstance(point, int | float):
            refuse("This average of anything but Python's numbers and float64", _HINT)
    return points


@polyfill(statistics.mean)
def _mean(data: Any) -> Any:
    points = _python_numbers(data)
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


def _spread(data: Any, ddof: int) -> float:
    points = _python_numbers(data)
    if len(points) <= ddof:
        raise statistics.StatisticsError("there are too few data points for a deviation")
    # Offsets from one of the points, so that equal points give exactly 0, as they do in Python.
    offsets = np.array([point - points[0] for point in points], float)
    require(np.isfinite(offsets).all(), "`statistics` got a point that is not finite.")
    return float(offsets.std(ddof=ddof))


@polyfill(statistics.stdev)
def _sample_deviation(data: Any) -> float:
    return _spread(data, 1)


@polyfill(statistics.pstdev)
def _population_deviation(data: Any) -> float:
    return _spread(data, 0)
