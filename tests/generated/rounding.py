"""Python's arithmetic, with the three liberties that XLA takes and no others.

It may add a product without rounding it first, add the terms of a sum in any order, and take a
subnormal number for zero. An operation that is exact has only one result here too.
"""

import math
import operator
import random
from fractions import Fraction

import numpy as np

from tests.generated.probe import Probe

# The seeds that take no liberty, and all of them. Larger ones choose at random.
STRICT, LIBERAL = 0, 1


class Rounding(Probe):
    """`seed` decides which liberties are taken. `had_choice` says whether any could matter."""

    def __init__(self):
        self.restart()

    def restart(self):
        self.had_choice = False
        # Exact products by their rounded magnitude, which follows them through variables and
        # containers. A number that happens to equal a product is taken for one.
        self._products = {}
        self.choose_by(STRICT)

    def choose_by(self, seed):
        self._seed, self._random = seed, random.Random(seed)

    def _choose(self, site, usual, *others):
        others = [other for other in others if other != usual]
        self.had_choice |= bool(others)
        if self._seed == STRICT or not others:
            return usual
        if self._seed == LIBERAL:
            return others[0]
        # Machine code mostly does the same each time that it comes to a place.
        chooser = self._random if self._seed % 2 else random.Random(self._seed << 16 | site)
        return chooser.choice([usual, *others])

    def value(self, site, value):
        if not _is_float(value):
            return value
        is_subnormal = (value != 0) & (abs(value) < _limits(value).tiny)
        if not np.any(is_subnormal) or not self._choose(site, False, True):
            return value
        if isinstance(value, np.ndarray):
            value[is_subnormal] *= 0
            return value
        return value * 0

    def operate(self, site, name, a, b):
        before = a.copy() if isinstance(a, np.ndarray) else a
        result, name = super().operate(site, name, a, b), name.removeprefix("i")
        if not _is_float(result):
            return result
        a, b = (np.asarray(each, _limits(result).dtype) for each in (before, b))
        if name == "matmul":
            return self._sum(site, self.operate(site, "mul", a, b), result)
        a, b = np.broadcast_arrays(a, -b if name == "sub" else b)
        step = self._product if name == "mul" else self._add
        if not isinstance(result, np.ndarray):
            return type(result)(step(site, a[()], b[()]))
        result.flat = [step(site, x, y) for x, y in zip(a.flat, b.flat, strict=True)]
        return result

    def total(self, site, function, terms):
        terms = list(terms) if function is sum else terms
        result = function(terms)
        if not _is_float(result) or not len(terms):
            return result
        terms = np.ravel(terms).astype(_limits(result).dtype)
        return self._sum(site, terms, result, len(terms) if function is np.mean else 1)

    def _product(self, site, x, y):
        product = x * y
        if math.isfinite(x) and math.isfinite(y):
            self._products[abs(product)] = abs(Fraction(float(x)) * Fraction(float(y)))
        return product

    def _add(self, site, x, y):
        fused = [
            _rounded(self._products[abs(a)] * (-1 if a < 0 else 1) + Fraction(float(b)), type(a))
            for a, b in ((x, y), (y, x))
            if abs(a) in self._products and math.isfinite(b)
        ]
        return self._choose(site, x + y, *fused)

    def _sum(self, site, terms, usual, divisor=1):
        terms = list(terms)
        exact = sum(Fraction(float(term)) for term in terms if math.isfinite(term))
        # Some order may round, even if Python's does not.
        self.had_choice |= any(
            _rounded(part, type(term)) != part
            for term in terms
            if math.isfinite(term)
            for part in (exact, exact - Fraction(float(term)))
        )
        if self._seed == STRICT:
            return usual
        while len(terms) > 1:
            is_in_order = self._seed == LIBERAL or self._seed % 4 == 0
            positions = (0, 1) if is_in_order else self._random.sample(range(len(terms)), 2)
            first, second = sorted(positions)
            terms[first] = self.value(site, self._add(site, terms[first], terms.pop(second)))
        return self._choose(site, usual, type(usual)(terms[0] / divisor))


def _is_float(value):
    is_array = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    return is_array or isinstance(value, float | np.floating)


def _limits(value):
    return np.finfo(getattr(value, "dtype", float))


def _rounded(exact, kind):
    try:
        return kind(operator.truediv(*exact.as_integer_ratio()))
    except OverflowError:
        return kind(math.inf if exact > 0 else -math.inf)
