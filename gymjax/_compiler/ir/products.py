"""Constructors of products of floats.

NumPy's matrix products come from BLAS, whose rounding depends on the processor, on the shapes and
on how the matrices lie in memory. A small one is written out if one of a few formulas gives the
same bits on this machine. Any other is a `matmul`, for which the kernel calls BLAS too.
"""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from gymjax._compiler.ir import ops
from gymjax._compiler.ir.arrays import positions, rearrange, take
from gymjax._compiler.ir.attributes import Factors, Layout
from gymjax._compiler.ir.builder import Builder, const, full
from gymjax._compiler.ir.elementwise import (
    SMALL,
    add,
    cast,
    elements,
    fused_multiply_add,
    multiply,
    operation,
    pack,
    select,
)
from gymjax._compiler.ir.node import FLOAT, Node, Shape
from gymjax._compiler.ir.reductions import prefix_mask

# A sum of the products of pairs.
Formula = Callable[[list[tuple[Node, Node]]], Node]

# Up to this many multiplications, a product with a small result is plain scalar arithmetic.
_SCALAR_WORK = 128
# A formula must match BLAS on this many random products.
_TRIALS = 64


def contract(factors: Sequence[Node], kept: int) -> Node:
    """The product of arrays that broadcast, summed in any order over all but `kept` axes."""
    shape = np.broadcast_shapes(*(node.shape for node in factors))
    result, dtype, count = shape[:kept], factors[0].dtype, math.prod(shape[kept:])
    if not math.prod(shape):
        return full(result, 0, dtype)
    if not _is_small(result, count):
        return operation(ops.CONTRACT, factors, kept)
    columns = [elements(node, shape) for node in factors]
    terms = [functools.reduce(multiply, row) for row in zip(*columns, strict=True)]
    sums = [functools.reduce(add, terms[i : i + count]) for i in range(0, len(terms), count)]
    return pack(sums, result, dtype)


def _is_small(result: Shape, count: int) -> bool:
    return math.prod(result) <= SMALL and math.prod(result) * count <= _SCALAR_WORK


def matmul(a: Node, b: Node, strides: Sequence[Shape], lengths: Sequence[Node] = ()) -> Node:
    """`a @ b` with NumPy's bits, for matrices or stacks of them that have those `strides` there.

    With `lengths`, only that many rows, terms and columns count.
    """
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*stack, a.shape[-2], b.shape[-1])
    if not a.size or not b.size:
        return full(shape, 0, a.dtype)
    layouts = Factors(*(_layout(x.shape, own) for x, own in zip((a, b), strides, strict=True)))
    memories = list(map(_memory, (a, b), layouts))
    if not lengths and _is_small(shape, a.shape[-1]) and a.dtype.itemsize > 2:
        single = Factors(*(each._replace(shape=each.shape[-2:]) for each in layouts))
        if formula := _formula(single, a.dtype, memories[0] is memories[1]):
            return _written_out(formula, a, b)
    return operation(ops.MATMUL, [*memories, *lengths], layouts)


def in_any_order(node: Node, left: Node, right: Node, *lengths: Node) -> Node:
    """A `matmul` on these operands as a `contract`, for code that need not have NumPy's bits."""
    a, b = (take(x, const(own.places())) for x, own in zip((left, right), node.attr, strict=True))
    b = rearrange(b, lambda x: x.swapaxes(-1, -2))
    if lengths:
        a, b = (select(prefix_mask(lengths[1], x.shape[-1]), x, 0) for x in (a, b))
    a = rearrange(a, lambda x: np.array(x, ndmin=node.ndim)[..., :, None, :])
    b = rearrange(b, lambda x: np.array(x, ndmin=node.ndim)[..., None, :, :])
    return contract([a, b], node.ndim)


def _layout(shape: Shape, strides: Shape) -> Layout:
    """The smallest layout that BLAS treats like the real one: gaps count, but not their widths."""
    own, dense, real = [0, 0], 1, 1
    for axis in sorted((-2, -1), key=lambda axis: (shape[axis] == 1, abs(strides[axis]))):
        has_gap = shape[axis] > 1 and abs(strides[axis]) != real
        own[axis] = (dense + has_gap) * (-1 if shape[axis] > 1 and strides[axis] < 0 else 1)
        dense, real = abs(own[axis]) * shape[axis], abs(strides[axis]) * shape[axis]
    return Layout(shape, tuple(own))


def _memory(matrices: Node, layout: Layout) -> Node:
    """The elements as they lie in memory. Gaps hold any of them."""
    sources = np.zeros(math.prod(layout.shape[:-2]) * layout.size, int)
    sources[layout.places()] = positions(matrices.shape)
    return take(matrices, const(sources))


def _written_out(formula: Formula, a: Node, b: Node) -> Node:
    pairs = [
        (
            rearrange(a, lambda x, k=k: x[..., k : k + 1]),
            rearrange(b, lambda x, k=k: x[..., k : k + 1, :]),
        )
        for k in range(a.shape[-1])
    ]
    return formula(pairs)


@functools.cache
def _formula(layouts: Factors, dtype: np.dtype, shares_memory: bool) -> Formula | None:
    """The first of the formulas that gives what `np.matmul` gives."""
    stacks = Factors(*(each._replace(shape=(_TRIALS, *each.shape)) for each in layouts))
    draw = np.random.default_rng(0).standard_normal
    with Builder().active():
        left, right = (const(draw(_TRIALS * each.size), dtype) for each in stacks)
        memories = [left, left if shares_memory else right]
        a, b = (take(x, const(own.places())) for x, own in zip(memories, stacks, strict=True))
        wanted = operation(ops.MATMUL, memories, stacks)
        return next((each for each in _FORMULAS if _written_out(each, a, b) is wanted), None)


def _total(terms: Sequence[Node]) -> Node:
    """BLAS starts from zero, so its sums are never -0.0."""
    return functools.reduce(add, terms, const(0, terms[0].dtype))


def _unfused(pairs: list[tuple[Node, Node]]) -> Node:
    return _total([multiply(*pair) for pair in pairs])


def _in_doubles(pairs: list[tuple[Node, Node]]) -> Node:
    return cast(_total([cast(multiply(*pair), FLOAT) for pair in pairs]), pairs[0][0].dtype)


def _in_halves(pairs: list[tuple[Node, Node]]) -> Node:
    return add(_unfused(pairs[:2]), _unfused(pairs[2:])) if pairs[2:] else _unfused(pairs)


def _interleaved(pairs: list[tuple[Node, Node]]) -> Node:
    return _in_halves(pairs[::2] + pairs[1::2])


def _fused(pairs: list[tuple[Node, Node]]) -> Node:
    zero = const(0, pairs[0][0].dtype)
    return functools.reduce(lambda total, pair: fused_multiply_add(*pair, total), pairs, zero)


def _fused_from_the_second(pairs: list[tuple[Node, Node]]) -> Node:
    return _fused([*pairs[1::-1], *pairs[2:]])


def _fused_and_interleaved(pairs: list[tuple[Node, Node]]) -> Node:
    return add(_fused(pairs[::2]), _fused(pairs[1::2])) if pairs[1:] else _fused(pairs)


_FORMULAS: tuple[Formula, ...] = (
    *(_unfused, _in_doubles, _in_halves, _interleaved),
    *(_fused, _fused_from_the_second, _fused_and_interleaved),
)
