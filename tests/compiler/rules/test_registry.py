"""A mistake in a rule shows where the rule is registered."""

import math

import pytest

from gymjax._compiler.rules import registry
from tests.compiler.harness import run_compiled


@pytest.fixture(autouse=True)
def own_table(monkeypatch):
    monkeypatch.setattr(registry, "_RULES", dict(registry._RULES))


def distance(a, b, power=2):
    raise NotImplementedError


def test_a_polyfill_may_lack_an_optional_parameter():
    registry.polyfill(distance)(lambda a, b: abs(a - b))
    assert run_compiled(distance, (1, 4)) == [3]


@pytest.mark.parametrize("function", [lambda a: 0, lambda b, a: 0, lambda a, b, power, more: 0])
def test_a_polyfill_with_another_signature_is_an_error(function):
    with pytest.raises(TypeError, match=r"which takes \(a, b, power=2\)"):
        registry.polyfill(distance)(function)


def test_a_second_rule_is_an_error():
    with pytest.raises(ValueError, match=r"has a rule already, in .*mathematics"):
        registry.polyfill(math.dist)(lambda p, q: 0)
