"""`math` beyond single ufuncs, the methods of Python's numbers, and `statistics`."""

import math
import statistics
from typing import Any

import numpy as np

from gymjax._compiler.rules.composite import composite, refuse, require
from gymjax._compiler.rules.hints import advice_for
from gymjax._compiler.rules.registry import polyfill


@composite(math.isclose)
def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    a, b = _real(a), _real(b)
    gap = abs(a - b)
    near = (gap <= abs(rel_tol * a)) | (gap <= abs(rel_tol * b)) | (gap <= abs_tol)
    return bool((a == b) | (near & math.isfinite(a) & math.isfinite(b)))


def _real(x: Any) -> float:
    """Like `float`, which would also accept text."""
    if isinstance(x, str | bytes):
        raise TypeError("must be a real number, not text")
    return float(x)


@composite(math.hypot)
def _hypot(*coordinates: Any) -> float:
    sides = np.array([_real(side) for side in coordinates])
    if len(sides) < 2:
        return float(abs(sides).sum())
    # Whole lengths come out exact from the plain formula, which only fails at the extremes.
    squares = (sides * sides).sum()
    if 1e-30 < squares < 1e30:
        return math.sqrt(squares)
    length = sides[0]
    for side in sides[1:]:
        length = np.hypot(length, side)
    return float(length)


@polyfill(math.dist)
def _dist(p: Any, q: Any, /) -> float:
    return math.hypot(*[_real(a) - _real(b) for a, b in zip(p, q, strict=True)])


@composite(math.modf)
def _modf(x: Any, /) -> tuple[float, float]:
    fraction, whole = np.modf(_real(x))
    return float(fraction), float(whole)


@composite(math.remainder)
def _remainder(x: Any, y: Any, /) -> float:
    x, y = _real(x), abs(_real(y))
    rest = abs(math.fmod(x, y))
    odd = abs(math.fmod(x, 2 * y)) >= y
    nearest = rest - y if rest > y - rest or (rest == y - rest and odd) else rest
    return math.copysign(1.0, x) * nearest


@composite(math.ldexp)
def _ldexp(x: Any, i: Any, /) -> float:
    scaled = float(np.ldexp(_real(x), _whole(i)))
    if math.isinf(scaled) and math.isfinite(x):
        raise OverflowError("math range error")
    return scaled


def _whole(n: Any) -> int:
    if not isinstance(n, int | np.integer):
        raise TypeError("this function takes integers")
    return int(n)


def _natural(n: Any) -> int:
    if _whole(n) < 0:
        raise ValueError("this function is not defined for negative values")
    return int(n)


@composite(math.gcd)
def _gcd(*integers: Any) -> int:
    divisor = 0
    for each in integers:
        divisor = int(np.gcd(divisor, _whole(each)))
    return divisor


@composite(math.lcm)
def _lcm(*integers: Any) -> int:
    multiple = 1
    for each in integers:
        multiple = multiple // max(_gcd(multiple, each), 1) * abs(_whole(each))
    return multiple


@composite(math.isqrt)
def _isqrt(n: Any, /) -> int:
    n = _natural(n)
    root = int(math.sqrt(n))
    # The float's root is off by at most one. Divisions test that without overflowing.
    root -= root > n // max(root, 1)
    return root + (root + 1 <= n // (root + 1))


@composite(math.factorial)
def _factorial(n: Any, /) -> int:
    return _perm(n, n)


@composite(math.perm)
def _perm(n: Any, k: Any = None, /) -> int:
    n, k = _natural(n), _natural(n if k is None else k)
    if k > n:
        return 0
    require(k <= 20, "This product needs more than 64 bits.")
    count = 1
    for taken in range(min(k, 20)):
        count *= n - taken
    return count


@composite(math.comb)
def _comb(n: Any, k: Any, /) -> int:
    n, k = _natural(n), _natural(k)
    if k > n:
        return 0
    require(min(k, n - k) <= 33, "This binomial coefficient needs more than 64 bits.")
    count = 1
    for taken in range(min(k, n - k, 33)):
        count = count * (n - taken) // (taken + 1)
    return count


@composite(*{kind.is_integer for kind in (float, np.float16, np.float32, np.float64)})
def _is_integer(x: Any) -> bool:
    return bool(np.isfinite(x) & (np.floor(x) == x))


@composite(int.bit_count)
def _bit_count(n: Any) -> int:
    return int(np.bitwise_count(n))


@composite(int.bit_length)
def _bit_length(n: Any) -> int:
    return int(np.count_nonzero(abs(n) >> np.arange(63)))


@polyfill(math.fsum)
def _fsum(seq: Any, /) -> float:
    """Keeps what each addition rounds away, which is as good as twice the precision."""
    total = lost = 0.0
    for item in seq:
        term = _real(item)
        larger, smaller = (total, term) if abs(total) >= abs(term) else (term, total)
        total += term
        lost += (larger - total) + smaller
    return total + lost if math.isfinite(total) else total


# The averages and spreads of `statistics`.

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
