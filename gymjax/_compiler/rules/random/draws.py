"""The one way in which compiled code gets random numbers: `draw(name, size, *parameters)`."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.errors import Location
from gymjax._compiler.heap.values import Value
from gymjax._compiler.ir import Node, Shape
from gymjax._compiler.rules import operands
from gymjax._compiler.rules.arrays.creation import shape_argument
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.operands import Operand
from gymjax._compiler.rules.registry import lowers


class Entropy:
    """Hands a sampler fresh random numbers."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def _take(self, dtype: np.dtype, shape: Shape) -> Node:
        ctx = self._ctx
        # Outside loops each draw has slots of its own, so it does not need the tick.
        tick = ctx.read(ctx.tick) if ctx.loop_depth else ir.const(0, ir.WORD)
        first, ctx.random_slots = ctx.random_slots, ctx.random_slots + int(np.prod(shape))
        return ir.random(first, tick, dtype, shape)

    def unit(self, shape: Shape) -> Node:
        """Floats in [0, 1)."""
        return self._take(ir.FLOAT, shape)

    def words(self, shape: Shape) -> Node:
        return self._take(ir.WORD, shape)


class Distribution(NamedTuple):
    """`sample(entropy, shape, *parameters)` gives a node of `shape`.

    `parameters` are their dtypes. `invalid(*parameters)` says where NumPy raises ValueError. The
    last `event_ndim` axes of each parameter belong to one draw, as for a vector of weights.
    """

    parameters: tuple[np.dtype, ...]
    sample: Callable[..., Node]
    invalid: Callable[..., Node] | None = None
    event_ndim: int = 0


class DrawSite(NamedTuple):
    """What a record holds: the parameters, the result, then the run-time length of each axis."""

    name: str
    where: Location
    ndims: tuple[int, ...]


DISTRIBUTIONS: dict[str, Distribution] = {}
# While `check` replays, this gives the draws that the compiled env made.
replay: ContextVar[Callable[..., Any]] = ContextVar("gymjax_replay")


def draw(name: str, size: Any, *parameters: Any) -> np.ndarray:
    """An array of draws from a named distribution; 0-d if `size` is None and parameters are scalars."""
    return replay.get()(name, size, *parameters)


@lowers(draw, pure=False)
def _draw(ctx: Context, name: str, size: Value, *values: Value) -> Value:
    distribution = DISTRIBUTIONS[name]
    given = [
        operands.operand(ctx, v, dtype)
        for v, dtype in zip(values, distribution.parameters, strict=True)
    ]
    sized = [] if ctx.single(size) is None else [shape_argument(ctx, size)]
    if distribution.event_ndim:
        nodes, extents = (
            [_padded_with_zeros(part) for part in given],
            sized[0].extents if sized else (),
        )
        shape = sized[0].shape if sized else ()
    else:
        nodes, extents = operands.broadcast(ctx, [*given, *sized])
        shape = np.broadcast_shapes(*(node.shape for node in nodes))
        if sized and shape != nodes.pop().shape:
            ctx.throw(ValueError, "shape mismatch: the parameters cannot be broadcast to `size`")
    for node in nodes:
        if node.poison:
            raise node.poison
    if ctx.guard.poison:
        raise ctx.guard.poison
    if distribution.invalid is not None:
        invalid = distribution.invalid(*nodes)
        own_extents = () if distribution.event_ndim or invalid.ndim < len(extents) else extents
        ctx.fail_if(
            operands.anywhere(invalid, own_extents),
            ValueError,
            f"invalid parameters for a {name} draw",
        )
    result = Operand(ir.broadcast(distribution.sample(Entropy(ctx), shape, *nodes), shape), extents)
    parts = [*(Operand(n, g.extents) for n, g in zip(nodes, given, strict=True)), result]
    site = DrawSite(name, ctx.locations()[-1], tuple(part.ndim for part in parts))
    lengths = [part.length(axis) for part in parts for axis in range(part.ndim)]
    ctx.effects.append(
        ir.effect("record", [ctx.guard, *(part.node for part in parts), *lengths], site)
    )
    return ctx.new_array(result.node, extents)


def _padded_with_zeros(part: Operand) -> Node:
    return ir.select(operands.valid(part.shape, part.extents), part.node, 0)
