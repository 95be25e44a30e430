"""Where NumPy lays a result out in another order than ours, which is always C order.

NumPy keeps the order of transposed inputs. That decides whether a later `reshape` or `ravel` is a
view, so such results are marked as not `ordered`.
"""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from gymjax._compiler.rules.context import Context
from gymjax._compiler.values.abstract import (
    Array,
    GuardedUnion,
    ListObject,
    UnrolledSequence,
    Value,
)


def _is_transposed(ctx: Context, value: Value, depth: int = 1) -> bool:
    if isinstance(value, Array):
        pairs = zip(value.shape, value.strides, strict=True)
        steps = [abs(stride) for size, stride in pairs if size > 1 and stride]
        return len(steps) > 1 and (not value.ordered or steps != sorted(steps, reverse=True))
    if isinstance(value, GuardedUnion):
        return any(_is_transposed(ctx, option, depth) for _, option in value.options)
    content = ctx.read(value.cell) if isinstance(value, ListObject) else value
    parts = content.items if isinstance(content, UnrolledSequence) else content
    return bool(depth) and type(parts) is tuple and any(_is_transposed(ctx, p, 0) for p in parts)


def unordered(value: Value) -> Value:
    if isinstance(value, GuardedUnion):
        return GuardedUnion(tuple((guard, unordered(option)) for guard, option in value.options))
    if isinstance(value, Array) and len(value.shape) > 1:
        return attrs.evolve(value, ordered=False)
    return value


def of_call(ctx: Context, function: Any, made: Value, args: tuple, out: Value) -> Value:
    """The result of a pure call."""
    always_c_order = (np.ndarray.copy, np.dot, np.ndarray.dot, np.take, np.repeat)
    if made is out or any(function is each for each in always_c_order):
        return made
    return inherited(ctx, made, args)


def inherited(ctx: Context, made: Value, sources: Sequence[Value]) -> Value:
    """`made`, a new value, as NumPy would compute it from `sources`."""
    if not isinstance(made, Array | GuardedUnion):
        return made
    return unordered(made) if any(_is_transposed(ctx, each) for each in sources) else made
