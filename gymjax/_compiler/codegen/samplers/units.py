"""From random words to floats of [0, 1), and to the standard distributions that samplers use."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

# Blocks from here on hold the low bits of floats.
LOW_BITS = 1 << 31


class Maths(Protocol):
    """What a code generator gives a sampler: NumPy's ufuncs by name, and these."""

    def __getattr__(self, name: str) -> Callable[..., Any]: ...

    def where(self, condition: Any, a: Any, b: Any) -> Any: ...

    def stop_gradient(self, x: Any) -> Any: ...

    def with_slope(self, drawn: Any, parameter: Any, name: str) -> Any:
        """`drawn`, which moves with `parameter` so as to keep its quantile in that distribution."""

    def special(self, name: str, x: Any) -> Any:
        """A function of `scipy.special`."""

    def normal_quantile(self, centred: Any) -> Any:
        """Of `(centred + 1) / 2`."""

    def from_table(self, unit: Any, size: int, ratio: Callable, *parameters: Any) -> Any:
        """A count below `size`. `ratio(k, *parameters)` is P(k) / P(k - 1)."""

    def first_accepted(self, key: Any, propose: Callable[[Any, Any], tuple], like: Any) -> Any:
        """`propose` takes two floats of [0, 1), and gives a value and whether it is rejected."""


def from_words(xp: Maths, high: Any, low: Any, dtype: np.dtype) -> Any:
    """53 random bits as a float of [0, 1). Near zero a float32 has room for the last ones too."""
    coarse, fine = ((high >> 8).astype(np.int32), (low >> 3).astype(np.int32))
    unit = coarse.astype(dtype) * 2.0**-24 + fine.astype(dtype) * 2.0**-53
    return unit if dtype == np.float64 else xp.minimum(unit, 1 - 2.0**-24)


def step_below_one(unit: Any) -> float:
    return float(np.finfo(unit.dtype).epsneg)


def above_zero(xp: Maths, unit: Any) -> Any:
    """A float of [0, 1), moved into (0, 1) so that its logarithm is finite."""
    return xp.maximum(unit, 2.0**-54)


def centred(unit: Any) -> Any:
    """A float of [0, 1) as one of (-1, 1). Half a step makes the grid symmetric."""
    return 2 * unit - (1 - step_below_one(unit))


def standard_normal(xp: Maths, unit: Any) -> Any:
    return xp.normal_quantile(centred(unit))


def standard_exponential(xp: Maths, unit: Any) -> Any:
    return -xp.log(above_zero(xp, unit))


def clip(xp: Maths, x: Any, low: Any, high: Any) -> Any:
    return xp.minimum(xp.maximum(x, low), high)
