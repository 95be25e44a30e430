"""Writing the log of draws and branches."""

from collections.abc import Sequence

import numpy as np

from gymjax._compiler.codegen.draw_log import Log, Recorder, logged_dtype
from gymjax._compiler.codegen.llvm import scalars
from gymjax._compiler.codegen.llvm.assembly import Value, literal
from gymjax._compiler.codegen.llvm.memory import Array, Buffer, Formula, Memory
from gymjax._compiler.ir import BOOL, WORD, Node, ops


class LogWriter:
    def __init__(self, memory: Memory, recorder: Recorder) -> None:
        self._memory, self._recorder = memory, recorder
        self._words, self._reached = (
            memory.copy(memory.allocate(dtype, size), literal(0, dtype))
            for dtype, size in ((WORD, recorder.room), (BOOL, len(recorder.branches)))
        )
        self._length = memory.code.variable(literal(0))

    def finished(self) -> Log:
        length = scalars.cast(self._memory.code, self._length.get(), np.dtype(np.int32))
        return Log(self._words, length, self._reached)

    def write(self, node: Node, guard: Value, parts: Sequence[Array]) -> None:
        code = self._memory.code
        with code.when(guard):
            if node.op is ops.MARK:
                branch = self._recorder.branches.index(node.attr)
                code.store(self._reached.pointer, literal(True, BOOL), branch)
                return
            start = self._length.get()
            end = code.binary("add", start, self._recorder.entry_size(node))
            self._length.set(code.intrinsic("smin", end, literal(self._words.size + 1)))
            with code.when(code.binary("icmp sle", end, self._words.size)):
                self._entry(node, start, parts)

    def _entry(self, node: Node, start: Value, parts: Sequence[Array]) -> None:
        memory, code, offset = self._memory, self._memory.code, 1
        code.store(self._words.pointer, literal(self._recorder.number(node), WORD), start)
        for part, arg in zip(parts, node.args[1:], strict=True):
            dtype = logged_dtype(arg)
            logged = memory.copied(
                Formula(
                    lambda i, x=part, to=dtype: scalars.cast(code, memory.read(x, i), to),
                    dtype,
                    arg.size,
                )
            )
            # As words, since a wide number may not be aligned in the log.
            count = arg.size * dtype.itemsize // WORD.itemsize
            target = Buffer(memory.part(self._words, code.linear(start, 1, offset)), WORD, count)
            memory.copy(target, Buffer(logged.pointer, WORD, count))
            memory.release(logged)
            offset += count
