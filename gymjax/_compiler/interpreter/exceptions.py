"""`raise`, `assert`, `try` and `with`.

An exception that no `try` is waiting for becomes a run-time failure on the spot. Our own errors are
not exceptions of the interpreted program, so no handler can swallow them.
"""

import ast
import functools
from collections.abc import Callable
from typing import NoReturn

from gymjax._compiler import ir
from gymjax._compiler.errors import PathEnded
from gymjax._compiler.heap import merge
from gymjax._compiler.heap.machine import Jump, Raised
from gymjax._compiler.interpreter.frames import Frame
from gymjax._compiler.interpreter.statements import Statements
from gymjax._compiler.rules.context import Scope
from gymjax._compiler.rules.language import attributes, operators
from gymjax._compiler.values.abstract import MISSING, Instance, Poison, Value, is_known, type_of

# Where an exception that we made in Python's place keeps our own wording of it.
_WORDING = "<wording>"


class Exceptions(Statements):
    def raise_(self, raised: Raised, exception: Value) -> NoReturn:
        if self.handlers and not raised.explicit and isinstance(exception, Instance):
            unknown = self.poison("The arguments of an exception that Python raises are not kept.")
            self.attribute_cell(exception, "args").initial = unknown
            self.attribute_cell(exception, _WORDING).initial = raised.failure.message
        super().raise_(raised, exception)

    def on_Raise(self, node: ast.Raise, frame: Frame) -> None:
        if node.exc is None and not frame.handling:
            self.refuse("A bare `raise` outside its handler is not compiled.")
        exception = self.visit(node.exc, frame) if node.exc else frame.handling[-1]
        if node.cause is not None:
            self.visit(node.cause, frame)
        self.each(exception, self._raise)

    def _raise(self, exception: Value) -> None:
        exception = self.call(exception) if isinstance(exception, type) else self.usable(exception)
        if not isinstance(exception, Instance) or not issubclass(exception.cls, BaseException):
            self.throw(TypeError, "exceptions must derive from BaseException")
        args = self.read(self.attribute_cell(exception, "args"))
        message = self.read(self.attribute_cell(exception, _WORDING))
        if not isinstance(message, str):
            known = isinstance(args, tuple) and is_known(args)
            message = ", ".join(map(str, args)) if known else ""
        self.raise_(Raised(self.failure(exception.cls, message), explicit=True), exception)

    def on_Assert(self, node: ast.Assert, frame: Frame) -> None:
        if __debug__:
            holds = self.condition(node.test, frame)
            if holds.poison:
                raise holds.poison
            if self.handlers and node.msg is not None:
                # The program goes on after a handler, so what the message does can matter.
                failing = functools.partial(self._fail_assertion, node.msg, frame)
                return self.when(ir.not_(holds), failing)
            message = node.msg.value if isinstance(node.msg, ast.Constant) else ""
            self.fail_if(ir.not_(holds), AssertionError, str(message))

    def _fail_assertion(self, message: ast.expr, frame: Frame) -> None:
        self._raise(self.call(AssertionError, self.visit(message, frame)))

    def _attempt(self, action: Callable[[], Value], outcomes: list[merge.Outcome]) -> None:
        try:
            action()
            outcomes.append((self.path, None))
        except PathEnded:
            pass

    def _catching(self, body: Callable[[], None], catch: bool) -> list[merge.Outcome]:
        """Run `body`; with `catch`, its exceptions wait among the jumps."""
        outcomes: list[merge.Outcome] = []
        self.handlers += catch
        try:
            self._attempt(body, outcomes)
        finally:
            self.handlers -= catch
        return outcomes

    def _refuse_yield_in(self, node: ast.Try | ast.With, frame: Frame, word: str) -> None:
        # The consumer runs inside the `yield`, so its exceptions would seem to be the generator's.
        yields = (isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node))
        if frame.scope.is_generator and any(yields):
            self.refuse(f"`yield` inside `{word}` is not compiled.", "Build a list instead.")

    def on_Try(self, node: ast.Try, frame: Frame) -> None:
        self._refuse_yield_in(node, frame, "try")
        if not node.finalbody:
            return self._try_except(node, frame)
        exits = (ast.Return, ast.Break, ast.Continue)
        can_swallow = any(isinstance(n, exits) for each in node.finalbody for n in ast.walk(each))
        self._finally(
            lambda: self._try_except(node, frame),
            lambda _: self.block(node.finalbody, frame),
            can_swallow,
        )

    def _try_except(self, node: ast.Try, frame: Frame) -> None:
        def run() -> None:
            since = len(self.jumps)
            ended = self._catching(lambda: self.block(node.body, frame), bool(node.handlers))
            groups: dict[tuple[type, ast.ExceptHandler | None], list[Jump]] = {}
            for jump in self.take_jumps(since, lambda target: isinstance(target, Raised)):
                self.path, kind = jump.path, jump.target.failure.kind
                handler = self._handler_for(kind, node, frame)
                groups.setdefault((kind, handler), []).append(jump._replace(path=self.path))
            outcomes: list[merge.Outcome] = []
            for (_, handler), jumps in groups.items():
                self._handle(handler, frame, jumps, outcomes)
            for self.path, _ in ended:
                self._attempt(lambda: self.block(node.orelse, frame), outcomes)
            self.proceed(outcomes)

        self.land(object(), run)

    def _handler_for(self, kind: type, node: ast.Try, frame: Frame) -> ast.ExceptHandler | None:
        for handler in node.handlers:
            caught = self.known(self.visit(handler.type, frame)) if handler.type else BaseException
            if issubclass(kind, caught):
                return handler
        return None

    def _handle(
        self, handler: ast.ExceptHandler | None, frame: Frame, jumps: list[Jump], outcomes: list
    ) -> None:
        if handler is None:
            for jump in jumps:
                self.path = jump.path
                self._attempt(lambda jump=jump: self.raise_(jump.target, jump.value), outcomes)
            return
        for jump in jumps:
            if reason := jump.path.guards[-1].poison:
                self.drop_check(reason)
        exception = self.proceed([(jump.path, jump.value) for jump in jumps])

        def run() -> None:
            name = handler.name
            if name is None:
                return self.block(handler.body, frame)
            self.store(name, exception, frame)
            self._finally(
                lambda: self.block(handler.body, frame),
                lambda _: self.store(name, MISSING, frame),
                catch=False,
            )

        frame.handling.append(exception)
        try:
            self._attempt(run, outcomes)
        finally:
            frame.handling.pop()

    def _finally(
        self, body: Callable[[], None], cleanup: Callable[[Value], Value], catch: bool
    ) -> None:
        """Run `cleanup(exception or None)` on every way out of `body`; a true result swallows."""

        def resume(jump: Jump) -> None:
            if not isinstance(jump.target, Raised):
                cleanup(None)
                self.jump(jump.target, jump.value)
            swallowed = operators.truth(self, cleanup(jump.value))
            self.when(ir.not_(swallowed), lambda: self.raise_(jump.target, jump.value))

        def run() -> None:
            since = len(self.jumps)
            ended = self._catching(body, catch)
            outcomes: list[merge.Outcome] = []
            for jump in self.take_jumps(since, lambda target: True):
                self.path = jump.path
                self._attempt(lambda jump=jump: resume(jump), outcomes)
            for self.path, _ in ended:
                self._attempt(lambda: cleanup(None), outcomes)
            self.proceed(outcomes)

        self.land(object(), run)

    def on_With(self, node: ast.With, frame: Frame, position: int = 0) -> None:
        if position == len(node.items):
            return self.block(node.body, frame)
        item = node.items[position]
        manager = self.visit(item.context_expr, frame)
        if isinstance(manager, Scope):
            if item.optional_vars is not None:
                given = self.poison("What this `with` gives is not compiled.", inert=False)
                self.assign(item.optional_vars, given, frame)
            with manager.entered():
                return self.on_With(node, frame, position + 1)
        self._refuse_yield_in(node, frame, "with")
        entered = self.call(attributes.get_attribute(self, manager, "__enter__"))
        if item.optional_vars is not None:
            self.assign(item.optional_vars, entered, frame)

        def leave(error: Value) -> Value:
            kind = None if error is None else self.each(error, type_of)
            reason = self.error("A traceback is not compiled.")
            trace = None if error is None else Poison(reason, example=object())
            leaving = attributes.get_attribute(self, manager, "__exit__")
            return self.call(leaving, kind, error, trace)

        self._finally(lambda: self.on_With(node, frame, position + 1), leave, catch=True)
