"""Arrays of objects, on which NumPy works by calling the real objects' own operators.

The real objects stay as they were wrapped, so that is only right if the env never changes them.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.language import attributes
from gymjax._compiler.values.abstract import Array, Value, options_of

# These do not look at the elements.
_MOVERS = frozenset(
    (
        *("array", "asarray", "copy", "concatenate", "append", "delete", "insert", "stack"),
        *("hstack", "vstack", "roll", "flip", "rot90", "transpose", "reshape", "flatten", "ravel"),
        *("take", "tile", "repeat", "tolist", "item", "shape", "ndim", "size", "ndenumerate"),
        *("T", "flat", "dtype", "fill", "zeros_like", "empty_like", "full_like"),
    )
)


def check_call(ctx: Context, function: Any, values: Iterable[Value]) -> None:
    module = getattr(function, "__module__", None) or ""
    is_numpys = module.startswith("numpy") and not module.startswith("numpy.random")
    is_numpys |= isinstance(function, np.ufunc)
    is_numpys |= getattr(function, "__objclass__", None) is np.ndarray
    if is_numpys and getattr(function, "__name__", "") not in _MOVERS:
        require_unchanged(ctx, values)


def require_unchanged(ctx: Context, values: Iterable[Value]) -> None:
    for _, value in (option for each in values for option in options_of(each)):
        if not (isinstance(value, Array) and value.dtype == object):
            continue
        data = ctx.read(value.buffer.cell)
        changed = {cell.owner for cell in ctx.heap.written_at} - {None}
        for item in data.attr.flat if data.is_const else ():
            looks_inside = isinstance(item, list | dict | set)
            looks_inside = looks_inside or attributes.defines_operators(type(item))
            if looks_inside and ctx.heap.known_value(item) in changed:
                ctx.refuse(
                    "NumPy would use the operators of objects that change, which is not compiled.",
                    'Loop over the objects, or pass backend="host".',
                )
