"""The patterns of `match` statements."""

import ast
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence

from gymjax._compiler import ir
from gymjax._compiler.interpreter.expressions import condition
from gymjax._compiler.interpreter.frames import Frame
from gymjax._compiler.interpreter.scopes import around_star
from gymjax._compiler.interpreter.syntax import visit
from gymjax._compiler.ir import Node
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.language import attributes, items, operators
from gymjax._compiler.values.abstract import (
    MISSING,
    Cell,
    Value,
    node_of,
    scalar,
    type_of,
    without_missing,
)

Test = Callable[[], Node]
# A class pattern of one of these matches its one argument against the whole subject.
_SELF_MATCHING = (bool, bytes, dict, float, frozenset, int, list, set, str, tuple)


def matches(ctx: Context, case: ast.match_case, subject: Value, frame: Frame) -> Node:
    """Whether a case applies. Its names are bound only where its whole pattern matches."""
    matcher = _Matcher(ctx, frame)

    def bind() -> Node:
        for name, cell in matcher.bindings.items():
            frame.store(ctx, name, without_missing(ctx.read(cell)))
        return condition(ctx, case.guard, frame) if case.guard else ir.const(True)

    return matcher.all_of([lambda: matcher.test(case.pattern, subject), bind])


class _Matcher:
    def __init__(self, ctx: Context, frame: Frame) -> None:
        self._ctx = ctx
        self._frame = frame
        self._home = ctx.path.segment
        self.bindings: dict[str, Cell] = {}

    def all_of(self, tests: Iterable[Test]) -> Node:
        result = ir.const(True)
        for test in tests:
            passed = self._ctx.branch(result, lambda test=test: scalar(test(), bool), lambda: False)
            result = node_of(passed)
        return result

    def test(self, pattern: ast.pattern, subject: Value) -> Node:
        return node_of(self._ctx.each(subject, lambda one: scalar(self._test(pattern, one), bool)))

    def _tests(self, patterns: Iterable[ast.pattern], subjects: Iterable[Value]) -> Node:
        pairs = zip(patterns, subjects, strict=True)
        return self.all_of(functools.partial(self.test, *pair) for pair in pairs)

    def _bind(self, name: str | None, value: Value) -> Node:
        if name is not None:
            self._ctx.write(self.bindings.setdefault(name, Cell(MISSING, self._home)), value)
        return ir.const(True)

    def _test(self, pattern: ast.pattern, subject: Value) -> Node:
        ctx = self._ctx
        match pattern:
            case ast.MatchValue():
                value = visit(ctx, pattern.value, self._frame)
                return operators.truth(ctx, operators.binary(ctx, "eq", subject, value))
            case ast.MatchSingleton():
                return operators.identical(ctx, subject, pattern.value)
            case ast.MatchStar() | ast.MatchAs(pattern=None):
                return self._bind(pattern.name, subject)
            case ast.MatchAs(pattern=ast.pattern() as inner):
                return self.all_of(
                    [lambda: self.test(inner, subject), lambda: self._bind(pattern.name, subject)]
                )
            case ast.MatchOr():
                misses = (lambda p=p: ir.not_(self.test(p, subject)) for p in pattern.patterns)
                return ir.not_(self.all_of(misses))
            case ast.MatchSequence():
                return self._sequence(pattern.patterns, ctx.usable(subject))
            case ast.MatchClass():
                return self._instance(pattern, ctx.usable(subject))
            case ast.MatchMapping():
                return self._mapping(pattern, ctx.usable(subject))
        ctx.refuse(f"This kind of pattern ({type(pattern).__name__}) is not compiled.")

    def _sequence(self, patterns: list[ast.pattern], subject: Value) -> Node:
        cls = type_of(subject)
        if not issubclass(cls, Sequence) or issubclass(cls, str | bytes | bytearray):
            return ir.const(False)
        length = node_of(items.length(self._ctx, subject))
        before, after = around_star(patterns)
        fits = ir.equal(length, before) if after is None else ir.less_equal(before + after, length)

        def items_match() -> Node:
            return self._tests(patterns, items.unpack(self._ctx, subject, before, after))

        return self.all_of([lambda: fits, items_match])

    def _mapping(self, pattern: ast.MatchMapping, subject: Value) -> Node:
        ctx = self._ctx
        if not issubclass(type_of(subject), Mapping):
            return ir.const(False)
        keys = [visit(ctx, key, self._frame) for key in pattern.keys]
        present = [functools.partial(items.contains, ctx, subject, key) for key in keys]
        values = (items.get_item(ctx, subject, key) for key in keys)

        def bind_rest() -> Node:
            rest = pattern.rest and ctx.call(dict, subject)
            for key in keys if pattern.rest else ():
                items.delete_item(ctx, rest, key)
            return self._bind(pattern.rest, rest)

        return self.all_of(
            [*present, lambda: self._tests(pattern.patterns, list(values)), bind_rest]
        )

    def _instance(self, pattern: ast.MatchClass, subject: Value) -> Node:
        ctx = self._ctx
        cls = ctx.known(visit(ctx, pattern.cls, self._frame))
        if not issubclass(type_of(subject), cls):
            return ir.const(False)
        if cls in _SELF_MATCHING and pattern.patterns:
            return self.test(pattern.patterns[0], subject)
        names = [*getattr(cls, "__match_args__", ())[: len(pattern.patterns)], *pattern.kwd_attrs]
        patterns = [*pattern.patterns, *pattern.kwd_patterns]
        if len(names) < len(patterns):
            ctx.throw(TypeError, f"{cls.__name__}() accepts fewer positional sub-patterns")
        present = [lambda name=name: node_of(ctx.call(hasattr, subject, name)) for name in names]
        values = (attributes.get_attribute(ctx, subject, name) for name in names)
        return self.all_of([*present, lambda: self._tests(patterns, list(values))])
