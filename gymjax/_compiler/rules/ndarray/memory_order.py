"""Where NumPy lays a result out in another order than ours, which is always C order.

NumPy keeps the order of transposed inputs. That decides whether a later `reshape` or `ravel` is a
view, so such results are marked as not `ordered`. It also decides in which order sums are made.
"""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from gymjax._compiler.ir import Shape
from gymjax._compiler.rules.context import Context
from gymjax._compiler.values.abstract import (
    Array,
    GuardedUnion,
    ListObject,
    UnrolledSequence,
    Value,
    c_strides,
    options_of,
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


def strides_of(value: Value, shape: Shape) -> Shape:
    """The strides that NumPy has for `value`, an array of `shape`. If unknown, those of C order."""
    array = options_of(value)[0][1]
    if not isinstance(array, Array) or len(array.shape) != len(shape):
        return c_strides(shape)
    if not array.buffer.by_columns:
        return array.strides
    rows, columns = array.buffer.shape
    return tuple(step * rows if step % columns else step // columns for step in array.strides)


def laid_out(data: np.ndarray, value: Array) -> np.ndarray:
    """The known elements of `value`, in a read-only array on which NumPy rounds as on that one."""
    strides = strides_of(value, data.shape)
    if is_by_columns(value):
        data = np.array(data, order="F")
    elif data.ndim == 1 and data.size > 1 and data.dtype.kind == "f" and strides[0] not in (0, 1):
        # The direction and a gap count, but not the width of the gap.
        step = int(np.clip(strides[0], -2, 2))
        data = np.repeat(data[:: np.sign(step)], abs(step))[::step]
    else:
        return data
    data.flags.writeable = False
    return data


def axes_in_memory(value: Value, shape: Shape) -> list[int]:
    """The axes, from the one with the widest stride to the one with the narrowest."""
    strides = strides_of(value, shape)
    pairs = zip(shape, strides, strict=True)
    moving = [axis for axis, (size, stride) in enumerate(pairs) if size > 1 and stride]
    by_stride = iter(sorted(moving, key=lambda axis: -abs(strides[axis])))
    return [next(by_stride) if axis in moving else axis for axis in range(len(shape))]


def is_by_columns(value: Value) -> bool:
    return isinstance(value, Array) and axes_in_memory(value, value.shape) == [1, 0]


def elementwise(made: Value, sources: Sequence[Value]) -> Value:
    """`made`, a new value, which NumPy lays out by columns if all the matrices in `sources` are."""
    matrices = [each for each in sources if isinstance(each, Array) and len(each.shape) == 2]
    matrices = [each for each in matrices if min(each.shape) > 1]
    if matrices and isinstance(made, Array) and len(made.shape) == 2:
        made.buffer.by_columns = all(map(is_by_columns, matrices))
    return made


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
