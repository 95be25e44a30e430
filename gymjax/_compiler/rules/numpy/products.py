"""Matrix products. Each is a sum of products over labelled axes, as in `einsum`."""

import functools
import itertools
import math
import string
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.ir import Node, ops
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.ndarray import casting, floating_errors, operands, ufuncs
from gymjax._compiler.rules.ndarray.operands import operand
from gymjax._compiler.rules.ndarray.shapes import Operand, broadcast, trimmed, valid
from gymjax._compiler.rules.numpy import reductions
from gymjax._compiler.rules.numpy.views import flattened
from gymjax._compiler.rules.registry import lowers
from gymjax._compiler.values.abstract import Value

Labels = Sequence[Hashable]

# Up to this many multiplications, a product with a small result is plain scalar arithmetic.
_SCALAR_WORK = 128
_NOT_ALIGNED = "the shapes of the arrays to multiply are not aligned"


def _aligned(part: Operand, own: Labels, order: Labels) -> Operand:
    """`part` with one axis for each label of `order`."""
    axes = [own.index(label) if label in own else None for label in order]
    shape = tuple(1 if axis is None else part.shape[axis] for axis in axes)
    present = [axis for axis in axes if axis is not None]
    node = ir.rearrange(part.node, lambda a: a.transpose(present).reshape(shape))
    extents = part.extents and [None if axis is None else part.extents[axis] for axis in axes]
    return Operand(node, tuple(extents))


def _float_contraction(nodes: list[Node], kept: int) -> Node:
    shape = np.broadcast_shapes(*(node.shape for node in nodes))
    result, dtype = shape[:kept], nodes[0].dtype
    if not math.prod(shape):
        return ir.full(result, 0, dtype)
    if math.prod(shape) > _SCALAR_WORK or math.prod(result) > ir.SMALL:
        return ir.operation(ops.CONTRACT, nodes, kept)
    columns = [ir.elements(node, shape) for node in nodes]
    terms = [functools.reduce(ir.multiply, row) for row in zip(*columns, strict=True)]
    count = math.prod(shape[kept:])
    sums = [functools.reduce(ir.add, terms[i : i + count]) for i in range(0, len(terms), count)]
    return ir.pack(sums, result, dtype)


def contract(
    ctx: Context, parts: Sequence[Operand], labels: Sequence[Labels], result: Labels
) -> Value:
    """Multiply `parts`, whose axes have `labels`, and sum over the labels that `result` lacks."""
    dtype = np.result_type(*(part.dtype for part in parts))
    if dtype.kind not in "biuf":
        ctx.refuse("Matrix products are only compiled for real numbers.")
    order = list(dict.fromkeys(itertools.chain(result, *labels)))
    kept = len(result)
    parts = [_aligned(part, own, order) for part, own in zip(parts, labels, strict=True)]
    parts = [Operand(casting.convert(ctx, p.node, dtype, p.extents), p.extents) for p in parts]
    if dtype.kind != "f" or kept == len(order):
        product = functools.reduce(lambda a, b: ufuncs.evaluate(ctx, np.multiply, [a, b]), parts)
        function = np.logical_or if dtype == ir.BOOL else np.add
        total = reductions.reduced(ctx, function, product, tuple(range(kept, len(order))))
        return operands.result(ctx, total.node, total.extents)
    nodes, extents = broadcast(ctx, parts)
    if any(extents[kept:]):
        shape = np.broadcast_shapes(*(node.shape for node in nodes))
        used = valid(shape, (None,) * kept + extents[kept:])
        nodes = [ir.select(used, node, 0) for node in nodes]
    total = Operand(_float_contraction(nodes, kept), trimmed(extents[:kept]))
    floating_errors.of_total(ctx, "matmul", parts, total)
    return operands.result(ctx, total.node, total.extents)


def _require_aligned(ctx: Context, a: Operand, b: Operand, pairs: list[tuple[int, int]]) -> None:
    differs = ir.or_(*(ir.not_(ir.equal(a.length(i), b.length(j))) for i, j in pairs))
    ctx.fail_if(differs, ValueError, _NOT_ALIGNED)


