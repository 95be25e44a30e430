"""How stand-in generators turn arguments down, both when compiled and when run for real."""

from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.errors import HOST_HINT, CompileError
from gymjax._compiler.ir import ops
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.ndarray import operands
from gymjax._compiler.rules.ndarray.shapes import anywhere
from gymjax._compiler.rules.registry import lowers
from gymjax._compiler.values.abstract import Value, scalar


def reject(invalid: Any, message: str, kind: type[Exception] = ValueError) -> None:
    """Raise what the real generator raises if any element of `invalid` is true."""
    if np.any(invalid):
        raise kind(message)


@lowers(reject, pure=False)
def _reject(ctx: Context, invalid: Value, message: str, kind: type = ValueError) -> None:
    found = operands.operand(ctx, invalid, ir.BOOL)
    ctx.fail_if(anywhere(found.node, found.extents), kind, message)


def refuse(cause: str, hint: str = HOST_HINT) -> NoReturn:
    """Stop compiling: Python can do this and we cannot."""
    raise CompileError(cause, hint)


lowers(refuse, pure=False)(lambda ctx, cause, hint=HOST_HINT: ctx.refuse(cause, hint))


def is_about_one(total: Any, power: float = 0.5) -> bool:
    """NumPy's test of a sum of probabilities, at the precision that floats have at run time.

    The tolerance is that precision to the given `power`.
    """
    return bool(abs(total - 1) <= float(np.finfo(total.dtype).eps) ** power)


@lowers(is_about_one, pure=False)
def _is_about_one(ctx: Context, total: Value, power: float = 0.5) -> Value:
    excess = ir.subtract(operands.operand(ctx, total).node, 1)
    return scalar(ir.operation(ops.NEGLIGIBLE, [excess], power), bool)


def public_methods(cls: type) -> Iterable[str]:
    return [name for name in dir(cls) if not name.startswith("_") and callable(getattr(cls, name))]


def refuse_other_methods(stand_in: type, real: type) -> None:
    """Keep a method that `stand_in` does not define from reaching the real generator."""

    def refusing(name: str) -> Any:
        cause = f"`{real.__name__}.{name}` is not compiled."

        def method(self: Any, *args: Any, **kwargs: Any) -> NoReturn:
            refuse(cause)

        method.__name__ = name
        return method

    for name in public_methods(real):
        if getattr(stand_in, name) is getattr(real, name):
            setattr(stand_in, name, refusing(name))
