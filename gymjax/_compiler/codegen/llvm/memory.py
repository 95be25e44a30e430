"""Arrays in a kernel: in a buffer, or computed element by element where they are read."""

import collections
import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from gymjax._compiler.codegen.llvm.assembly import (
    POINTER,
    Assembly,
    Value,
    literal,
)
from gymjax._compiler.codegen.precision import constant
from gymjax._compiler.ir import BOOL, INT, Node
from gymjax._compiler.ir.arrays import regular_strides

# Buffers up to this many bytes are on the stack, where LLVM can keep them in registers.
_ON_STACK = 128
# NumPy's loops round otherwise if their arrays lie closer than this.
_GAP = 64


@attrs.define(eq=False)
class Buffer:
    pointer: Value
    dtype: np.dtype
    size: int


class Formula(NamedTuple):
    """`element(position)` writes the code for one element, which `reads` those buffers."""

    element: Callable[[Any], Value]
    dtype: np.dtype
    size: int
    reads: frozenset[Buffer] = frozenset()


Array = Value | Buffer | Formula


def buffers_of(*arrays: Any) -> frozenset[Buffer]:
    found = (
        [each] if isinstance(each, Buffer) else each.reads if isinstance(each, Formula) else ()
        for each in arrays
    )
    return frozenset().union(*found)


class Memory:
    """One lane's scratch space, and the constant tables, which XLA hands to the kernel."""

    def __init__(self, code: Assembly) -> None:
        self.code = code
        self.scratch_size = 0
        self.tables = bytearray()
        self._table_offsets: dict[bytes, int] = {}
        self._free: dict[int, list[Value]] = collections.defaultdict(list)

    def allocate(self, dtype: np.dtype, size: int) -> Buffer:
        room = dtype.itemsize * size
        if self._free[room]:
            return Buffer(self._free[room].pop(), dtype, size)
        if room <= _ON_STACK:
            return Buffer(self.code.alloca(room + _GAP), dtype, size)
        start, self.scratch_size = self.scratch_size, self.scratch_size + _aligned(room) + _GAP
        return Buffer(self.code.offset_at_entry(Value(POINTER, "%scratch"), start), dtype, size)

    def release(self, *buffers: Buffer) -> None:
        for buffer in buffers:
            self._free[buffer.dtype.itemsize * buffer.size].append(buffer.pointer)

    def constant(self, node: Node) -> Array:
        values = constant(node.attr)
        first = literal(values.flat[0] if values.size else 0, values.dtype)
        if not values.shape:
            return first
        data = values.tobytes()
        if data == data[: values.itemsize] * values.size:
            return Formula(lambda _: first, values.dtype, values.size)
        steps_fit = values.dtype == INT and node.high - node.low < 2**63
        if steps_fit and (strides := regular_strides(values)):
            start = int(values.flat[0])

            def element(position: Any) -> Value:
                offset = self.code.linear(
                    self.code.strided(position, node.shape, strides), 1, start
                )
                return offset if isinstance(offset, Value) else literal(offset)

            return Formula(element, values.dtype, values.size)
        if data not in self._table_offsets:
            self._table_offsets[data] = len(self.tables)
            self.tables += data.ljust(_aligned(len(data)), b"\0")
        pointer = self.code.offset_at_entry(Value(POINTER, "%tables"), self._table_offsets[data])
        return Buffer(pointer, values.dtype, values.size)

    def read(self, array: Array, position: Any) -> Value:
        if isinstance(array, Buffer):
            return self.code.load(array.pointer, array.dtype, position)
        return array.element(position) if isinstance(array, Formula) else array

    def broadcast(self, array: Array, own: Sequence[int], shape: Sequence[int]) -> Array:
        """`array`, of the shape `own`, to be read at the positions of `shape`."""
        if isinstance(array, Value) or math.prod(own) == math.prod(shape):
            return array
        strides = strides_for(own, shape)

        def element(position: Any) -> Value:
            return self.read(array, self.code.strided(position, shape, strides))

        return Formula(element, array.dtype, math.prod(shape), buffers_of(array))

    def copy(self, target: Buffer, array: Array) -> Buffer:
        if isinstance(array, Buffer) and array is not target:
            size = literal(target.dtype.itemsize * target.size)
            args = [target.pointer, array.pointer, size, literal(False, BOOL)]
            self.code.call("llvm.memcpy", None, args)
        elif array is not target:
            with self.code.counting(target.size) as position:
                self.code.store(target.pointer, self.read(array, position), position)
        return target

    def copied(self, array: Array) -> Buffer:
        size = 1 if isinstance(array, Value) else array.size
        return self.copy(self.allocate(array.dtype, size), array)

    @contextlib.contextmanager
    def stored(self, *arrays: Array) -> Iterator[list[Buffer]]:
        """`arrays` in buffers, for a library to read. One that is given twice has one address."""
        copies: dict = {
            x: self.copied(x) for x in dict.fromkeys(arrays) if not isinstance(x, Buffer)
        }
        yield [copies.get(x, x) for x in arrays]
        self.release(*copies.values())

    def part(self, buffer: Buffer, start: Any) -> Value:
        """The address of an element."""
        return self.code.address(buffer.pointer, buffer.dtype, start)


def strides_for(own: Sequence[int], shape: Sequence[int]) -> list[int]:
    """The steps in an array of the shape `own`, along each axis of one that it broadcasts to."""
    own = (1,) * (len(shape) - len(own)) + tuple(own)
    return [math.prod(own[axis + 1 :]) * (size > 1) for axis, size in enumerate(own)]


def _aligned(size: int) -> int:
    return -(-size // _GAP) * _GAP
