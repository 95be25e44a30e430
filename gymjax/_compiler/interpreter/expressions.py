"""Evaluating expressions."""

import ast
import sys

from gymjax._compiler import ir
from gymjax._compiler.interpreter import source
from gymjax._compiler.interpreter.frames import Closure, Frame
from gymjax._compiler.interpreter.source import FunctionNode
from gymjax._compiler.ir import Node
from gymjax._compiler.rules.containers import lists, mapping_views, mappings, sequences
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.language import attributes, identity, items, operators, text
from gymjax._compiler.values.abstract import (
    MISSING,
    DictObject,
    GuardedUnion,
    UnrolledSequence,
    Value,
    is_known,
    is_missing,
    node_of,
    scalar,
    without_missing,
)

OPERATOR_NAMES: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.Mod: "mod",
    ast.FloorDiv: "floordiv",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
}


class Expressions(Context):
    """One method per kind of syntax node, named after its class."""

    def visit(self, node: ast.AST, frame: Frame) -> Value:
        method = getattr(self, f"on_{type(node).__name__}", None)
        activation = frame.activation
        outer, activation.node = activation.node, node
        try:
            if method is None:
                self.refuse(f"This kind of code ({type(node).__name__}) is not compiled.")
            return self.splitting(lambda: method(node, frame))
        except Exception as fault:
            # The stack of interpreted calls unwinds with ours, so note the place now.
            vars(fault).setdefault("_gymjax_chain", self.locations())
            raise
        finally:
            activation.node = outer

    def assign(self, target: ast.expr, value: Value, frame: Frame) -> None:
        raise NotImplementedError

    def condition(self, node: ast.expr, frame: Frame) -> Node:
        """The truth of an expression whose value is not needed."""
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return ir.not_(self.condition(node.operand, frame))
        if not isinstance(node, ast.BoolOp):
            return operators.truth(self, self.visit(node, frame))
        is_and = isinstance(node.op, ast.And)
        result = self.condition(node.values[0], frame)
        for part in node.values[1:]:
            going = result if is_and else ir.not_(result)

            def later(part: ast.expr = part) -> Value:
                return scalar(self.condition(part, frame), bool)

            result = node_of(self.branch(going, later, lambda: not is_and))
        return result

    def on_Constant(self, node: ast.Constant, frame: Frame) -> Value:
        # Python interns the constants that look like names, which shows in `is`.
        is_name = isinstance(node.value, str) and f"_{node.value}".isidentifier()
        return sys.intern(node.value) if is_name else node.value  # pyright: ignore

    def on_Name(self, node: ast.Name, frame: Frame) -> Value:
        return self.load(node.id, frame)

    def load(self, name: str, frame: Frame) -> Value:
        cell, is_local = frame.cell(self, name)
        value = self.resolve(self.read(cell))
        if value is MISSING or type(value) is GuardedUnion:
            kind = UnboundLocalError if is_local else NameError
            self.fail_if(is_missing(value), kind, f"'{name}' has no value")
        return without_missing(value)

    def store(self, name: str, value: Value, frame: Frame) -> None:
        self.write(frame.cell(self, name)[0], value)

    def on_NamedExpr(self, node: ast.NamedExpr, frame: Frame) -> Value:
        value = self.visit(node.value, frame)
        self.store(node.target.id, value, frame)
        return value

    def on_Attribute(self, node: ast.Attribute, frame: Frame) -> Value:
        return attributes.get_attribute(self, self.visit(node.value, frame), node.attr)

    def on_Subscript(self, node: ast.Subscript, frame: Frame) -> Value:
        return items.get_item(self, self.visit(node.value, frame), self.visit(node.slice, frame))

    def on_Slice(self, node: ast.Slice, frame: Frame) -> Value:
        return slice(
            *(part and self.visit(part, frame) for part in (node.lower, node.upper, node.step))
        )

    def on_BinOp(self, node: ast.BinOp, frame: Frame) -> Value:
        left, right = self.visit(node.left, frame), self.visit(node.right, frame)
        return operators.binary(self, OPERATOR_NAMES[type(node.op)], left, right)

    def on_UnaryOp(self, node: ast.UnaryOp, frame: Frame) -> Value:
        if isinstance(node.op, ast.Not):
            return scalar(self.condition(node, frame), bool)
        return operators.unary(self, OPERATOR_NAMES[type(node.op)], self.visit(node.operand, frame))

    def on_BoolOp(self, node: ast.BoolOp, frame: Frame, position: int = 0) -> Value:
        value = self.visit(node.values[position], frame)
        if position == len(node.values) - 1:
            return value
        true = operators.truth(self, value)
        going = true if isinstance(node.op, ast.And) else ir.not_(true)
        return self.branch(
            going, lambda: self.on_BoolOp(node, frame, position + 1), lambda: self.resolve(value)
        )

    def on_IfExp(self, node: ast.IfExp, frame: Frame) -> Value:
        test = self.condition(node.test, frame)
        return self.branch(
            test, lambda: self.visit(node.body, frame), lambda: self.visit(node.orelse, frame)
        )

    def on_Compare(self, node: ast.Compare, frame: Frame) -> Value:
        def chain(left: Value, position: int) -> Value:
            right = self.visit(node.comparators[position], frame)
            outcome = self._compare(node.ops[position], left, right)
            if position == len(node.ops) - 1:
                return outcome
            holds = operators.truth(self, outcome)
            return self.branch(holds, lambda: chain(right, position + 1), lambda: outcome)

        return chain(self.visit(node.left, frame), 0)

    def _compare(self, op: ast.cmpop, left: Value, right: Value) -> Value:
        if isinstance(op, ast.Is | ast.IsNot):
            holds = identity.identical(self, left, right)
        elif isinstance(op, ast.In | ast.NotIn):
            holds = items.contains(self, right, left)
        else:
            return operators.binary(self, OPERATOR_NAMES[type(op)], left, right)
        return scalar(ir.not_(holds) if isinstance(op, ast.IsNot | ast.NotIn) else holds, bool)

    def _display(self, elements: list[ast.expr], frame: Frame) -> sequences.Content:
        """The items of a list, tuple or set that is written out."""
        if not any(isinstance(element, ast.Starred) for element in elements):
            return UnrolledSequence.of([self.visit(element, frame) for element in elements])
        content: sequences.Content = UnrolledSequence.of(())
        for element in elements:
            if isinstance(element, ast.Starred):
                value = self.visit(element.value, frame)
                more = sequences.any_content(self, self.usable(self.call(list, value)))
                content = sequences.concatenated(self, content, more)
            else:
                content = sequences.appended(self, content, self.visit(element, frame))
        return content

    def on_Tuple(self, node: ast.Tuple, frame: Frame) -> Value:
        return lists.like(self, tuple, self._display(node.elts, frame))

    def on_List(self, node: ast.List, frame: Frame) -> Value:
        return self.new_list(self._display(node.elts, frame))

    def on_Set(self, node: ast.Set, frame: Frame) -> Value:
        members = lists.like(self, tuple, self._display(node.elts, frame))
        if len(node.elts) > 2 and is_known(members):
            # Python builds a display of constants from a frozen set, which decides its order.
            wanted = self.call_concrete(frozenset, members)
            for frozen in source.constant_sets(frame.function):
                if frozen == wanted and set(map(repr, frozen)) == set(map(repr, wanted)):
                    return mappings.new_set(self, frozen, list(frozen) == list({*frozen}))
        return self.call(set, members)

    def on_Dict(self, node: ast.Dict, frame: Frame) -> Value:
        mapping = mappings.new_dict(self, ())
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                other = self.visit(value, frame)
                is_mapping = operators.truth(self, self.call(hasattr, other, "keys"))
                self.fail_if(ir.not_(is_mapping), TypeError, "the object is not a mapping")
                self.call(dict.update, mapping, other)
            else:
                items.set_item(self, mapping, self.visit(key, frame), self.visit(value, frame))
        return mapping

    def on_Lambda(self, node: FunctionNode, frame: Frame) -> Value:
        # A real function can be kept from one step to the next, unlike a closure.
        real = source.free_standing(node, frame.function) if isinstance(node, ast.Lambda) else None
        if real is not None:
            return real
        frame.capture()
        arguments = node.args
        defaults = tuple(self.visit(default, frame) for default in arguments.defaults)
        pairs = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
        keywords = {arg.arg: self.visit(default, frame) for arg, default in pairs if default}
        return Closure(node, frame, defaults, keywords, self.path.segment)

    def on_JoinedStr(self, node: ast.JoinedStr, frame: Frame) -> Value:
        return text.concatenate(self, [self.visit(part, frame) for part in node.values])

    def on_FormattedValue(self, node: ast.FormattedValue, frame: Frame) -> Value:
        value = self.visit(node.value, frame)
        if node.conversion != -1:
            value = self.call({"s": str, "r": repr, "a": ascii}[chr(node.conversion)], value)
        return self.call(
            format, value, self.visit(node.format_spec, frame) if node.format_spec else ""
        )

    def on_Call(self, node: ast.Call, frame: Frame) -> Value:
        function = self.visit(node.func, frame)
        if function is super and not node.args:
            return self.call(super, self.load("__class__", frame), frame.first_argument)
        args = self._display(node.args, frame)
        kwargs: dict[str, Value] = {}
        for keyword in node.keywords:
            value = self.visit(keyword.value, frame)
            for key, item in [(keyword.arg, value)] if keyword.arg else self._keywords(value):
                if key in kwargs:
                    self.throw(TypeError, f"got multiple values for keyword argument '{key}'")
                kwargs[key] = item
        return self.call(function, *lists.all_items(self, args), **kwargs)

    def _keywords(self, mapping: Value) -> list[tuple[str, Value]]:
        mapping = self.usable(mapping)
        if isinstance(mapping, DictObject) and not mapping.keyed:
            return mapping_views.certain_pairs(self, mapping)
        pairs = items.spread(self, self.call(attributes.get_attribute(self, mapping, "items")))
        return [(self.known(key, "A keyword"), value) for key, value in pairs]
