"""Changing a node's dtype as NumPy does, with a failure where a number would not survive."""

from typing import Any

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.ir import Node, ops
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.ndarray.shapes import anywhere
from gymjax._compiler.values.abstract import Extents

NEEDS_X64 = (
    "An integer left the range that JAX is using. Turn on 64-bit mode with "
    'jax.config.update("jax_enable_x64", True), or pass backend="host".'
)


def exact_quotients(node: Node) -> Node:
    """`node`, correctly rounded where it is a quotient, so that `int(49 / 49)` is one."""
    if node.op is ops.PACK:
        return ir.pack([exact_quotients(item) for item in node.args], node.shape, node.dtype)
    if node.op is not ops.DIVIDE or node.args[1].runtime:
        return node
    return ir.operation(ops.EXACT_DIVIDE, node.args)


def convert(ctx: Context, node: Node, dtype: Any, extents: Extents = ()) -> Node:
    """`astype`, with a failure where 32-bit integers could not hold what NumPy would."""
    dtype = np.dtype(dtype)
    node = exact_quotients(node) if dtype.kind in "iu" else node
    converted = ir.cast(node, dtype)
    if dtype.kind in "iu" and dtype.itemsize == 8 and node.dtype != dtype:
        if node.dtype.kind == "f" or node.dtype in (np.uint32, np.uint64):
            lost = anywhere(ir.unrepresentable(node), extents)
            converted = ctx.limited(converted, lost, OverflowError, NEEDS_X64)
        if dtype.kind == "u" and node.dtype.kind in "if":
            negative = anywhere(ir.less_equal(node, -1), extents)
            converted = ctx.limited(converted, negative, OverflowError, NEEDS_X64)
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
        node = convert(ctx, ir.select(used, node, 0), ir.INT)
    if node.dtype.kind in "iu" and not ir.fits(node, dtype):
        low, high = ir.dtype_range(dtype)
        below = ir.less(node, low) if low > node.low else ir.const(False)
        # In 32-bit mode nothing exceeds a 32-bit maximum, and the comparison saturates.
        above = ir.less(high, node) if high < node.high else ir.const(False)
        fail_if(ir.or_(below, above), OverflowError, f"integer out of bounds for {dtype}")
    return node
