"""NumPy's error modes, and its warnings where they are errors, beside plain Python."""

import math
import warnings

import numpy as np
import pytest

from gymjax.wrappers import AutoReset
from tests.compiler.env_support import Scalar, compiled, play, play_python
from tests.compiler.harness import run_compiled

VALUES = (0.0, 1.0, -1.0, 2.5, 100.0, 1000.0, math.inf, math.nan)
OPERATIONS = (
    *(lambda x: 1.0 / x, lambda x: x / x, lambda x: x - x, lambda x: x % (x - 1), np.log, np.sqrt),
    *(np.exp, lambda x: np.exp(-x), lambda x: np.exp(np.float32(x)), lambda x: x**-0.5),
    *(np.arctanh, np.cosh, lambda x: np.ones(20) / x, lambda x: np.sum([x, -x])),
    lambda x: np.int64(7) // np.int64(x > 0),
    lambda x: np.int8(x > 2) + np.int8(127),
    lambda x: np.int32(x > 2) + np.int32(2**31 - 1),
    lambda x: np.array([x]).astype(np.int32),
    lambda x: np.array([x, 1.0]) @ np.array([0.0, 1.0]),
    lambda x: np.arange(3.0)[np.arange(3.0) > x].mean(),
    lambda x: np.divide(1.0, np.array([x, 1.0]), out=np.zeros(2), where=np.array([x != 0, True])),
    lambda x: np.float64(1.0) / 0 if x > 2 else 0.0,
    *(lambda x: np.isclose(x, x), lambda x: np.nanmean([x]), lambda x: np.nanmax([x])),
    *(lambda x: np.var([x], ddof=1), lambda x: math.isclose(x, x), lambda x: float(x) - float(x)),
    lambda x: np.nanmax([np.nan]) if x > 2 else 0.0,
    lambda x: np.interp(x, [0.0, 1.0, 1.0], [0.0, 1.0, 2.0]),
)


def outcomes(x, operations=OPERATIONS):
    """Without a loop, which the compiler might roll."""
    if len(operations) > 1:
        return outcomes(x, operations[:1]) + outcomes(x, operations[1:])
    try:
        operations[0](x)
    except FloatingPointError:
        return (1,)
    except RuntimeWarning:
        return (2,)
    return (0,)


def assert_as_in_python(program):
    cases = [np.float64(value) for value in VALUES]
    assert run_compiled(program, *cases) == [program(case) for case in cases]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("modes", "action"),
    [
        ({"all": "raise"}, "ignore"),
        pytest.param({"all": "ignore", "invalid": "raise"}, "ignore", marks=pytest.mark.longest),
        ({"all": "warn", "under": "ignore"}, "error"),
    ],
)
def test_the_modes_and_filters_of_the_process(modes, action):
    with np.errstate(**modes), warnings.catch_warnings(action=action):
        assert_as_in_python(outcomes)


def test_modes_and_filters_hold_for_their_block():
    def program(x):
        some = OPERATIONS[:2]
        with np.errstate(all="raise"):
            with np.errstate(divide="ignore"):
                inner = outcomes(x, some)
            outer = outcomes(x, some)
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "divide by zero")
            filtered = outcomes(x, some)
        return inner, outer, filtered, outcomes(x, some)

    with warnings.catch_warnings(action="ignore"):
        assert_as_in_python(program)


def test_an_error_that_nothing_catches_fails_the_lane():
    with np.errstate(divide="raise"):
        error, value = run_compiled(lambda x: 1 / np.float64(x), 0, 2)
    assert isinstance(error, FloatingPointError) and value == 0.5
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        assert isinstance(run_compiled(np.log, 0.0)[0], RuntimeWarning)


def test_a_callback_fails_only_the_lanes_that_would_call_it():
    with np.errstate(divide="call", call=print):
        error, value = run_compiled(lambda x: 1 / np.float64(x), 0, 2)
    assert "seterrcall" in str(error) and value == 0.5


class Strict(Scalar):
    def __init__(self):
        np.seterr(divide="raise")

    def move(self, action):
        try:
            return 1.0 / np.float64(action)
        except FloatingPointError:
            return -1.0


def test_the_mode_that_a_constructor_sets():
    with np.errstate():
        original = Strict()
        env = AutoReset(compiled(Strict()))
        original.reset()
        _, expected = play_python(original, [2, 0, 1])
    np.testing.assert_array_equal(play(env, [2, 0, 1])[1].reward, expected)
    assert expected[1] == -1


CASTS = (
    *(lambda x: np.float16(1) + float(x) * 100, lambda x: np.add(x, 65e3, out=np.zeros(1, "f2"))),
    *(lambda x: np.float16(x * 100), lambda x: np.float16(float(x) * 100)),
    *(lambda x: np.array([x * 1e-6], np.float16), lambda x: np.array([float(x) * 1e-6], "f2")),
    *(lambda x: np.array([x * 2.0**-20]).astype("f2"), lambda x: np.array([x * 1e7]).astype("i4")),
    *(lambda x: np.zeros(2, np.float16).fill(x * 100), lambda x: np.array(np.array([x]), "i1")),
)


def test_casts_overflow_and_underflow():
    with np.errstate(all="raise"):
        assert_as_in_python(lambda x: outcomes(x, CASTS))


def test_a_filter_for_all_warnings_counts():
    with warnings.catch_warnings(action="error"):
        error, value = run_compiled(lambda x: 1 / np.float64(x), 0, 2)
    assert isinstance(error, RuntimeWarning) and value == 0.5
