"""A log of the draws that one call makes, and of the branches that it takes, for `check`."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from gymjax._compiler.codegen.xla.operations import runtime_dtype
from gymjax._compiler.errors import Location
from gymjax._compiler.ir import Node

# Room in the log, in 32-bit words, for draws that a loop repeats.
_SPARE_WORDS = 2**15


class Log(NamedTuple):
    """Each entry in `words` is the number of a draw in the code, then that draw's arguments.

    A `length` beyond the last word means that the entries did not fit.
    """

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
    """The dtype, of whole words, in which a node is logged."""
    dtype = runtime_dtype(node.dtype)
    return dtype if dtype.itemsize >= 4 else np.dtype(np.float32 if dtype.kind == "f" else np.int32)


def _entry_size(record: Node) -> int:
    return 1 + sum(part.size * _stored(part).itemsize // 4 for part in record.args[1:])


class Recorder:
    """Writes and reads the logs of one program. Read a log in the precision that wrote it."""

    def __init__(self, nodes: list[Node]) -> None:
        self._records = [node for node in nodes if node.op == "record"]
        self._numbers = {node: number for number, node in enumerate(self._records)}
        self.branches: list[Location] = list(dict.fromkeys(n.attr for n in nodes if n.op == "mark"))

    def empty(self) -> Log:
        size = 2 * sum(map(_entry_size, self._records)) + 1
        size += _SPARE_WORDS * any(node.loops for node in self._records)
        return Log(jnp.zeros(size, np.uint32), jnp.int32(0), jnp.zeros(len(self.branches), bool))

    def write(self, log: Log, node: Node, args: list[Any]) -> Log:
        """`log` after a record or a mark, whose first argument says whether it is active."""
        active, *values = args
        if node.op == "mark":
            here = np.arange(len(self.branches)) == self.branches.index(node.attr)
            return log._replace(reached=lax.select(active, log.reached | here, log.reached))
        pairs = zip(values, node.args[1:], strict=True)
        words = [_as_words(value, _stored(part)) for value, part in pairs]
        entry = lax.concatenate([np.array([self._numbers[node]], np.uint32), *words], 0)
        # An inactive entry is written too, beyond the length, where the next one replaces it.
        written = lax.dynamic_update_slice(log.words, entry, (log.length,))
        overflows = log.length > np.int32(log.words.size - entry.size)
        length = lax.select(active, log.length + np.int32(entry.size), log.length)
        length = lax.select(overflows, np.int32(log.words.size + 1), length)
        return log._replace(words=written, length=length)

    def read(self, log: Log) -> list[Draw] | None:
        """The draws in a concrete log, in order; None if there were too many for it."""
        words, length, position, draws = np.asarray(log.words), int(log.length), 0, []
        if length > words.size:
            return None
        while position < length:
            record, position, parts = self._records[words[position]], position + 1, []
            for part in record.args[1:]:
                stored = np.frombuffer(words, _stored(part), part.size, 4 * position)
                parts.append(stored.reshape(part.shape).astype(part.dtype))
                position += stored.nbytes // 4
            draws.append(_draw(record, parts))
        return draws


def _as_words(value: Any, dtype: np.dtype) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return np.array(value, dtype).ravel().view(np.uint32)
    return lax.bitcast_convert_type(lax.convert_element_type(value, dtype), np.uint32).ravel()


def _draw(record: Node, parts: list[np.ndarray]) -> Draw:
    """`parts` are the parameters, the result, and the run-time length of each of their axes."""
    site = record.attr
    lengths, arrays = iter(parts[len(site.ndims) :]), []
    for part, ndim in zip(parts, site.ndims, strict=False):
        window = [slice(next(lengths)) for _ in range(ndim)]
        arrays.append(part[(*window, ...)])
    return Draw(site.name, site.where, tuple(arrays[:-1]), arrays[-1])
