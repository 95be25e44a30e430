"""An env has a program for each set of reset options, and of integer params given as floats."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from gymjax._core.static_value import StaticValue
from gymjax._pytree.leaves import contains_tracer


class Variant(NamedTuple):
    """What a program was compiled for, beyond the env: reset options, and params made floats."""

    options: StaticValue | None = None
    retyped: frozenset[str] = frozenset()


USUAL = Variant()


def mismatch(has_options: bool, has_new_floats: bool) -> str:
    if has_options:
        what = "options and params" if has_new_floats else "options"
        return f"These {what} need a state of another structure. Reset without `state=`."
    if has_new_floats:
        return (
            "A param that was an integer is now a float, which changes the state's structure. "
            "Pass the same params to `reset`."
        )
    return "This state is from another env, or was made with params of other types."


def static_options(options: Any) -> StaticValue:
    if not isinstance(options, Mapping):
        raise TypeError(f"Expected options to be a dict, got {options!r}.")
    if contains_tracer(dict(options)):
        raise TypeError(
            "Reset options are static, and one of these is traced. Use params for values that vary."
        )
    return StaticValue({name: _on_host(value) for name, value in options.items()})


def _on_host(value: Any) -> Any:
    if not isinstance(value, jax.Array):
        return value
    return np.asarray(value)[()]
