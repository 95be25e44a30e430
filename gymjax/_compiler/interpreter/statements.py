"""Running statements."""

import ast
import importlib
import sys
from collections.abc import Callable
from typing import Any

from gymjax._compiler import ir
from gymjax._compiler.fixpoint.loops import LoopParts, run_loop
from gymjax._compiler.interpreter import patterns
from gymjax._compiler.interpreter.expressions import OPERATOR_NAMES
from gymjax._compiler.interpreter.frames import Frame
from gymjax._compiler.interpreter.generators import Generators
from gymjax._compiler.interpreter.scopes import around_star
from gymjax._compiler.rules.iteration import iterators
from gymjax._compiler.rules.language import attributes, items
from gymjax._compiler.rules.language.in_place import in_place
from gymjax._compiler.values.abstract import MISSING, Cell, Value

# A loop on known values alone builds no graph; this makes an endless one use up the budget soon.
_WORK_PER_WHILE_ROUND = 100


class Statements(Generators):
    def block(self, body: list[ast.stmt], frame: Frame) -> None:
        for statement in body:
            self.spend(5)
            self.visit(statement, frame)

    def on_Expr(self, node: ast.Expr, frame: Frame) -> None:
        self.visit(node.value, frame)

    def on_Pass(self, node: ast.stmt, frame: Frame) -> None:
        pass

    on_Global = on_Nonlocal = on_Pass

    def assign(self, target: ast.expr, value: Value, frame: Frame) -> None:
        match target:
            case ast.Name():
                self.store(target.id, value, frame)
            case ast.Attribute():
                attributes.set_attribute(self, self.visit(target.value, frame), target.attr, value)
            case ast.Subscript():
                container = self.visit(target.value, frame)
                items.set_item(self, container, self.visit(target.slice, frame), value)
            case ast.Starred():
                self.assign(target.value, value, frame)
            case ast.Tuple() | ast.List():
                unpacked = items.unpack(self, value, *around_star(target.elts))
                for element, item in zip(target.elts, unpacked, strict=True):
                    self.assign(element, item, frame)

    def on_Assign(self, node: ast.Assign, frame: Frame) -> None:
        value = self.visit(node.value, frame)
        for target in node.targets:
            self.assign(target, value, frame)

    def on_AnnAssign(self, node: ast.AnnAssign, frame: Frame) -> None:
        if node.value is not None:
            self.assign(node.target, self.visit(node.value, frame), frame)

    def on_AugAssign(self, node: ast.AugAssign, frame: Frame) -> None:
        def updated(old: Value) -> Value:
            return in_place(self, OPERATOR_NAMES[type(node.op)], old, self.visit(node.value, frame))

        target = node.target
        if isinstance(target, ast.Name):
            return self.store(target.id, updated(self.load(target.id, frame)), frame)
        owner = self.visit(target.value, frame)
        if isinstance(target, ast.Attribute):
            value = updated(attributes.get_attribute(self, owner, target.attr))
            return attributes.set_attribute(self, owner, target.attr, value)
        index = self.visit(target.slice, frame)
        items.set_item(self, owner, index, updated(items.get_item(self, owner, index)))

    def on_Delete(self, node: ast.Delete, frame: Frame) -> None:
        for target in node.targets:
            match target:
                case ast.Name():
                    self.load(target.id, frame)
                    self.store(target.id, MISSING, frame)
                case ast.Subscript():
                    items.delete_item(
                        self, self.visit(target.value, frame), self.visit(target.slice, frame)
                    )
                case ast.Tuple() | ast.List():
                    self.on_Delete(ast.Delete(target.elts), frame)
                case _:
                    self.assign(target, MISSING, frame)

    def on_If(self, node: ast.If, frame: Frame) -> None:
        test = self.condition(node.test, frame)
        open_question = test.runtime and self.decide(test) is None

        def arm(body: list[ast.stmt]) -> None:
            if open_question and body and not frame.activation.plumbing and not self.guard.poison:
                where = self.locations()[-1]._replace(line=body[0].lineno)
                self.effects.append(ir.effect("mark", [self.guard], where))
            self.block(body, frame)

        self.branch(test, lambda: arm(node.body), lambda: arm(node.orelse))

    def on_Return(self, node: ast.Return, frame: Frame) -> None:
        self.jump(frame, node.value and self.visit(node.value, frame))

    def on_Break(self, node: ast.Break, frame: Frame) -> None:
        self.jump(frame.loops[-1][0])

    def on_Continue(self, node: ast.Continue, frame: Frame) -> None:
        self.jump(frame.loops[-1][1])

    def _loop(self, node: ast.For | ast.While, frame: Frame, run: Callable[..., None]) -> None:
        """`run(body, **hooks)` repeats `body`; this adds `break`, `continue` and `else`."""
        leave, next_round = object(), object()
        live = (frame.scope.live or {}).get(node)

        def body() -> None:
            frame.loops.append((leave, next_round))
            try:
                self.land(next_round, lambda: self.block(node.body, frame))
            finally:
                frame.loops.pop()

        def name_of(cell: Cell) -> str | None:
            return next((name for name, own in frame.cells.items() if own is cell), None)

        def is_dead(cell: Cell) -> bool:
            name = name_of(cell) if cell.home == frame.home else None
            return name is not None and live is not None and name not in live

        def whole() -> None:
            run(body, is_dead=is_dead, name_of=name_of)
            self.block(node.orelse, frame)

        self.land(leave, whole)

    def on_While(self, node: ast.While, frame: Frame) -> None:
        def test() -> ir.Node:
            self.spend(_WORK_PER_WHILE_ROUND)
            return self.condition(node.test, frame)

        def run(body: Callable[[], None], **hooks: Any) -> None:
            run_loop(self, LoopParts(test, body, **hooks))

        self._loop(node, frame, run)

    def on_For(self, node: ast.For, frame: Frame) -> None:
        iterable = self.visit(node.iter, frame)

        def run(body: Callable[[], None], **hooks: Any) -> None:
            def each(item: Value) -> None:
                self.assign(node.target, item, frame)
                body()

            iterators.for_each(self, iterable, each, **hooks)

        self._loop(node, frame, run)

    def on_Match(self, node: ast.Match, frame: Frame) -> None:
        subject = self.visit(node.subject, frame)

        def attempt(position: int) -> None:
            if position < len(node.cases):
                case = node.cases[position]
                matched = patterns.matches(self, case, subject, frame)
                self.branch(
                    matched, lambda: self.block(case.body, frame), lambda: attempt(position + 1)
                )

        attempt(0)

    def on_FunctionDef(self, node: ast.FunctionDef, frame: Frame) -> None:
        decorators = [self.visit(decorator, frame) for decorator in node.decorator_list]
        function = self.on_Lambda(node, frame)
        for decorator in reversed(decorators):
            function = self.call(decorator, function)
        self.store(node.name, function, frame)

    def on_Import(self, node: ast.Import, frame: Frame) -> None:
        for alias in node.names:
            module = self.call_concrete(importlib.import_module, alias.name)
            package = alias.name.partition(".")[0]
            self.store(
                alias.asname or package, module if alias.asname else sys.modules[package], frame
            )

    def on_ImportFrom(self, node: ast.ImportFrom, frame: Frame) -> None:
        names = [alias.name for alias in node.names]
        scope = frame.function.__globals__
        module = self.call_concrete(__import__, node.module or "", scope, None, names, node.level)
        for alias in node.names:
            if not hasattr(module, alias.name):
                self.throw(
                    ImportError, f"cannot import name '{alias.name}' from '{module.__name__}'"
                )
            self.store(
                alias.asname or alias.name,
                attributes.get_attribute(self, module, alias.name),
                frame,
            )
