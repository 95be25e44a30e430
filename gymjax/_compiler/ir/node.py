"""The nodes of the program graph that the interpreter builds.

Nodes have NumPy's dtypes; narrowing to 32 bits happens when they are emitted. Equal nodes are one
object, so `is` compares expressions, and creation order is a valid order of evaluation.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from gymjax._compiler.errors import CompileError, Location

BOOL = np.dtype(bool)
INT = np.dtype(np.int64)
FLOAT = np.dtype(np.float64)
WORD = np.dtype(np.uint32)
INT32_RANGE = (-(2**31), 2**31 - 1)

Shape = tuple[int, ...]
_serials = itertools.count()


class Node:
    """One array-valued operation.

    `low` and `high` bound every element of an integer or boolean node. `runtime` is False for
    nodes that only constants and params feed. `loops` has a bit for each nesting depth whose loop
    variables feed it. `poison` is the reason why it cannot be computed, if there is one.
    """

    __slots__ = (
        *("args", "attr", "dtype", "high", "loops", "low"),
        *("op", "poison", "runtime", "serial", "shape", "size"),
    )

    def __init__(
        self, op: str, args: tuple["Node", ...], attr: Any, dtype: np.dtype, shape: Shape
    ) -> None:
        self.op = op
        self.args = args
        self.attr = attr
        self.dtype = dtype
        self.shape = shape
        self.size: int = math.prod(shape)
        self.serial = next(_serials)
        self.low, self.high = dtype_range(dtype)
        self.runtime = False
        self.loops = 0
        self.poison: CompileError | None = None
        for arg in args:
            self.runtime |= arg.runtime
            self.loops |= arg.loops
            self.poison = self.poison or arg.poison

    @property
    def is_const(self) -> bool:
        return self.op == "const"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"const({self.attr!r})" if self.is_const else f"{self.op}#{self.serial}"


class Builder:
    """The table that makes equal nodes one object."""

    def __init__(self) -> None:
        self.nodes: dict[tuple, Node] = {}
        self.constants: dict[tuple, Node] = {}
        self.work = 0
        self.locate: Callable[[], tuple[Location, ...]] = tuple
        # The strings in constant arrays, and those that a run-time element was first taken to be.
        self.texts: set[np.str_ | np.bytes_] = set()
        self.texts_assumed: frozenset = frozenset()
        # Where each constant that 32 bits cannot hold was met.
        self.wide_constants: dict[Node, tuple[Location, ...]] = {}

    @contextlib.contextmanager
    def active(self) -> Iterator["Builder"]:
        """Build nodes in this graph. Only its constants are remembered afterwards."""
        token = _active.set(self)
        try:
            yield self
        finally:
            _active.reset(token)
            if _active.get(None) is not self:
                self.nodes.clear()
                self.locate = tuple


_active: ContextVar[Builder] = ContextVar("gymjax_graph")


@functools.cache
def dtype_range(dtype: np.dtype) -> tuple[int, int]:
    """The values that an integer or boolean dtype holds; (0, -1) for any other."""
    if dtype.kind in "iu":
        return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return (0, 1) if dtype.kind == "b" else (0, -1)


def make(
    op: str,
    args: tuple[Node, ...],
    dtype: np.dtype,
    shape: Shape,
    attr: Any = None,
    bounds: tuple[int, int] | None = None,
) -> Node:
    """The node for an operation, or a constant if its bounds leave one value."""
    if bounds is not None and bounds[0] == bounds[1]:
        return full(shape, bounds[0], dtype)
    if 0 in shape:
        return const(np.zeros(shape, dtype))
    graph = _active.get()
    graph.work += 1
    key = (op, args, attr, dtype, shape)
    node = graph.nodes.get(key)
    if node is None:
        node = graph.nodes[key] = Node(op, args, attr, dtype, shape)
        if bounds is not None and bounds[0] < bounds[1]:
            node.low, node.high = bounds
        if dtype.kind not in "biufUS" and node.poison is None:
            cause = f"An array of dtype {dtype} depends on run-time values here."
            node.poison = CompileError(cause, chain=graph.locate())
        elif op == "apply" and any(arg.dtype.kind in "US" for arg in args):
            cause = "Arrays of strings can only be indexed and compared at run time."
            node.poison = CompileError(cause, chain=graph.locate())
    return node


def const(value: Any, dtype: Any = None) -> Node:
    """A constant; `attr` is its read-only array."""
    array = np.asarray(value, dtype)
    graph = _active.get()
    key = (array.dtype, array.shape, array.tobytes())
    node = graph.constants.get(key)
    if node is None:
        array = np.array(array, order="C")
        array.flags.writeable = False
        node = graph.constants[key] = Node("const", (), array, array.dtype, array.shape)
        if array.dtype.kind in "US":
            graph.texts.update(np.unique(array))
        if array.dtype.kind in "biu" and array.size:
            node.low, node.high = int(array.min()), int(array.max())
            if node.low < INT32_RANGE[0] or node.high > INT32_RANGE[1]:
                graph.wide_constants[node] = graph.locate()
    return node


def full(shape: Shape, value: Any, dtype: Any) -> Node:
    return const(np.full(shape, value, dtype))


def saturated(value: int, dtype: np.dtype) -> Node:
    """An integer that becomes the nearest one that fits when JAX uses 32 bits."""
    if INT32_RANGE[0] <= value <= INT32_RANGE[1]:
        return const(value, dtype)
    node = source("saturated", (), dtype, (), value)
    node.low, node.high = (INT32_RANGE[1], value) if value > 0 else (value, INT32_RANGE[0])
    return node


def iota(size: int) -> Node:
    return const(np.arange(size, dtype=INT))


def variable(
    dtype: np.dtype, shape: Shape = (), bounds: tuple[int, int] | None = None, loops: int = 0
) -> Node:
    """A new input of the program, or of the loop body whose bit is `loops`."""
    node = Node("variable", (), None, dtype, shape)
    node.runtime, node.loops = True, loops
    if bounds is not None:
        node.low, node.high = bounds
    return node


def source(op: str, args: tuple[Node, ...], dtype: np.dtype, shape: Shape, attr: Any) -> Node:
    """A node that is only known at run time whatever its arguments are."""
    node = make(op, args, dtype, shape, attr)
    node.runtime = not node.is_const
    return node


def param(default: np.ndarray, key: Any) -> Node:
    """A number that the user can change; `attr` is `(key, default)`."""
    return Node("param", (), (key, default), default.dtype, default.shape)


def poison(reason: CompileError, dtype: np.dtype = BOOL, shape: Shape = ()) -> Node:
    """A value that cannot be computed. It is an error only if an output needs it."""
    node = source("poison", (), dtype, shape, reason)
    if not node.is_const:
        node.poison = reason
    return node


def refused(cause: str, dtype: np.dtype, shape: Shape) -> Node:
    """`poison`, for a cause at the line that is being interpreted."""
    return poison(CompileError(cause, chain=_active.get().locate()), dtype, shape)
