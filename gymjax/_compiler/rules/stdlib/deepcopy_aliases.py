"""Objects that one `deepcopy` may meet twice without its memo seeing it.

The items of a list of run-time length have no identity while compiling. If two are one object,
Python copies it once and we copy it twice. That only shows if a copy is changed or compared with
`is`, so the copies are marked. Once that happens compiling starts again: the originals then get an
identity, and a lane fails if it does meet one twice.
"""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from gymjax._compiler import ir
from gymjax._compiler.heap.to_tree import REPEATED
from gymjax._compiler.ir import Node
from gymjax._compiler.rules.context import Context
from gymjax._compiler.values.abstract import Array, Cell, HeapObject, Value, holder_of

_MESSAGE = (
    "`deepcopy` met one object twice in lists whose length varies, which is not compiled. "
    "Give each place an object of its own."
)


class Repeats:
    """Follows the objects that one `deepcopy` meets."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._home = ctx.path.segment
        self._mark = ("deepcopy", ctx.site)
        by_reference = ctx.retry_hints.by_reference
        self._matter = self._mark in by_reference or ctx.site in by_reference
        self.are_possible = False
        self._active = ir.const(True)
        # The marks of the stand-ins met so far, and whether one of them is being copied.
        self._marks: set = set()
        self._in_stand_in = False
        # By object or by arena: whether it, or each of its rows, was met.
        self._met: dict[Any, Cell] = {}

    @contextlib.contextmanager
    def where(self, condition: Node) -> Iterator[None]:
        """What is copied meanwhile only counts in the lanes where `condition` holds."""
        outer, self._active = self._active, ir.and_(self._active, condition)
        try:
            yield
        finally:
            self._active = outer

    @contextlib.contextmanager
    def copying(self, value: HeapObject | Array) -> Iterator[None]:
        """`value` is not in the memo, and is copied meanwhile."""
        holder = holder_of(value)
        picked_again = not self._in_stand_in and bool(self._marks & holder.copied)
        arena_again = holder.row is not None and holder.row[0] in self._marks
        self.are_possible |= picked_again or arena_again or REPEATED in holder.copied
        self._marks |= {holder.row[0]} if holder.row else holder.copied
        if self._matter and self.are_possible:
            self._ctx.need_identity(holder)
        if self._matter:
            self._meet(value, holder)
        outer, self._in_stand_in = self._in_stand_in, self._in_stand_in or bool(holder.copied)
        try:
            yield
        finally:
            self._in_stand_in = outer

    def _meet(self, value: HeapObject | Array, holder: HeapObject) -> None:
        ctx = self._ctx
        key, index = holder.row or (value, ir.const(0, ir.INT))
        size = holder.row[0].size if holder.row else 1
        cell = self._met.setdefault(key, Cell(ir.full((size,), False, ir.BOOL), self._home))
        met = ctx.read(cell)
        before = ir.take(met, index)
        ctx.require(ir.not_(ir.and_(self._active, before)), _MESSAGE)
        ctx.write(cell, ir.put(met, index, ir.or_(before, self._active)))

    def mark(self, copies: Iterable[Value], but: Value = None) -> None:
        """Have a later change to any of `copies` start the compilation again."""
        if self._matter or not self.are_possible:
            return
        for made in copies:
            holder = holder_of(made)
            if made is not but and isinstance(holder, HeapObject):
                holder.copied |= {self._mark}
