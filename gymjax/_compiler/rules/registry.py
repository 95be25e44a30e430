"""The table from callables to what the compiler does in their place."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])


class Rule(NamedTuple):
    """`function(ctx, *args)` lowers a call; if `interpreted`, `function(*args)` is Python to run.

    A `pure` callable changes nothing and returns no view of its arguments. It runs for real when
    they are all known, and gives an unusable value when one is unusable.
    """

    function: Callable[..., Any]
    pure: bool
    interpreted: bool


_RULES: dict[Any, Rule] = {}
# Rules for optional libraries, by module and qualified name, so that we never import them.
_BY_NAME: dict[tuple[Any, Any], Rule] = {}


def _register(callables: tuple, pure: bool, interpreted: bool) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for target in callables:
            table: dict = _BY_NAME if isinstance(target, tuple) else _RULES
            assert target not in table, f"two rules for {target}"
            table[target] = Rule(function, pure, interpreted)
        return function

    return decorate


def lowers(*callables: Any, pure: bool = True) -> Callable[[F], F]:
    """Register a function that takes a context and the arguments of any of `callables`.

    A target can also be a `(module, qualified name)` pair. The function may raise `Split`: what
    it wrote is undone, and it runs again for each case of a value.
    """
    return _register(callables, pure, interpreted=False)


def polyfill(*callables: Any, pure: bool = True) -> Callable[[F], F]:
    """Register plain Python that is interpreted in place of any of `callables`."""
    return _register(callables, pure, interpreted=True)


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let models call a rule directly, without its context argument."""
    _RULES[function] = Rule(function, pure=False, interpreted=False)
    return function


def rule_for(function: Any) -> Rule | None:
    try:
        rule = _RULES.get(function)
    except TypeError:
        return None
    name = (getattr(function, "__module__", None), getattr(function, "__qualname__", None))
    if isinstance(function, np.ufunc) and name[0] is None:
        # SciPy's ufuncs do not say which module they belong to.
        special = getattr(sys.modules.get("scipy.special"), function.__name__, None)
        name = ("scipy.special", function.__name__) if special is function else name
    return rule or _BY_NAME.get(name)
