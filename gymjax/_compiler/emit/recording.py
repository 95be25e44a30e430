"""A log of the draws that one call makes, and of the branches that it takes, for `check`."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from gymjax._compiler.emit.operations import runtime_dtype
from gymjax._compiler.errors import Location
from gymjax._compiler.ir import Node

# Room in the log, in 32-bit words, beyond one entry for every draw in the code.
_SPARE_WORDS = 2**15


class Log(NamedTuple):
    words: Any
    length: Any
    reached: Any


class Draw(NamedTuple):
    """One draw that the compiled env made."""

    name: str
    where: Location
    parameters: tuple[np.ndarray, ...]
    result: np.ndarray


def _stored(node: Node) -> np.dtype:
    dtype = runtime_dtype(node.dtype)
    return dtype if dtype.itemsize >= 4 else np.dtype(np.float32 if dtype.kind == "f" else np.int32)


def _size_in_words(node: Node) -> int:
    return node.size * _stored(node).itemsize // 4


class Recorder:
    """Writes and reads the logs of one program."""

    def __init__(self, nodes: list[Node]) -> None:
        self._records = [node for node in nodes if node.op == "record"]
        self._numbers = {node: number for number, node in enumerate(self._records)}
        self.branches: list[Location] = list(dict.fromkeys(n.attr for n in nodes if n.op == "mark"))
        self._in_loops = any(node.loops for node in self._records)

    def empty(self) -> Log:
        once = sum(1 + sum(map(_size_in_words, node.args[1:])) for node in self._records)
        size = 2 * once + 1 + _SPARE_WORDS * self._in_loops
        return Log(jnp.zeros(size, np.uint32), jnp.int32(0), jnp.zeros(len(self.branches), bool))

    def write(self, log: Log, node: Node, args: list[Any]) -> Log:
        if node.op == "mark":
            here = np.arange(len(self.branches)) == self.branches.index(node.attr)
            return log._replace(reached=log.reached | (here & args[0]))
        parts = [
            jnp.asarray(arg, _stored(own)) for arg, own in zip(args[1:], node.args[1:], strict=True)
        ]
        words = [lax.bitcast_convert_type(part, np.uint32).ravel() for part in parts]
        entry = jnp.concatenate([np.array([self._numbers[node]], np.uint32), *words])
        # An inactive entry is written too, beyond the length, where the next one replaces it.
        written = lax.dynamic_update_slice(log.words, entry, (log.length,))
        needed = jnp.where(
            log.length + entry.size > log.words.size, log.words.size, args[0] * entry.size
        )
        return log._replace(words=written, length=log.length + needed.astype(np.int32))

    def read(self, log: Log) -> list[Draw] | None:
        """The draws in a concrete log, in order; None if there were too many for it."""
        words, position, draws = np.asarray(log.words), 0, []
        if log.length > words.size:
            return None
        while position < log.length:
            node, position, parts = self._records[words[position]], position + 1, []
            for own in node.args[1:]:
                end = position + _size_in_words(own)
                parts.append(
                    words[position:end]
                    .copy()
                    .view(_stored(own))
                    .reshape(own.shape)
                    .astype(own.dtype)
                )
                position = end
            lengths = iter(parts[len(node.attr.ndims) :])
            pairs = zip(parts, node.attr.ndims, strict=False)
            *given, result = (
                part[(*(slice(next(lengths)) for _ in range(ndim)), ...)] for part, ndim in pairs
            )
            draws.append(Draw(node.attr.name, node.attr.where, tuple(given), result))
        return draws
