"""Changing a node's dtype as NumPy does, with a failure where a number would not survive."""

from typing import Any

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.ir import Node
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.ndarray.shapes import anywhere
from gymjax._compiler.values.abstract import Extents

TOO_WIDE = 'An integer needs more than 64 bits. Pass backend="host" to run such numbers.'


def convert(ctx: Context, node: Node, dtype: Any, extents: Extents = ()) -> Node:
    """`astype`, with a failure where a 64-bit integer cannot hold the number."""
    dtype = np.dtype(dtype)
    converted = _unless_too_wide(ctx, node, dtype, extents)
    if node.dtype.kind != "f" or dtype.kind not in "iu" or node.is_const:
        return converted
    # C leaves these casts to the CPU, so NumPy is asked what this one gives.
    with np.errstate(invalid="ignore"):
        nan, below, above = (
            np.array(x, node.dtype).astype(dtype) for x in (np.nan, -np.inf, np.inf)
        )
    if dtype.itemsize < 8:
        # A narrow integer comes by way of a signed one of 32 bits or more, which then wraps.
        wide, limit = ir.cast(node, ir.FLOAT), 2.0 ** (63 if dtype == np.uint32 else 31)
        converted = ir.select(ir.less(wide, -limit), below, converted)
        converted = ir.select(ir.less_equal(limit, wide), above, converted)
    return ir.select(ir.ufunc(np.isnan, node), nan, converted)


def _unless_too_wide(ctx: Context, node: Node, dtype: np.dtype, extents: Extents = ()) -> Node:
    converted = ir.cast(node, dtype)
    if dtype.kind in "iu" and dtype.itemsize == 8 and node.dtype != dtype:
        if node.dtype.kind == "f" or node.dtype == np.uint64:
            lost = anywhere(ir.unrepresentable(node), extents)
            converted = ctx.limited(converted, lost, OverflowError, TOO_WIDE)
        if dtype.kind == "u" and node.dtype.kind in "if":
            negative = anywhere(ir.less_equal(node, -1), extents)
            converted = ctx.limited(converted, negative, OverflowError, TOO_WIDE)
    return converted


def adapt(ctx: Context, node: Node, dtype: np.dtype) -> Node:
    """Store a number as `dtype`, as NumPy does: one that does not fit is an error."""
    if dtype.kind in "iu":
        node = check_fit(ctx, node, dtype, ir.const(True))
    return convert(ctx, node, dtype)


def check_fit(ctx: Context, node: Node, dtype: np.dtype, used: Node) -> Node:
    """`node` as integers. Raises unless those that are `used` fit the integer `dtype`."""

    def fail_if(condition: Node, kind: type[Exception], message: str) -> None:
        ctx.fail_if(anywhere(ir.and_(used, condition)), kind, message)

    if node.dtype.kind == "f":
        fail_if(ir.ufunc(np.isnan, node), ValueError, "cannot convert float NaN to integer")
        fail_if(ir.ufunc(np.isinf, node), OverflowError, "cannot convert infinity to integer")
        node = _unless_too_wide(ctx, ir.select(used, node, 0), ir.INT)
    if node.dtype.kind in "iu" and not ir.fits(node, dtype):
        low, high = ir.dtype_range(dtype)
        below = ir.less(node, low) if low > node.low else ir.const(False)
        above = ir.less(high, node) if high < node.high else ir.const(False)
        fail_if(ir.or_(below, above), OverflowError, f"integer out of bounds for {dtype}")
    return node
