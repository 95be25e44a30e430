"""Python's operators, each with its method's name and its ufunc."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.ndarray import ufuncs
from gymjax._compiler.values.abstract import Value, type_of


class Operator(NamedTuple):
    """`name` is the method's, without underscores; `reflected` is tried on the right operand."""

    name: str
    ufunc: Any
    reflected: str

    @property
    def python(self) -> Callable[..., Any]:
        return getattr(operator, f"__{self.name}__")


ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
BINARY = {name: Operator(name, ufunc, f"r{name}") for name, ufunc in ARITHMETIC.items()} | {
    name: Operator(name, ufunc, MIRRORED[name])
    for name, ufunc in zip(MIRRORED, ufuncs.COMPARISONS, strict=True)
}
_UNARY = {"neg": np.negative, "pos": np.positive, "invert": np.invert, "abs": np.absolute}
UNARY = {name: Operator(name, ufunc, "") for name, ufunc in _UNARY.items()}


def unsupported(ctx: Context, op: Operator, a: Value, b: Value) -> Value:
    names = f"'{type_of(a).__name__}' and '{type_of(b).__name__}'"
    ctx.throw(TypeError, f"unsupported operand types for {op.name}: {names}")
