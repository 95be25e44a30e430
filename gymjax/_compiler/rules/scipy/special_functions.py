"""Error, gamma and logistic functions from `scipy.special`."""

from typing import Any, get_args

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.ir import ops
from gymjax._compiler.ir.attributes import Special
from gymjax._compiler.rules.composite import composite, floating
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.ndarray import operands
from gymjax._compiler.rules.registry import intrinsic, lowers
from gymjax._compiler.values.abstract import Value


@intrinsic
def special_function(ctx: Context, name: Special, x: Value) -> Value:
    """A special function, in the precision in which SciPy would compute it."""
    found = operands.operand(ctx, x)
    dtype = found.dtype if found.dtype == np.float32 else ir.FLOAT
    argument = ctx.mask_gradient(ir.cast(found.node, dtype), 0.5)
    node = ir.operation(ops.SPECIAL, [argument], name)
    return operands.result(ctx, node, found.extents)


_UFUNCS: dict[str, Special] = {"psi" if n == "digamma" else n: n for n in get_args(Special)}


@lowers(*(("scipy.special", name) for name in _UFUNCS), takes_target=True)
def _scipy_ufunc(ctx: Context, function: Any, x: Value, /) -> Value:
    return special_function(ctx, _UFUNCS[function.__name__], ctx.split_union(x))


def _shifted(x: Any, axis: Any) -> tuple[Any, Any]:
    """`x` less its largest finite value, whose exponential cannot overflow, and that value."""
    x = floating(x)
    top = x.max(axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    return x - top, top


@composite(("scipy.special._logsumexp", "softmax"))
def _softmax(x: Any, axis: Any = None) -> Any:
    weights = np.exp(x - np.max(x, axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


@composite(("scipy.special._logsumexp", "log_softmax"))
def _log_softmax(x: Any, axis: Any = None) -> Any:
    shifted, _ = _shifted(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@composite(("scipy.special._logsumexp", "logsumexp"))
def _logsumexp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    shifted, top = _shifted(a, axis)
    return np.log(np.exp(shifted).sum(axis, keepdims=keepdims)) + top.sum(axis, keepdims=keepdims)
