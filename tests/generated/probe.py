"""A generated env whose arithmetic, and every value that it reads, pass through an object."""

import ast
import collections
import itertools
import operator

import numpy as np

from tests.generated import original

_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.MatMult: "matmul"}
_CONTAINERS = (list, collections.deque, dict, set)


class Probe:
    """Changes nothing. A `site` is the number of a place in the source."""

    def value(self, site, value):
        return value

    def operate(self, site, name, a, b):
        """`name` is that of a function in `operator`."""
        return getattr(operator, name)(a, b)

    def total(self, site, function, terms):
        """`function` is `sum`, `np.sum` or `np.mean`."""
        return function(terms)


class Extremes(Probe):
    """The most items in a container, and whether an integer has needed more than 64 bits."""

    longest, is_too_wide = 0, False

    def value(self, site, value):
        if isinstance(value, _CONTAINERS):
            self.longest = max(self.longest, len(value))
        elif isinstance(value, np.ndarray):
            self.longest = max(self.longest, value.size)
        self.is_too_wide |= type(value) is int and not -(2**63) <= value < 2**63
        return value


def probed(source, probe):
    """The class of the env."""
    tree = ast.fix_missing_locations(_Probing().visit(ast.parse(source)))
    return original.env_class(tree, "<probed>", {"_probe": probe})


def _expression(text):
    return ast.parse(text, mode="eval").body


class _Probing(ast.NodeTransformer):
    def __init__(self):
        self._sites = itertools.count()

    def _through(self, method, *arguments):
        site = ast.Constant(next(self._sites))
        return ast.Call(_expression(f"_probe.{method}"), [site, *arguments], [])

    def _operation(self, name, a, b):
        return self._through("value", self._through("operate", ast.Constant(name), a, b))

    def _read(self, node):
        self.generic_visit(node)
        is_read = isinstance(node.ctx, ast.Load) and getattr(node, "attr", None) != "shown"
        return self._through("value", node) if is_read else node

    visit_Name = visit_Attribute = visit_Subscript = _read

    def visit_MatchClass(self, node):
        return node

    def visit_BinOp(self, node):
        self.generic_visit(node)
        if name := _OPERATORS.get(type(node.op)):
            return self._operation(name, node.left, node.right)
        return self._through("value", node)

    def visit_AugAssign(self, node):
        if not (name := _OPERATORS.get(type(node.op))):
            return self.generic_visit(node)
        read = write = ast.unparse(node.target)
        if isinstance(node.target, ast.Subscript):
            # The container and the index may have effects, and so are evaluated once.
            base = ast.unparse(node.target.value)
            index = ast.unparse(ast.Subscript(_expression("np.s_"), node.target.slice))
            read, write = f"(_base := {base})[_index := {index}]", "_base[_index]"
        statement = ast.parse(f"{write} = {read}").body[0]
        operands = self.visit(statement.value), self.visit(node.value)
        statement.value = self._operation(f"i{name}", *operands)
        return statement

    def visit_Call(self, node):
        match node:
            case ast.Call(ast.Name("sum"), [terms], []):
                node = self._through("total", node.func, self.visit(terms))
            case ast.Call(ast.Attribute(terms, "sum" | "mean" as name), [], []):
                node = self._through("total", _expression(f"np.{name}"), self.visit(terms))
            case _:
                self.generic_visit(node)
        return self._through("value", node)
