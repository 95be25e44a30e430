"""Finding the syntax tree of a function, and making sure that it is the code that runs."""

import ast
import contextlib
import dis
import functools
import inspect
import linecache
import types
import weakref
from collections.abc import Iterator

from gymjax._process.quiet import quietly

FunctionNode = ast.FunctionDef | ast.Lambda

# The definitions that came with pickled code, and their lines where this process has no such file.
_adopted: dict[tuple[types.CodeType, str], FunctionNode] = {}
_adopted_lines: dict[str, dict[int, str]] = {}


class NoSource(Exception):
    """Says why a function's source cannot be used."""


@functools.lru_cache(maxsize=4096)
def _definition(code: types.CodeType, file: str) -> FunctionNode:
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise NoSource("is an async function, which is not compiled")
    try:
        module = _parse(file, "".join(_lines(code, file)))
    except (OSError, TypeError, SyntaxError, IndexError):
        raise NoSource("has no source code that can be read") from None
    candidates = module.definitions.get((code.co_name, code.co_firstlineno), [])
    if len(candidates) > 1:
        spots = [(line, column) for line, _, column, end in code.co_positions() if end]
        candidates = [node for node in candidates if _covers(node, spots)][-1:]
    if not candidates or not module.produces(code):
        # Python 3.13 files the text of `python -c` under the name that `eval` gives its code too.
        if file == "<string>":
            raise NoSource("has no source code that can be read")
        raise NoSource("has been edited since it was imported")
    return candidates[0]


def _lines(code: types.CodeType, file: str) -> list[str]:
    # `findsource` looks through every imported module, which takes longer than a small env does.
    linecache.checkcache(file)
    return linecache.getlines(file) or inspect.findsource(code)[0]


def definition(code: types.CodeType) -> FunctionNode:
    """The `def` or `lambda` that `code` was compiled from."""
    # Code objects compare equal across files.
    return _adopted.get((code, code.co_filename)) or _definition(code, code.co_filename)


def excerpt(code: types.CodeType) -> tuple[dict[int, FunctionNode], dict[int, str]]:
    """The definitions of `code` and of the code in it, by position, and their lines, by number."""
    nodes, numbers = {}, set()
    for position, each in enumerate(_nested(code)):
        with contextlib.suppress(NoSource):
            node = nodes[position] = definition(each)
            numbers.update(range(node.lineno, (node.end_lineno or node.lineno) + 1))
    return nodes, {number: linecache.getline(code.co_filename, number) for number in numbers}


def adopt(code: types.CodeType, nodes: dict[int, FunctionNode], lines: dict[int, str]) -> None:
    """Take another process's `excerpt` of `code` as its source."""
    file = code.co_filename
    _adopted.update(((c, file), nodes[i]) for i, c in enumerate(_nested(code)) if i in nodes)
    if lines and (file in _adopted_lines or not linecache.getlines(file)):
        # Messages quote these. With no time of modification, linecache does not drop the entry.
        known = _adopted_lines[file] = _adopted_lines.get(file, {}) | lines
        text = [known.get(number, "\n") for number in range(1, max(known) + 1)]
        linecache.cache[file] = (0, None, text, file)


# Each is the one function for its lambda while a program holds it, and keeps no env alive.
_lambdas: weakref.WeakValueDictionary[tuple, types.FunctionType] = weakref.WeakValueDictionary()


def free_standing(node: ast.Lambda, outer: types.FunctionType) -> types.FunctionType | None:
    """The real function for a lambda inside `outer`, if it needs nothing from a running call."""
    if node.args.defaults or node.args.kwonlyargs:
        return None
    key = (node, id(outer.__globals__))
    if made := _lambdas.get(key):
        return made
    for code in _nested(outer.__code__):
        if code.co_name == "<lambda>" and not code.co_freevars:
            with contextlib.suppress(NoSource):
                if definition(code) is node:
                    return _lambdas.setdefault(key, types.FunctionType(code, outer.__globals__))
    return None


def constant_sets(function: types.FunctionType) -> Iterator[frozenset]:
    """The frozen sets from which Python builds the set displays of a function."""
    for code in _nested(function.__code__):
        yield from (constant for constant in code.co_consts if isinstance(constant, frozenset))


def _covers(node: FunctionNode, spots: list) -> bool:
    body = node.body if isinstance(node, ast.Lambda) else node
    first, last = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return all(first <= spot <= last for spot in spots)  # pyright: ignore[reportOperatorIssue]


class _Module:
    def __init__(self, file: str, text: str) -> None:
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        with quietly():
            tree = compile(text, file, "exec", flags | ast.PyCF_ONLY_AST, dont_inherit=True)
            self._code = compile(text, file, "exec", flags, dont_inherit=True)
        self._by_place: dict[tuple[str, int], list[types.CodeType]] = {}
        for code in _nested(self._code):
            self._by_place.setdefault((code.co_name, code.co_firstlineno), []).append(code)
        self.definitions: dict[tuple[str, int], list[FunctionNode]] = {}
        self._index(tree, "")

    def _index(self, node: ast.AST, class_name: str) -> None:
        if isinstance(node, ast.FunctionDef):
            line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            self.definitions.setdefault((node.name, line), []).append(node)
        elif isinstance(node, ast.Lambda):
            self.definitions.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.ClassDef):
            class_name = node.name.lstrip("_")
        field = _NAME_FIELDS.get(type(node)) if class_name else None
        name = getattr(node, field) if field else None
        if field and name and name.startswith("__") and not name.endswith("__"):
            setattr(node, field, f"_{class_name}{name}")
        for child in ast.iter_child_nodes(node):
            self._index(child, class_name)

    def produces(self, code: types.CodeType) -> bool:
        """Whether this source compiles to `code`."""
        twins = self._by_place.get((code.co_name, code.co_firstlineno), [])
        if code in twins:
            return True
        # pytest rewrites assertions on import, without changing what they do.
        if any("@pytest_ar" in each.co_names for each in _nested(code)):
            return bool(twins)
        return any(_essence(twin) == _essence(code) for twin in twins)


# The nodes whose names Python mangles inside a class.
_NAME_FIELDS = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg", ast.FunctionDef: "name"}
_parse = functools.lru_cache(maxsize=256)(_Module)


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _essence(code: types.CodeType) -> list:
    """The instructions, less what differs when a notebook compiles one statement at a time."""
    essence = []
    for step in dis.get_instructions(code):
        if isinstance(step.argval, types.CodeType):
            essence.append(_essence(step.argval))
        elif step.opname not in ("PUSH_NULL", "EXTENDED_ARG", "NOP"):
            jump = step.opcode in dis.hasjrel
            name = step.opname.replace("LOAD_METHOD", "LOAD_ATTR")
            essence.append((name, None if jump else repr(step.argval)))
    return essence
