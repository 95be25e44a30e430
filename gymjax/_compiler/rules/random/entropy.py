"""What a sampler is, and the random bits that it works from."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.ir import Node, Shape, ops
from gymjax._compiler.ir.attributes import Sample, Sampler
from gymjax._compiler.ir.node import Bounds
from gymjax._compiler.rules.context import Context


class Distribution(NamedTuple):
    """`sample(entropy, *parameters)` gives a node of `dtype` and of the entropy's shape.

    `parameters` are their dtypes. They broadcast against the result, unless the distribution
    `takes_whole_arrays`. In lanes that do not make the draw they may hold anything at all.
    """

    sample: Callable[..., Node]
    parameters: tuple[np.dtype, ...]
    dtype: np.dtype
    takes_whole_arrays: bool = False


class Entropy:
    """Hands a sampler fresh random numbers, by default one for each element of its result."""

    def __init__(self, ctx: Context, shape: Shape) -> None:
        self.ctx = ctx
        self.shape = shape

    def _take(self, dtype: np.dtype, shape: Shape | None) -> Node:
        ctx, shape = self.ctx, self.shape if shape is None else shape
        # Outside loops each draw has slots of its own, so it does not need the tick.
        tick = ctx.read(ctx.tick) if ctx.loop_depth else ir.const(0, ir.WORD)
        first, ctx.random_slots = ctx.random_slots, ctx.random_slots + math.prod(shape)
        return ir.random(first, tick, dtype, shape)

    def unit(self, shape: Shape | None = None) -> Node:
        """Floats in [0, 1)."""
        return self._take(ir.FLOAT, shape)

    def words(self, shape: Shape | None = None) -> Node:
        return self._take(ir.WORD, shape)

    def sample(
        self, name: Sampler, args: Sequence[Node], dtype: np.dtype, bounds: Bounds | None = None
    ) -> Node:
        """A whole array from a sampler of the IR."""
        return ir.operation(ops.SAMPLE, args, Sample(name, dtype, self.shape, bounds), bounds)

    def elementwise(self, name: Sampler, args: Sequence[Node], dtype: np.dtype) -> Node:
        """Each element from a sampler by itself. A small array stays a pack of scalars."""
        if math.prod(self.shape) > ir.SMALL:
            return self.sample(name, args, dtype)
        rows = zip(*(ir.elements(arg, self.shape) for arg in args), strict=True)
        items = [Entropy(self.ctx, ()).sample(name, row, dtype) for row in rows]
        return ir.pack(items, self.shape, dtype)

    def keyed(
        self, name: Sampler, args: Sequence[Node], dtype: np.dtype, bounds: Bounds | None = None
    ) -> Node:
        """`sample` with two random words as a key, for samplers that try again."""
        args = [self.words((2,)), *(ir.broadcast(arg, self.shape) for arg in args)]
        return self.sample(name, args, dtype, bounds)
