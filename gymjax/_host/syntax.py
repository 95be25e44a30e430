"""The source of an env's functions, for the analyses that follow values by name."""

import ast
import inspect
import textwrap
import types


def syntax_of(function: types.FunctionType) -> ast.Module:
    try:
        return ast.parse(textwrap.dedent(inspect.getsource(function.__code__)))
    except (OSError, TypeError, SyntaxError):  # It has no source, or is a part of a line.
        return ast.Module([], [])


def name_of(node: ast.AST) -> str:
    """That of a variable or an attribute. Other nodes have the empty one."""
    return getattr(node, "attr", None) or getattr(node, "id", "")
