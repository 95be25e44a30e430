"""The averages and spreads of `statistics`, which works in fractions and rounds only its result."""

import math
import statistics
from typing import Any

import numpy as np

from gymjax._compiler.rules.composite import refuse, require
from gymjax._compiler.rules.hints import advice_for
from gymjax._compiler.rules.language import double_length
from gymjax._compiler.rules.language.double_length import Pair
from gymjax._compiler.rules.registry import polyfill

_HINT, _ = advice_for(statistics.mean, "")


def _points(data: Any, least: int = 1) -> list:
    points = list(data)
    if len(points) < least:
        raise statistics.StatisticsError("there are too few data points")
    return points


def _python_numbers(data: Any, least: int = 1) -> list:
    """`statistics` rounds to the type of the points, which truncates for NumPy's integers."""
    points = _points(data, least)
    for point in points:
        if not isinstance(point, int | float):
            refuse("This average of anything but Python's numbers and float64", _HINT)
    return points


def _scale_for(points: list) -> float:
    return double_length.scale_for(float(np.abs(np.array(points, float)).max()))


def _scaled_mean(points: list, scale: float) -> Pair:
    total = 0.0, 0.0
    for point in points:
        total = double_length.add(total, (float(point) * scale, 0.0))
    return double_length.divide(total, len(points))


def _like(total: Any, number: float) -> Any:
    return np.float64(number) if isinstance(total, np.float64) else number


def _ratio(total: int, count: int) -> Any:
    return total // count if total % count == 0 else total / count


@polyfill(statistics.mean)
def _mean(data: Any) -> Any:
    points = _python_numbers(data)
    total, scale = sum(points), _scale_for(points)
    if isinstance(total, int):
        return _ratio(total, len(points))
    mean = _scaled_mean(points, scale)[0] / scale
    if math.isnan(mean):
        mean = sum([0.0 if math.isfinite(x) else float(x) for x in points])
    return _like(total, mean)


@polyfill(statistics.fmean)
def _float_mean(data: Any) -> float:
    points = _points(data)
    return math.fsum(points) / len(points)


@polyfill(statistics.median)
def _median(data: Any) -> Any:
    points = sorted(_points(data))
    middle = len(points) // 2
    return points[middle] if len(points) % 2 else (points[middle - 1] + points[middle]) / 2


def _scaled_variance(points: list, ddof: int) -> tuple[Pair, float]:
    """The variance of the points times a scale, and that scale."""
    require(
        np.isfinite(np.array(points, float)).all(), "`statistics` got a point that is not finite."
    )
    scale, squares = _scale_for(points), (0.0, 0.0)
    mean, rest = _scaled_mean(points, scale)
    for point in points:
        deviation = double_length.add((float(point) * scale, 0.0), (-mean, -rest))
        squares = double_length.add(
            squares, double_length.square(double_length.exact_sum(*deviation))
        )
    return double_length.divide(squares, len(points) - ddof), scale


def _finite(spread: float) -> float:
    if math.isinf(spread):
        raise OverflowError("integer division result too large for a float")
    return spread


def _variance(data: Any, ddof: int) -> Any:
    points = _python_numbers(data, ddof + 1)
    total, count = sum(points), len(points)
    if isinstance(total, int):
        offsets = [point - points[0] for point in points]
        squares = count * sum([offset * offset for offset in offsets]) - sum(offsets) ** 2
        return _ratio(squares, count * (count - ddof))
    variance, scale = _scaled_variance(points, ddof)
    return _like(total, _finite(variance[0] / scale / scale))


def _deviation(data: Any, ddof: int) -> float:
    variance, scale = _scaled_variance(_python_numbers(data, ddof + 1), ddof)
    return _finite(double_length.root(variance) / scale)


@polyfill(statistics.variance)
def _sample_variance(data: Any) -> Any:
    return _variance(data, 1)


@polyfill(statistics.pvariance)
def _population_variance(data: Any) -> Any:
    return _variance(data, 0)


@polyfill(statistics.stdev)
def _sample_deviation(data: Any) -> float:
    return _deviation(data, 1)


@polyfill(statistics.pstdev)
def _population_deviation(data: Any) -> float:
    return _deviation(data, 0)
