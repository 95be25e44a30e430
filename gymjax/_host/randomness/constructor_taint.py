"""Which attributes can differ from one call of an env's constructor to the next.

An env object does not show where a seed came from, and no number of calls shows a rare draw. So
this is a taint analysis of the constructor's source, which follows values and branches by name.
"""

import ast
import functools
import sys
import types
from typing import Any

from gymjax._host.randomness.entropy import GENERATORS, is_unseeded
from gymjax._objects.clone import GLOBAL_GENERATORS
from gymjax._objects.envs import layers_of
from gymjax._objects.reach import Reach, name_of, syntax_of
from gymjax._objects.variables import attributes_of
from gymjax._objects.walk import items_of, reachable

_SOURCES = frozenset(
    {"time", "time_ns", "perf_counter", "perf_counter_ns", "monotonic", "now", "utcnow", "today"}
    | {"urandom", "getpid", "uuid1", "uuid4", "randbits", "randbelow", "SystemRandom", "rvs"}
)
_SOURCES_WITHOUT_ARGUMENTS = frozenset({"default_rng", "RandomState", "Random", "SeedSequence"})
_SIZES = frozenset({"len", "shape", "size", "ndim", "dtype"})
# Besides its variables, a function has a result, and a taint for whether it is called at all.
_RESULT, _CALLED = "<result>", "<called>"

Function = types.FunctionType


def tainted_attributes(env: Any, factory: Any = None) -> list[tuple[Any, str]]:
    """Each (object, name) whose value may depend on a clock, the system or an unseeded draw."""
    taint = _Taint(env, factory)
    return [(holder, name) for holder, name, key in taint.attributes if key in taint.tainted]


def generators_in(value: Any) -> list[Any]:
    """The generators that `value` is, or has as items, or as a space samples with."""

    def parts(each: Any) -> list[Any]:
        own = [getattr(each, "_bit_generator", None)] if isinstance(each, GENERATORS) else []
        space = [attributes_of(each).get("_np_random")] if hasattr(type(each), "sample") else []
        return [*own, *space, *(item for _, item in items_of(each))]

    return [each for each in reachable([value], parts) if isinstance(each, GENERATORS)]


class _Taint:
    """`tainted` has (function, variable), and (whether it is the env's own, attribute)."""

    def __init__(self, env: Any, factory: Any) -> None:
        reach, layers = Reach(env, factory), layers_of(env)
        self._functions: dict[str, list[Function]] = {}
        for function in reach.functions:
            name = _class_of(function) if "init__" in function.__name__ else function.__name__
            self._functions.setdefault(name, []).append(function)
        self._env_classes = {"", *(c.__name__ for each in layers for c in type(each).__mro__)}
        self.attributes = [
            (holder, name, (any(holder is layer for layer in layers), str(name).lstrip("_")))
            for holder in reach.held
            if not isinstance(holder, type | types.ModuleType)
            for name in attributes_of(holder)
        ]
        has_no_seed = functools.cache(is_unseeded)
        self.tainted: set[tuple] = {
            key
            for holder, name, key in self.attributes
            if any(map(has_no_seed, generators_in(attributes_of(holder)[name])))
        }
        self._trees: dict[Function, ast.AST] = {}
        for kind in {base for holder in reach.held for base in type(holder).__mro__}:
            self._callees(kind.__name__)
        self._callees(getattr(factory, "__name__", ""))
        known = -1
        while known != (known := len(self.tainted) + len(self._trees)):
            for function, tree in list(self._trees.items()):
                self._function = function
                self._visit(tree, (function, _CALLED) in self.tainted)

    def _callees(self, name: str) -> list[Function]:
        callees = self._functions.get(name, [])
        self._trees.update({each: syntax_of(each) for each in callees if each not in self._trees})
        return callees

    def _visit(self, node: ast.AST, by_chance: bool) -> bool:
        """Whether a value is tainted, or a statement may jump `by_chance`, in a tainted branch."""
        if isinstance(node, ast.Call):
            return self._call(node, by_chance)
        values = jumps = False
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.stmt):
                jumps |= self._visit(child, by_chance or values or jumps)
            else:
                values |= self._visit(child, by_chance)
        if values or by_chance:
            self._taint_targets(node)
        if isinstance(node, ast.Return | ast.Break | ast.Continue):
            return by_chance
        if isinstance(node, ast.For | ast.While):
            return jumps and any(isinstance(each, ast.Return) for each in ast.walk(node))
        if isinstance(node, ast.stmt):
            return jumps
        return name_of(node) not in _SIZES and (values or self._key(node) in self.tainted)

    def _taint_targets(self, node: ast.AST) -> None:
        match node:
            case ast.Return():
                self.tainted.add((self._function, _RESULT))
            case ast.Expr(value=ast.Call(func=ast.Attribute(attr="shuffle"), args=[target, *_])):
                self._taint(target)
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=target, attr=name))):
                # As in `self.walls.append(x)` and `self.rng.seed(x)`.
                if name == "seed" or name not in self._functions:
                    self._taint(target)
            case _:
                for target in getattr(node, "targets", [getattr(node, "target", None)]):
                    self._taint(target)

    def _taint(self, target: Any) -> None:
        for part in getattr(target, "elts", ()):
            self._taint(part)
        if isinstance(target, ast.Subscript | ast.Starred):
            self._taint(target.value)
        elif target is not None and name_of(target) not in ("", "self"):
            self.tainted.add(self._key(target))

    def _key(self, node: ast.AST) -> tuple:
        if not isinstance(node, ast.Attribute):
            return self._function, name_of(node)
        holder = name_of(node.value)
        is_self = holder == "self" and _class_of(self._function) in self._env_classes
        return is_self or holder in ("env", "unwrapped"), node.attr.lstrip("_")

    def _call(self, call: ast.Call, by_chance: bool) -> bool:
        name, callees = name_of(call.func), self._callees(name_of(call.func))
        given = [self._visit(argument, by_chance) for argument in call.args]
        named = {each.arg for each in call.keywords if self._visit(each.value, by_chance)}
        for callee in callees:
            code = callee.__code__
            names = [n for n in code.co_varnames[: code.co_argcount] if n not in ("self", "cls")]
            places = [each for each, is_tainted in zip(names, given, strict=False) if is_tainted]
            self.tainted.update((callee, n) for n in (*places, *named, *[_CALLED] * by_chance))
        is_source = (
            name in _SOURCES
            or (name in _SOURCES_WITHOUT_ARGUMENTS and not (call.args or call.keywords))
            or any(getattr(self._global(call.func), "__self__", 0) is g for g in GLOBAL_GENERATORS)
        )
        results = [(callee, _RESULT) in self.tainted for callee in callees] or [*given, *named]
        return (self._visit(call.func, by_chance) or is_source or any(results)) and name != "len"

    def _global(self, node: ast.AST) -> Any:
        """What a name such as `np.random.rand` stands for, or None."""
        if not isinstance(node, ast.Attribute):
            return self._function.__globals__.get(name_of(node), sys.modules.get(name_of(node)))
        module = self._global(node.value)
        return vars(module).get(node.attr) if isinstance(module, types.ModuleType) else None


def _class_of(function: Function) -> str:
    holder = ["", *function.__qualname__.split(".")][-2]
    return "" if holder == "<locals>" else holder
