"""What an env's source says its `info` may hold, beyond what a trial happens to reach.

Assignments are followed by name alone, so these are only hints: they make room, and no more.
"""

import ast
import contextlib
import functools
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from gymjax._objects.reach import Reach, name_of, syntax_of
from gymjax._objects.variables import attributes_of

# Besides these, an example is a number, a string, an array, a tuple or a dict of lists of examples.
UNKNOWN: Any = type("Unknown", (), {})()
NOT_NUMBERS: Any = type("NotNumbers", (), {})()

_RESULTS: dict[str, Any] = {
    **dict.fromkeys(("bool", "any", "all", "isinstance", "array_equal", "isclose"), False),
    **dict.fromkeys(("int", "len", "count", "index", "argmax", "argmin", "int32", "int64"), 0),
    **dict.fromkeys(("randint", "integers", "count_nonzero", "getpid"), 0),
    **dict.fromkeys(("float", "float32", "float64", "mean", "std", "sqrt", "norm", "exp"), 0.0),
    **dict.fromkeys(("random", "uniform", "normal", "time"), 0.0),
    **dict.fromkeys(("str", "repr", "format", "join", "set", "sorted"), NOT_NUMBERS),
}
_KEEPING = frozenset({"abs", "min", "max", "round", "copy", "deepcopy", "array", "asarray"})
_KEEPING |= {"list", "tuple", "clip"}
_MOST_EXAMPLES = 64

Function = types.FunctionType


def info_hints(reach: Reach) -> dict[Any, list]:
    """Examples of each entry that a `reset` or a `step` may return in `info`."""
    reader, found = _Reader(reach), []
    with contextlib.suppress(RecursionError):
        for function in reader.named("reset") + reader.named("step"):
            for result in reader.results(function):
                found += result[-1] if isinstance(result, tuple) and len(result) > 1 else []
    return merged(found)


def merged(examples: Iterable[Any]) -> dict[Any, list]:
    """The entries of all the dicts among `examples`."""
    entries: dict[Any, list] = {}
    for example in examples:
        for key, values in example.items() if isinstance(example, dict) else ():
            entries[key] = _distinct(entries.get(key, []) + values)
    return entries


