"""Compares many small expressions with Python in one compilation."""

import copy
import inspect
import warnings

import numpy as np
import pytest

from gymjax._compiler.codegen.llvm import handler
from tests.compiler.harness import _assert_same, run_compiled


def _outcomes(expressions, arguments):
    # Halving, because the compiler would turn a long loop into a run-time choice of expression.
    half = len(expressions) // 2
    if half:
        return _outcomes(expressions[:half], arguments) + _outcomes(expressions[half:], arguments)
    try:
        return (expressions[0](*arguments),)
    except Exception as error:
        return (type(error),)


def assert_same_bits(cases, *expressions):
    """`assert_each_matches` to the last bit, which only the kernel promises."""
    require_kernel()
    results = assert_each_matches(cases, *expressions, exact=True)
    for expression, outcomes in zip(expressions, zip(*results, strict=True), strict=True):
        assert not all(isinstance(each, type) for each in outcomes), _describe(expression)


def require_kernel():
    if not handler.IS_SUPPORTED:
        pytest.skip("This needs the kernel.")


def assert_each_matches(cases, *expressions, exact=False, **options):
    """Each expression gives Python's value, or raises Python's exception, in every case."""

    def outcomes(*arguments):
        return _outcomes(expressions, arguments)

    cases = [case if type(case) is tuple else (case,) for case in cases]
    with warnings.catch_warnings(action="ignore"):
        mismatches, results = {}, run_compiled(outcomes, *cases, **options)
    for case, compiled in zip(cases, results, strict=True):
        assert not isinstance(compiled, Exception), f"{case}: {compiled!r}"
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            real = outcomes(*copy.deepcopy(case))
        for expression, got, expected in zip(expressions, compiled, real, strict=True):
            try:
                _assert_same(got, expected, "result", exact)
            except AssertionError as error:
                mismatches.setdefault(expression, f"{_describe(expression)}\non {case}: {error}")
    if mismatches:
        pytest.fail("\n\n".join(mismatches.values()), pytrace=False)
    return results


def _describe(expression):
    bound = inspect.getclosurevars(expression).nonlocals
    return f"{inspect.getsource(expression).strip()} {bound or ''}"
