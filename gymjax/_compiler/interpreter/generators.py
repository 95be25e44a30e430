"""Comprehensions, generator expressions and `yield`."""

import ast
from collections.abc import Callable
from typing import Any

from gymjax._compiler import ir
from gymjax._compiler.interpreter.expressions import Expressions
from gymjax._compiler.interpreter.frames import Frame
from gymjax._compiler.interpreter.scopes import targets_of
from gymjax._compiler.rules.containers import mappings, sequences
from gymjax._compiler.rules.iteration import iterators
from gymjax._compiler.rules.language import items
from gymjax._compiler.values.abstract import UnrolledSequence, Value

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Generators(Expressions):
    """A generator is never suspended: it runs its consumer on each item, inside the `yield`."""

    def _generate(
        self, node: Comprehension, frame: Frame
    ) -> Callable[[Callable[[Frame], Any]], None]:
        """Evaluates the outermost iterable now, and returns what runs a body for each binding."""
        outermost = self.visit(node.generators[0].iter, frame)

        def run(body: Callable[[Frame], Any]) -> None:
            inner = frame.nested(targets_of(node.generators), self.path.segment)

            def clause(depth: int) -> None:
                if depth == len(node.generators):
                    return body(inner)
                generator = node.generators[depth]
                own = targets_of([generator])

                def each(item: Value) -> None:
                    self.assign(generator.target, item, inner)
                    passes = ir.const(True)
                    if generator.ifs:
                        passes = self.condition(ast.BoolOp(ast.And(), generator.ifs), inner)
                    self.when(passes, lambda: clause(depth + 1))

                def is_dead(cell: Any) -> bool:
                    return not inner.captured and any(inner.cells.get(name) is cell for name in own)

                iterable = outermost if depth == 0 else self.visit(generator.iter, inner)
                iterators.for_each(self, iterable, each, is_dead=is_dead)

            clause(0)
            self.forget(inner)

        return run

    def forget(self, frame: Frame) -> None:
        """Drop the variables of a finished frame, so that joins do not merge them."""
        if not frame.captured and any(cell in self.path.store for cell in frame.cells.values()):
            store = self.own_store()
            for cell in frame.cells.values():
                store.pop(cell, None)

    def on_ListComp(self, node: ast.ListComp, frame: Frame) -> Value:
        cell = self.cell(UnrolledSequence.of(()))

        def add(inner: Frame) -> None:
            value = self.visit(node.elt, inner)
            self.write(cell, sequences.appended(self, self.read(cell), value))

        self._generate(node, frame)(add)
        return self.new_list(self.read(cell))

    def on_SetComp(self, node: ast.SetComp, frame: Frame) -> Value:
        run, made = self._generate(node, frame), mappings.new_dict(self, (), set)
        run(lambda inner: self.call(set.add, made, self.visit(node.elt, inner)))
        return made

    def on_DictComp(self, node: ast.DictComp, frame: Frame) -> Value:
        run, made = self._generate(node, frame), mappings.new_dict(self, ())
        run(
            lambda inner: items.set_item(
                self, made, self.visit(node.key, inner), self.visit(node.value, inner)
            )
        )
        return made

    def on_GeneratorExp(self, node: ast.GeneratorExp, frame: Frame) -> Value:
        frame.capture()
        run = self._generate(node, frame)

        def drive(consume: Callable[[Value], None]) -> None:
            consumer = self.calls

            def produce(inner: Frame) -> None:
                self.hand_over(consumer, consume, self.visit(node.elt, inner))

            is_own = frame.activation in consumer[-1:]
            self.calls = consumer if is_own else [*consumer, frame.activation]
            try:
                run(produce)
            finally:
                self.calls = consumer

        return iterators.Generator(self, drive)

    def hand_over(self, consumer: list, consume: Callable[[Value], None], value: Value) -> None:
        """Run a generator's consumer on one item, as seen from the consumer's own call stack."""
        own, self.calls = self.calls, consumer
        try:
            consume(value)
        finally:
            self.calls = own

    def on_Yield(self, node: ast.Yield, frame: Frame) -> Value:
        assert frame.consume is not None
        frame.consume(node.value and self.visit(node.value, frame))

    def on_YieldFrom(self, node: ast.YieldFrom, frame: Frame) -> Value:
        assert frame.consume is not None
        iterators.for_each(self, self.visit(node.value, frame), frame.consume)
        return self.poison("The value of `yield from` is not compiled.", inert=False)
