"""Python's operators, each with its method's name, its ufunc and its syntax."""

import ast
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gymjax._compiler.rules.context import Context
from gymjax._compiler.values.abstract import Value, type_of

# Each comparison, and the one that says the same with its operands exchanged.
MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


class Operator(NamedTuple):
    """`name` is the method's, without underscores."""

    name: str
    ufunc: Any
    syntax: type | None = None

    @property
    def python(self) -> Callable[..., Any]:
        return getattr(operator, f"__{self.name}__")


_TABLE = (
    Operator("add", np.add, ast.Add),
    Operator("sub", np.subtract, ast.Sub),
    Operator("mul", np.multiply, ast.Mult),
    Operator("truediv", np.divide, ast.Div),
    Operator("floordiv", np.floor_divide, ast.FloorDiv),
    Operator("mod", np.remainder, ast.Mod),
    Operator("pow", np.power, ast.Pow),
    Operator("matmul", np.matmul, ast.MatMult),
    Operator("and", np.bitwise_and, ast.BitAnd),
    Operator("or", np.bitwise_or, ast.BitOr),
    Operator("xor", np.bitwise_xor, ast.BitXor),
    Operator("lshift", np.left_shift, ast.LShift),
    Operator("rshift", np.right_shift, ast.RShift),
    Operator("lt", np.less, ast.Lt),
    Operator("le", np.less_equal, ast.LtE),
    Operator("gt", np.greater, ast.Gt),
    Operator("ge", np.greater_equal, ast.GtE),
    Operator("eq", np.equal, ast.Eq),
    Operator("ne", np.not_equal, ast.NotEq),
    Operator("neg", np.negative, ast.USub),
    Operator("pos", np.positive, ast.UAdd),
    Operator("invert", np.invert, ast.Invert),
    Operator("abs", np.absolute),
)
OPERATORS = {op.name: op for op in _TABLE}
OPERATOR_NAMES = {op.syntax: op.name for op in _TABLE}


def unsupported(ctx: Context, op: Operator, a: Value, b: Value) -> Value:
    names = f"'{type_of(a).__name__}' and '{type_of(b).__name__}'"
    ctx.throw(TypeError, f"unsupported operand types for {op.name}: {names}")
