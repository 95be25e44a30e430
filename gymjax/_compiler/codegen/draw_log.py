"""A log of the draws that one call makes, and of the branches that it takes, for `check`."""

from typing import Any, NamedTuple

import numpy as np

from gymjax._compiler.codegen.precision import runtime_dtype
from gymjax._compiler.errors import Location
from gymjax._compiler.ir import Node, ops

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


def logged_dtype(node: Node) -> np.dtype:
    """The dtype, of whole words, in which a node is logged."""
    dtype = runtime_dtype(node.dtype)
    return dtype if dtype.itemsize >= 4 else np.dtype(np.float32 if dtype.kind == "f" else np.int32)


class Recorder:
    """The format of one function's logs."""

    def __init__(self, nodes: list[Node]) -> None:
        self.draws = [node for node in nodes if node.op is ops.DRAW]
        self.branches: list[Location] = list(
            dict.fromkeys(n.attr for n in nodes if n.op is ops.MARK)
        )
        # A graph that is rewritten for a code generator has other nodes, with the same sites.
        self._numbers = {id(draw.attr): number for number, draw in enumerate(self.draws)}

    def number(self, draw: Node) -> int:
        return self._numbers[id(draw.attr)]

    @staticmethod
    def entry_size(draw: Node) -> int:
        return 1 + sum(part.size * logged_dtype(part).itemsize // 4 for part in draw.args[1:])

    @property
    def room(self) -> int:
        """The words in a log."""
        needed = 2 * sum(map(self.entry_size, self.draws)) + 1
        return needed + _SPARE_WORDS * any(node.loops for node in self.draws)

    def read(self, log: Log) -> list[Draw] | None:
        """The draws in a concrete log, in order; None if there were too many for it."""
        words, length, position, draws = np.asarray(log.words), int(log.length), 0, []
        if length > words.size:
            return None
        while position < length:
            draw, position, parts = self.draws[words[position]], position + 1, []
            for part in draw.args[1:]:
                stored = np.frombuffer(words, logged_dtype(part), part.size, 4 * position)
                parts.append(stored.reshape(part.shape).astype(part.dtype))
                position += stored.nbytes // 4
            draws.append(_draw(draw, parts))
        return draws


def _draw(draw: Node, parts: list[np.ndarray]) -> Draw:
    """`parts` are the result, the parameters, and the run-time length of each of their axes."""
    site = draw.attr
    lengths, arrays = iter(parts[len(site.ndims) :]), []
    for part, ndim in zip(parts, site.ndims, strict=False):
        window = [slice(next(lengths)) for _ in range(ndim)]
        arrays.append(part[(*window, ...)])
    return Draw(site.name, site.where, tuple(arrays[1:]), arrays[0])
