"""Which names belong to a function, and which of them a loop must carry."""

import ast
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gymjax._compiler.interpreter.source import FunctionNode

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_DEFERRED = (*_FUNCTIONS, ast.GeneratorExp)
_NAMED = (ast.FunctionDef, ast.ClassDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)


class Scope(NamedTuple):
    """`live` gives, for each loop, the locals whose values may be read in it or after it."""

    locals: frozenset[str]
    globals: frozenset[str] = frozenset()
    is_generator: bool = False
    live: dict[ast.AST, frozenset[str]] | None = None


@functools.lru_cache(maxsize=4096)
def scope_of(function: FunctionNode) -> Scope:
    body = function.body if isinstance(function.body, list) else [function.body]
    bound = {arg.arg for arg in ast.iter_child_nodes(function.args) if isinstance(arg, ast.arg)}
    declared: dict[type, set[str]] = {ast.Global: set(), ast.Nonlocal: set()}
    is_generator = False
    for node in _own_nodes(body):
        bound.update(_binds(node))
        is_generator |= isinstance(node, ast.Yield | ast.YieldFrom)
        if isinstance(node, ast.Global | ast.Nonlocal):
            declared[type(node)].update(node.names)
    names = frozenset(bound - declared[ast.Global] - declared[ast.Nonlocal])
    liveness = _Liveness(_read(node for node in _own_nodes(body) if isinstance(node, _DEFERRED)))
    if isinstance(function.body, list):
        liveness.block(function.body, frozenset(), _Exits())
    return Scope(names, frozenset(declared[ast.Global]), is_generator, liveness.loops)


def targets_of(generators: list[ast.comprehension]) -> frozenset[str]:
    """The variables of a comprehension."""
    nodes = (node for each in generators for node in ast.walk(each.target))
    return frozenset(name for node in nodes for name in _binds(node))


def around_star(targets: Sequence[ast.AST]) -> tuple[int, int | None]:
    """How many targets come before the starred one and after it; without one, all and None."""
    for position, target in enumerate(targets):
        if isinstance(target, ast.Starred | ast.MatchStar):
            return position, len(targets) - position - 1
    return len(targets), None


def _own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that run in this scope, and the nested scopes themselves."""
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from _own_nodes([node.iter, *node.ifs])
        elif not isinstance(node, _FUNCTIONS):
            yield from _own_nodes(ast.iter_child_nodes(node))


def _binds(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(ctx=ast.Store() | ast.Del()):
            return [node.id]
        case ast.alias():
            return [node.asname or node.name.partition(".")[0]]
        case ast.MatchMapping(rest=str(rest)):
            return [rest]
    return [node.name] if isinstance(node, _NAMED) and node.name else []


def _read(nodes: Iterable[ast.AST | None]) -> frozenset[str]:
    """The names that `nodes` may read."""
    found = set()
    for node in (part for each in nodes if each is not None for part in ast.walk(each)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            found.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found.add(node.target.id)
    return frozenset(found)


def _assigned(target: ast.AST) -> frozenset[str]:
    if isinstance(target, ast.Tuple | ast.List):
        return frozenset().union(*map(_assigned, target.elts))
    return frozenset([target.id] if isinstance(target, ast.Name) else [])


class _Exits(NamedTuple):
    """What is live at the targets of `break` and `continue`, and at any handler."""

    after_loop: frozenset[str] = frozenset()
    loop_head: frozenset[str] = frozenset()
    anywhere: frozenset[str] = frozenset()


class _Liveness:
    """Backward analysis. Names that nested functions read count as always live."""

    def __init__(self, captured: frozenset[str]) -> None:
        self._captured = captured
        self.loops: dict[ast.AST, frozenset[str]] = {}

    def block(self, body: list[ast.stmt], live: frozenset[str], exits: _Exits) -> frozenset[str]:
        for statement in reversed(body):
            live = self._before(statement, live, exits) | exits.anywhere
        return live

    def _before(self, node: ast.stmt, live: frozenset[str], exits: _Exits) -> frozenset[str]:
        match node:
            case ast.Assign():
                return live.difference(*map(_assigned, node.targets)) | _read([node])
            case ast.Return() | ast.Raise():
                return _read([node])
            case ast.Break():
                return exits.after_loop
            case ast.Continue():
                return exits.loop_head
            case ast.If():
                arms = (self.block(arm, live, exits) for arm in (node.body, node.orelse))
                return _read([node.test]).union(*arms)
            case ast.For() | ast.While():
                return self._loop(node, live, exits)
            case ast.Try() | ast.With() | ast.Match():
                everything = live | _read([node]) | exits.after_loop | exits.loop_head
                parts = [node, *getattr(node, "handlers", []), *getattr(node, "cases", [])]
                for part, field in itertools.product(parts, ("body", "orelse", "finalbody")):
                    body = getattr(part, field, [])
                    self.block(body, everything, exits._replace(anywhere=everything))
                return everything
        return live | _read([node])

    def _loop(
        self, node: ast.For | ast.While, live: frozenset[str], exits: _Exits
    ) -> frozenset[str]:
        is_for = isinstance(node, ast.For)
        head = self.block(node.orelse, live, exits) | _read([node.target if is_for else node.test])
        while True:
            inside = self.block(node.body, head, exits._replace(after_loop=live, loop_head=head))
            wider = head | (inside - _assigned(node.target) if is_for else inside)
            if wider == head:
                break
            head = wider
        # A `while` is rolled between its test and its body, where a walrus may have bound a name.
        bound_by_test = frozenset() if is_for else inside
        self.loops[node] = head | live | self._captured | exits.anywhere | bound_by_test
        return head | _read([node.iter] if is_for else [])
