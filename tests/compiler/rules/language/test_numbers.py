"""Python's own numbers and the `math` module."""

import itertools
import math
import operator

import numpy as np
import pytest

from tests.compiler.expressions import assert_each_matches
from tests.compiler.harness import on_both_generators, run_compiled

INTEGERS = list(itertools.product((0, 1, -1, 2, 7, -9, 12), repeat=2))
EDGES = (0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.5, -3.0, 800.0, math.inf, -math.inf, math.nan)
FLOATS = list(itertools.product(EDGES, repeat=2))
OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "lt", "le", "eq", "ne", "and_")


def calling(function, count=2):
    return lambda *numbers: function(*numbers[:count])


@pytest.mark.slow
def test_integers_and_booleans():
    assert_each_matches(
        INTEGERS,
        *(calling(getattr(operator, name)) for name in (*OPERATORS, "lshift", "rshift")),
        lambda a, b: ((a > 0) + (b > 0), (a > 0) & (b > 0), (a > 0) | b, -(a > 0), abs(a > 0)),
        lambda a, b: (divmod(a, b), a / 2, ~a, a ^ b, a * 0.5, float(a), bool(b), +(a > b)),
        lambda a, b: (round(a), round(a * 5, -1), round(a, 2), round(a > b), round(np.int64(a), 1)),
        lambda a, b: (a.bit_length(), a.bit_count(), math.gcd(a, b), math.lcm(a, b, 4)),
        lambda a, b: (math.factorial(a), math.isqrt(a * 7)),
        lambda a, b: (math.comb(a, b), math.perm(a, b)),
        lambda a, b: math.gcd(a / 1, b),
    )


def test_powers_of_integers():
    assert_each_matches([(a, b) for a, b in INTEGERS if b < 12], calling(operator.pow))
    assert_each_matches(INTEGERS, calling(operator.pow))


def test_floats():
    assert_each_matches(
        FLOATS,
        *(calling(getattr(operator, name)) for name in OPERATORS),
        *(calling(function, 1) for function in (int, round, math.floor, math.ceil, math.trunc)),
        lambda x, y: abs(x) ** y,
        lambda x, y: x**3,
        lambda x, y: (x.is_integer(), bool(x), -x, max(x, y), min(x, y)),
    )


@pytest.mark.slow
def test_math():
    unary = "sqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh"
    unary += (
        " acosh atanh fabs cbrt degrees radians isnan isinf isfinite modf erf erfc gamma lgamma"
    )
    binary = "atan2 copysign fmod pow log hypot isclose remainder"
    assert_each_matches(
        FLOATS,
        *(calling(getattr(math, name), 1) for name in unary.split()),
        *(calling(getattr(math, name)) for name in binary.split()),
        lambda x, y: (math.dist((x, 1), [y, 2]), math.hypot(x, y, 2), math.prod([x, y])),
        lambda x, y: (math.isclose(x, x + 1e-12), math.isclose(x, y, abs_tol=0.5)),
        lambda x, y: math.ldexp(x, 3),
        lambda x, y: math.fsum([1e20 * (x > 0), abs(y), -1e20 * (x > 0)]),
    )


def test_rounding_to_digits_is_exact():
    values = [0.15, 0.25, 0.35, 2.675, 1.005, 0.285, -0.45, 0.3, 25.0, 35.0, 1e300, math.inf]
    results = run_compiled(lambda x: [round(x, n) for n in (0, 1, 2, -1)], *values)
    assert results == [[round(x, n) for n in (0, 1, 2, -1)] for x in values]
    rounded = run_compiled(lambda x: np.round(x, 1), *values)
    assert rounded == [np.round(x, 1) for x in values]


def test_quotients_that_decide_an_integer_are_exact():
    def program(n, x):
        return n / 10, int(n / 49), math.floor(x / 0.1), int(x / 0.1), np.floor(np.array([x]) / 0.1)

    cases = [(3, 0.3), (49, 0.7), (98, 0.6)]
    assert run_compiled(program, *cases) == [program(*case) for case in cases]


def test_a_complex_power_fails():
    real, imaginary = run_compiled(lambda x: x**0.5, 4.0, -4.0)
    assert real == 2.0
    assert isinstance(imaginary, NotImplementedError)


@on_both_generators
def test_integers_fail_rather_than_wrap(kernel):
    operations = (
        lambda n: n + n,
        lambda n: -n - n - n,
        lambda n: n * 3,
        lambda n: n**2,
        lambda n: n << 2,
        lambda n: int(n * 4.0),
        lambda n: (-n - n) // -1,
        lambda n: int(np.full(20, n).sum()),
        lambda n: int(np.array([n, 1]) @ np.array([4, 1])),
    )
    cases = list(itertools.product(range(len(operations)), (5, 2**62)))
    results = run_compiled(lambda i, n: operations[i](n), *cases, kernel=kernel)
    assert results[::2] == [operation(5) for operation in operations]
    assert [type(result) for result in results[1::2]] == [OverflowError] * len(operations)


def test_a_long_sum_fails_exactly_when_its_total_does_not_fit():
    def total(terms):
        return terms.sum()

    top = 2**63 - 1
    fitting = [[top], [-top, -1], [top, top, -top], [top // 40] * 40, [-63] * 40, [63] * 40]
    too_large = [[top, 1], [-top, -2], [top] * 40, [-top] * 40, [2**62] * 4]
    cases = [np.pad(terms, (0, 40 - len(terms))) for terms in fitting + too_large]
    results = run_compiled(total, *cases)
    assert results[: len(fitting)] == [sum(terms) for terms in fitting]
    assert all(isinstance(result, OverflowError) for result in results[len(fitting) :])