class _Reader:
    def __init__(self, reach: Reach) -> None:
        self._functions = reach.functions
        self._objects = list(filter(None, map(attributes_of, reach.held)))
        self._known: dict[tuple, list] = {}
        self._nodes = functools.cache(lambda function: list(ast.walk(syntax_of(function))))

    def named(self, name: str) -> list[Function]:
        return [function for function in self._functions if function.__name__ == name]

    def results(self, function: Function) -> list:
        returns = (n.value for n in self._nodes(function) if isinstance(n, ast.Return) and n.value)
        return self._once((function,), lambda: self._all(returns, function))

    def _once(self, key: tuple, find: Callable[[], Iterable]) -> list:
        if key not in self._known:
            self._known[key] = []  # What `x = x + 1` finds for its `x`.
            self._known[key] = _distinct(find())
        return self._known[key]

    def _all(self, nodes: Iterable[ast.expr], function: Function) -> list:
        return [example for node in nodes for example in self._examples(node, function)]

    def _examples(self, node: ast.expr, function: Function) -> list:
        match node:
            case ast.Constant(value=value):
                return _live(value)
            case ast.Compare() | ast.UnaryOp(op=ast.Not()):
                return [False]
            case ast.BinOp(op=ast.Div()):
                return [0.0]
            case ast.BinOp(left=left, right=right) | ast.IfExp(body=left, orelse=right):
                return self._all((left, right), function)
            case ast.BoolOp(values=values):
                return self._all(values, function)
            case ast.UnaryOp(operand=value) | ast.NamedExpr(value=value):
                return self._examples(value, function)
            case ast.Tuple(elts=items) | ast.List(elts=items) if items:
                return [tuple(self._examples(item, function) for item in items)]
            case ast.JoinedStr() | ast.List() | ast.ListComp() | ast.Set() | ast.DictComp():
                return [NOT_NUMBERS]
            case ast.Dict(keys=keys, values=values):
                pairs = zip(keys, values, strict=True)
                return [merged(e for k, v in pairs for e in self._entry([k], v, function))]
            case ast.Name(id=name):
                return self._once((function, name), lambda: self._variable(name, function))
            case ast.Attribute(attr=name):
                return self._once((None, name), lambda: self._attribute(name))
            case ast.Subscript(value=value, slice=ast.Constant(value=key)):
                return _items(self._examples(value, function), key)
            case ast.Call():
                return self._call(node, function)
        return [UNKNOWN]

    def _entry(self, path: list[ast.expr | None], value: ast.expr, function: Function) -> list:
        """Dicts that have `value` at `path`, in which None stands for `**`."""
        examples = self._examples(value, function)
        for node in reversed([node for node in path if node is not None]):
            keys = [key for key in self._examples(node, function) if isinstance(key, str)]
            if isinstance(node, ast.Constant):
                keys = [node.value]
            examples = [dict.fromkeys(keys, examples)]
        return examples

    def _call(self, call: ast.Call, function: Function) -> list:
        name = name_of(call.func)
        if name in ("dict", "OrderedDict"):
            return self._arguments_as_dicts(call, function) or [{}]
        if name in _RESULTS:
            return [_RESULTS[name]]
        if name in _KEEPING:
            owner = [call.func.value] if isinstance(call.func, ast.Attribute) else []
            return self._all(call.args[: 1 if name == "round" else None] or owner, function)
        return [each for callee in self.named(name) for each in self.results(callee)] or [UNKNOWN]

    def _arguments_as_dicts(self, call: ast.Call, function: Function) -> list:
        examples = self._all(call.args, function)
        for each in call.keywords:
            examples += self._entry(
                [ast.Constant(each.arg) if each.arg else None], each.value, function
            )
        return examples

    def _variable(self, name: str, function: Function) -> list:
        code = function.__code__
        if name not in code.co_varnames + code.co_cellvars + code.co_freevars:
            return _live(function.__globals__.get(name, UNKNOWN))
        given = [UNKNOWN] * (name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        return [*given, *self._assigned(ast.Name, name, function)] or [UNKNOWN]

    def _attribute(self, name: str) -> list:
        examples = [e for each in self._objects if name in each for e in _live(each[name])]
        for function in self._functions:
            if name in function.__code__.co_names:
                examples += self._assigned(ast.Attribute, name, function)
        examples += (each for getter in self.named(name) for each in self.results(getter))
        return examples or [UNKNOWN]

    def _assigned(self, kind: type, name: str, function: Function) -> Iterator[Any]:
        """What `function` assigns to a variable or an attribute, or puts into it."""

        def is_it(node: ast.AST) -> bool:
            return isinstance(node, kind) and name_of(node) == name

        def path_to(node: ast.expr) -> list | None:
            if not isinstance(node, ast.Subscript):
                return [] if is_it(node) else None
            return None if (path := path_to(node.value)) is None else [*path, node.slice]

        for node in self._nodes(function):
            match node:
                case ast.Assign() | ast.AugAssign() | ast.AnnAssign() | ast.NamedExpr():
                    value = node.value
                    if isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Div):
                        value = ast.Constant(0.0)
                    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                        if value and (path := path_to(target)) is not None:
                            yield from self._entry(path, value, function)
                        for index, item in enumerate(getattr(target, "elts", ())):
                            if value and is_it(item):
                                yield from _items(self._examples(value, function), index)
                case ast.For(target=target, iter=source) if is_it(target):
                    for example in self._examples(source, function):
                        items = example if isinstance(example, tuple) else [[UNKNOWN]]
                        yield from (each for item in items for each in item)
                case ast.Call(func=ast.Attribute(value=owner, attr="update")) if is_it(owner):
                    yield from self._arguments_as_dicts(node, function)
                case ast.Call(
                    func=ast.Attribute(value=owner, attr="setdefault"), args=[key, value]
                ):
                    yield from self._entry([key], value, function) if is_it(owner) else ()
                case ast.Call(func=callee, args=arguments):
                    for index in (i for i, argument in enumerate(arguments) if is_it(argument)):
                        yield from self._filled_by(name_of(callee), index)

    def _filled_by(self, name: str, index: int) -> Iterator[dict]:
        """The entries that a function puts into its argument."""
        for function in self.named(name):
            code = function.__code__
            names = [n for n in code.co_varnames[: code.co_argcount] if n not in ("self", "cls")]
            for parameter in names[index : index + 1]:
                yield merged(self._examples(ast.Name(parameter), function))


def _items(examples: list, key: Any) -> list:
    found = []
    for example in examples:
        if isinstance(example, tuple):
            with contextlib.suppress(IndexError, TypeError):
                found += example[key]
    return found + merged(examples).get(key, []) or [UNKNOWN]


def _live(value: Any) -> list:
    """The examples that a value of the program itself gives."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool | int | float):
        return [next(kind for kind in (bool, int, float) if isinstance(value, kind))()]
    if isinstance(value, str | np.ndarray):
        return [value]
    return [] if value is None or isinstance(value, dict | list | tuple) else [UNKNOWN]


def _distinct(examples: Iterable[Any]) -> list:
    """`examples` without repeats, and with their dicts as one."""
    examples = list(examples)
    dicts = [merged(examples)] if any(isinstance(each, dict) for each in examples) else []
    others = {
        (type(each), each if isinstance(each, int | float | str) else id(each)): each
        for each in examples
        if not isinstance(each, dict)
    }
    return dicts + list(others.values())[:_MOST_EXAMPLES]
