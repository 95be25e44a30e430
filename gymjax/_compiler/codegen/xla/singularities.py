"""Derivatives at the points where a function has none, such as the square root at zero.

The chain rule multiplies an infinite slope by zero there, and the NaN spreads, although the whole
is often smooth: `norm(v) * v` at rest, or the side of an `np.where` that is not chosen. So such a
point passes on no derivative. Only the derivative rules differ from the plain operations.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gymjax._compiler.codegen.xla.derivatives import Moving
from gymjax._compiler.ir import Node, ops


def _has_no_square(*sides: Any) -> Any:
    return sum(side * side for side in sides) == 0


# For functions that are not finite or not smooth everywhere: where one is finite but has no slope.
_STEEP: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("sqrt", "cbrt"), lambda x: x == 0),
    **dict.fromkeys(("power", "float_power"), lambda x, y: (x == 0) & (y < 1)),
    **dict.fromkeys(("arcsin", "arccos", "arccosh"), lambda x: jnp.abs(x) == 1),
    **dict.fromkeys(("arctan2", "hypot"), _has_no_square),
    **dict.fromkeys(("log", "log2", "log10", "log1p", "arctanh"), lambda x: False),
    **dict.fromkeys(("exp", "exp2", "expm1", "sinh", "cosh", "reciprocal"), lambda x: False),
    "divide": lambda x, y: y * y == 0,
}
_ARITHMETIC = ("add", "subtract", "negative", "multiply", "divide", "cast")
# How many operations an infinite value is followed through.
_REACH = 3


def may_have_no_slope(node: Node, reach: int = _REACH) -> bool:
    """Whether `node` is one of those functions, or a product with the value of one."""
    if node.dtype.kind != "f" or node.is_const:
        return False
    if node.op is ops.MULTIPLY:
        return not any(arg.is_const for arg in node.args) and _may_be_infinite(node, reach)
    return node.op in _STEEP and not (node.op is ops.DIVIDE and node.args[1].is_const)


def _may_be_infinite(node: Node, reach: int) -> bool:
    if node.op in _STEEP and may_have_no_slope(node):
        return True
    follow = reach > 0 and node.op in _ARITHMETIC
    return follow and any(_may_be_infinite(arg, reach - 1) for arg in node.args)


def flat_where_singular(name: str, function: Callable[..., Any], args: Sequence[Any]) -> Any:
    """`function(*args)` for the ufunc `name`, with a slope of zero wherever it has none."""
    # Constants stay NumPy's, since some pick a quicker form of the function.
    traced = [i for i, arg in enumerate(args) if isinstance(arg, jax.Array)]
    known = [None if i in traced else arg for i, arg in enumerate(args)]

    def whole(values: Sequence[Any]) -> list:
        rest = iter(values)
        return [next(rest) if arg is None else arg for arg in known]

    def regular(*values: Any) -> Any:
        fixed = whole(lax.stop_gradient(values))
        result = function(*fixed)
        singular = ~jnp.isfinite(result) | _STEEP.get(name, lambda *_: False)(*fixed)
        harmless = np.asarray(2 if name == "arccosh" else 0.5, result.dtype)
        stand_ins = [jnp.where(singular, harmless, value) for value in values]
        return jnp.where(singular, result, function(*whole(stand_ins)))

    def derivative(primals: tuple, tangents: tuple) -> tuple:
        return Moving(regular, primals, tangents).jvp(primals)

    flat = jax.custom_jvp(lambda *values: function(*whole(values)))
    flat.defjvp(derivative, symbolic_zeros=True)
    return flat(*(args[i] for i in traced)) if traced else function(*args)
