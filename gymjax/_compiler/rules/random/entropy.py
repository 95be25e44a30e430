"""What a sampler is, and the random bits that it works from."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.ir import Node, Shape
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

    def elementwise(
        self,
        kernel: Callable[..., Any],
        args: Sequence[Node],
        dtype: np.dtype,
        bounds: tuple[int, int] | None = None,
    ) -> Node:
        """A JAX function of each element. A small array stays a pack of scalars."""
        if math.prod(self.shape) > ir.SMALL:
            return ir.apply(kernel, None, args, dtype, self.shape, bounds)
        rows = zip(*(ir.elements(arg, self.shape) for arg in args), strict=True)
        items = [ir.apply(kernel, None, row, dtype, (), bounds) for row in rows]
        return ir.pack(items, self.shape, dtype)

    def keyed(
        self,
        kernel: Callable[..., Any],
        args: Sequence[Node],
        dtype: np.dtype,
        bounds: tuple[int, int] | None = None,
    ) -> Node:
        """`kernel(key, *args)` with two random words as the key, for samplers that try again."""
        args = [self.words((2,)), *(ir.broadcast(arg, self.shape) for arg in args)]
        return ir.apply(kernel, None, args, dtype, self.shape, bounds)


def above_zero(unit: Any) -> Any:
    """A float of [0, 1), moved into (0, 1) so that its logarithm is finite."""
    return jnp.maximum(unit, jnp.finfo(unit.dtype).epsneg / 2)


def centred(unit: Any) -> Any:
    """A float of [0, 1) as one of (-1, 1). Half a step makes the grid symmetric."""
    return 2 * unit - (1 - jnp.finfo(unit.dtype).epsneg)


def standard_normal(unit: Any) -> Any:
    return math.sqrt(2) * jax.lax.erf_inv(centred(unit))


def standard_exponential(unit: Any) -> Any:
    return -jnp.log(above_zero(unit))