def _paired(ctx: Context, a: Operand, b: Operand, pairs: list[tuple[int, int]]) -> Value:
    """Sum over pairs of an axis of `a` and one of `b`; the other axes stay, in their order."""
    _require_aligned(ctx, a, b, pairs)
    left, right = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    for own, other in pairs:
        right[other] = left[own]
    free = [label for label in left + right if (label in left) != (label in right)]
    return contract(ctx, [a, b], [left, right], free)


@lowers(np.dot, np.ndarray.dot, np.inner, takes_target=True)
def _dot(ctx: Context, function: Any, a: Value, b: Value) -> Value:
    x, y = operand(ctx, a), operand(ctx, b)
    summed = (-1, -1) if function is np.inner else (-1, -min(y.ndim, 2))
    return _paired(ctx, x, y, [summed] if x.ndim and y.ndim else [])


@lowers(np.vdot, np.outer, takes_target=True)
def _of_flattened(ctx: Context, function: Any, a: Value, b: Value) -> Value:
    x, y = flattened(operand(ctx, a)), flattened(operand(ctx, b))
    return _paired(ctx, x, y, [(0, 0)] if function is np.vdot else [])


@lowers(np.tensordot)
def _tensordot(ctx: Context, a: Value, b: Value, axes: Value = 2) -> Value:
    x, y, axes = operand(ctx, a), operand(ctx, b), ctx.known(axes, "`axes`")
    ctx.call_concrete(np.tensordot, np.ones((1,) * x.ndim), np.ones((1,) * y.ndim), axes)
    sides = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    own, other = (np.ravel(side).tolist() for side in sides)
    return ctx.call(np.asarray, _paired(ctx, x, y, list(zip(own, other, strict=True))))


@lowers(np.matmul, np.linalg.matmul)
def _matmul(ctx: Context, a: Value, b: Value, /) -> Value:
    x, y = operand(ctx, a), operand(ctx, b)
    if not x.ndim or not y.ndim:
        ctx.throw(ValueError, "matmul: an operand does not have enough dimensions")
    _require_aligned(ctx, x, y, [(-1, -min(y.ndim, 2))])
    left = [*range(2 - x.ndim, 0), *("row", "sum")[-x.ndim :]]
    right = [*range(2 - y.ndim, 0), *("sum", "column")[: y.ndim]]
    result = [*range(2 - max(x.ndim, y.ndim), 0), "row", "column"]
    return contract(ctx, [x, y], [left, right], [each for each in result if each in left + right])


def _labels(term: str, ndim: int) -> list[Hashable]:
    """Letters label themselves, and the axes of an ellipsis count back from its end."""
    before, dots, after = term.partition("...")
    return [*before, *range(len(before + after) - ndim if dots else 0, 0), *after]


def _without_repeats(ctx: Context, part: Operand, own: Labels) -> tuple[Operand, Labels]:
    """A label that comes twice in one operand takes a diagonal."""
    distinct = list(dict.fromkeys(own))
    if len(distinct) == len(own):
        return part, own
    node, numbers = operands.fixed(ctx, part), [distinct.index(label) for label in own]
    places = ctx.call_concrete(np.einsum, ir.positions(node.shape), numbers, range(len(distinct)))
    return Operand(ir.take(node, ir.const(places))), distinct


@lowers(np.einsum)
def _einsum_rule(ctx: Context, subscripts: Value, *arrays: Value, optimize: Value = False) -> Value:
    text = ctx.known(subscripts, "The subscripts")
    if not isinstance(text, str):
        ctx.refuse("`np.einsum` is only compiled with its subscripts in a string.")
    parts = [operand(ctx, array) for array in arrays]
    ndim = ctx.call_concrete(np.einsum, text, *(np.ones((1,) * part.ndim) for part in parts)).ndim
    inputs, arrow, output = text.replace(" ", "").partition("->")
    if not arrow:
        once = [letter for letter in sorted(string.ascii_letters) if inputs.count(letter) == 1]
        output = "..." + "".join(once)
    terms = [
        _without_repeats(ctx, part, _labels(term, part.ndim))
        for part, term in zip(parts, inputs.split(","), strict=True)
    ]
    parts, labels = zip(*terms, strict=True)
    made = contract(ctx, parts, labels, _labels(output, ndim))
    if len(parts) == 1 and 0 < ndim == len(labels[0]):
        operands.may_share_memory(ctx, made, arrays[0])
    return made
