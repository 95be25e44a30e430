"""Python's operators and truth, dispatched on the kinds of their operands."""

import collections
import enum
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.heap import merge
from gymjax._compiler.heap.values import (
    PYTHON_NUMBERS,
    Array,
    DictObject,
    HeapObject,
    Instance,
    ListObject,
    Range,
    Scalar,
    Symbolic,
    Union,
    Unusable,
    Value,
    guard_of,
    is_immutable,
    is_known,
    node_of,
    number_type,
    options_of,
    same_object,
    scalar,
    type_of,
)
from gymjax._compiler.ir import Node
from gymjax._compiler.rules import (
    attributes,
    lists,
    mappings,
    native,
    numbers,
    operands,
    text,
    text_arrays,
    ufuncs,
    watching,
)
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.models import comparisons, sets
from gymjax._compiler.rules.registry import lowers


class Operator(NamedTuple):
    """`name` is the method's, without underscores; `reflected` is tried on the right operand."""

    name: str
    ufunc: Any
    reflected: str

    @property
    def python(self) -> Callable[..., Any]:
        return getattr(operator, f"__{self.name}__")


_ARITHMETIC = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide},
    **{"floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "matmul": np.matmul},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
    **{"lshift": np.left_shift, "rshift": np.right_shift},
}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
BINARY = {name: Operator(name, ufunc, f"r{name}") for name, ufunc in _ARITHMETIC.items()} | {
    name: Operator(name, ufunc, _MIRRORED[name])
    for name, ufunc in zip(_MIRRORED, ufuncs.COMPARISONS, strict=True)
}
_UNARY = {"neg": np.negative, "pos": np.positive, "invert": np.invert, "abs": np.absolute}
UNARY = {name: Operator(name, ufunc, "") for name, ufunc in _UNARY.items()}


def _same_arrays(value: Value) -> bool:
    """Whether a union is of arrays that `operand` merges without splitting."""
    options = [option for _, option in value.options]
    arrays = all(isinstance(each, Array) and not each.extents for each in options)
    return arrays and len({(each.dtype, each.shape) for each in options}) == 1


def _per_option(ctx: Context, value: Value, function: Callable[[Value], Value]) -> Value:
    value = ctx.resolve(value)
    if type(value) is Union and not _same_arrays(value):
        return ctx.each(value, function)
    return function(value)


def binary(ctx: Context, name: str, left: Value, right: Value) -> Value:
    op = BINARY[name]
    if type(left) in PYTHON_NUMBERS and type(right) in PYTHON_NUMBERS and name != "pow":
        return ctx.attempt(op.python, left, right)
    return _per_option(
        ctx,
        left,
        lambda a: _per_option(ctx, right, lambda b: ctx.splitting(lambda: _binary(ctx, op, a, b))),
    )


def _binary(ctx: Context, op: Operator, a: Value, b: Value) -> Value:
    for value in (a, b):
        if isinstance(value, Unusable):
            return Unusable(value.reason)
    if _has_own_methods(a) or _has_own_methods(b):
        return _by_methods(ctx, op, a, b)
    if is_known((a, b)):
        if op.name in ("pow", "lshift", "mul"):
            _refuse_huge(ctx, op, a, b)
        return native.NativeCall(ctx).run(op.python, (a, b), {})
    a, b = operands.plain_number(a), operands.plain_number(b)
    if (
        number_type(a) in PYTHON_NUMBERS
        and number_type(b) in PYTHON_NUMBERS
        and op.name != "matmul"
    ):
        return numbers.operate(ctx, op.ufunc, a, b)
    if _is_numpy(a) or _is_numpy(b):
        repeats = op.name == "mul" and not any(isinstance(v, Array | Union) for v in (a, b))
        if not (repeats and any(isinstance(v, tuple | ListObject | str) for v in (a, b))):
            return _numpy_binary(ctx, op, a, b)
    return _container_binary(ctx, op, a, b)


def _refuse_huge(ctx: Context, op: Operator, a: Any, b: Any) -> None:
    if op.name == "mul":
        sizes = [len(v) if isinstance(v, tuple | str | bytes) else v for v in (a, b)]
        if sizes != [a, b] and all(isinstance(size, int) for size in sizes):
            ctx.spend(max(sizes[0] * sizes[1], 0))
    elif isinstance(a, int) and isinstance(b, int) and abs(a) > 1:
        ctx.spend(max(b, 0))


def _is_numpy(value: Value) -> bool:
    return isinstance(value, Array | Union) or number_type(value) not in (None, *PYTHON_NUMBERS)


def _numpy_binary(ctx: Context, op: Operator, a: Value, b: Value) -> Value:
    if op.name == "matmul":
        return ctx.call(np.matmul, a, b)
    if op.name == "pow" and isinstance(a, Array) and type(b) is int and b == 2:
        # NumPy takes this shortcut too, and for booleans it gives another dtype.
        return ufuncs.apply(ctx, np.square, a)
    foreign = [v for v in (a, b) if not (_is_numpy(v) or number_type(v) or lists.is_sequence(v))]
    textual = any(isinstance(v, Array) and v.dtype.kind not in "biuf" for v in (a, b))
    if foreign or textual or any(isinstance(v, str | bytes) for v in (a, b)):
        try:
            return native.NativeCall(ctx, pinning=True).run(op.python, (a, b), {})
        except native.NotKnown:
            return _foreign_binary(ctx, op, a, b, textual)
    return ufuncs.apply(ctx, op.ufunc, a, b)


def _foreign_binary(ctx: Context, op: Operator, a: Value, b: Value, textual: bool) -> Value:
    """A NumPy value against something that is not a number."""
    numpy_side, other = (a, b) if _is_numpy(a) else (b, a)
    if isinstance(a, str) and op.name == "mod":
        return ctx.unusable("Text that depends on run-time values cannot be compiled.")
    if textual and op.name in ("eq", "ne"):
        outcome = text_arrays.compared(ctx, a, b, op.name == "eq")
        if outcome is not None:
            return outcome
    if textual or isinstance(other, Symbolic | int | complex):
        return ctx.unusable(f"This operator is not compiled for a {type_of(other).__name__}.")
    if op.name not in ("eq", "ne"):
        return _unsupported(ctx, op, a, b)
    found = operands.operand(ctx, numpy_side)
    return operands.result(ctx, ir.full(found.shape, op.name == "ne", ir.BOOL), found.extents)


def _is_set(value: Value) -> bool:
    return isinstance(value, frozenset) or (isinstance(value, DictObject) and value.cls is set)


def _is_set_like_view(value: Value) -> bool:
    return isinstance(value, mappings.View) and value.part != 1


def _as_set(ctx: Context, view: Value) -> Value:
    return mappings.forget_order(ctx, ctx.usable(ctx.call(set, view)))


def _container_binary(ctx: Context, op: Operator, a: Value, b: Value) -> Value:
    if op.name == "mod" and isinstance(a, str | bytes):
        return ctx.call(type(a).__mod__, a, b)
    if op.name == "mul" and isinstance(a if number_type(b) else b, str | bytes):
        return text.make_text(ctx, operator.mul, (a, b))
    if op.name == "mul" and (lists.is_sequence(a) or lists.is_sequence(b)):
        return lists.repeat(ctx, *((a, b) if lists.is_sequence(a) else (b, a)))
    if lists.comparable(a, b):
        if op.name == "add":
            return lists.concatenate(ctx, a, b)
        if op.name in ("eq", "ne"):
            same = lists.equal(ctx, a, b, lambda x, y: equal(ctx, x, y))
            return scalar(same if op.name == "eq" else ir.not_(same), bool)
        if op.name in _MIRRORED:
            return ctx.call(comparisons.order_sequences, op.python, a, b)
    if op.name in sets.OPERATORS and any(map(_is_set_like_view, (a, b))):
        a, b = (_as_set(ctx, v) if _is_set_like_view(v) else v for v in (a, b))
        if not (_is_set(a) and _is_set(b)):
            ctx.refuse("This operator is only compiled between a dict's view and a set.")
    if _is_set(a) and _is_set(b) and op.name in sets.OPERATORS:
        if type(a) is frozenset and op.name in _ARITHMETIC:
            return ctx.call(frozenset, ctx.call(sets.OPERATORS[op.name], a, b))
        return ctx.call(sets.OPERATORS[op.name], a, b)
    if collections.Counter in (type_of(a), type_of(b)):
        ctx.refuse("Operators on a Counter are not compiled.", "Loop over its items instead.")
    dicts = all(isinstance(v, DictObject) and not _is_set(v) for v in (a, b))
    if dicts and op.name in comparisons.DICT_OPERATORS:
        return ctx.call(comparisons.DICT_OPERATORS[op.name], a, b)
    if not (_is_ordinary(a) and _is_ordinary(b)):
        names = f"{type_of(a).__name__} and {type_of(b).__name__}"
        ctx.refuse(f"This operator is not compiled for {names}.")
    return op.name == "ne" if op.name in ("eq", "ne") else _unsupported(ctx, op, a, b)


def _is_ordinary(value: Value) -> bool:
    """Whether all the operators that a value supports are among those handled above."""
    if number_type(value) or isinstance(value, ListObject | DictObject | enum.Enum | tuple):
        return type_of(value).__module__ != "numpy"
    return not isinstance(value, Symbolic | int | complex) and type(value).__module__ == "builtins"


def _unsupported(ctx: Context, op: Operator, a: Value, b: Value) -> Value:
    names = f"'{type_of(a).__name__}' and '{type_of(b).__name__}'"
    ctx.throw(TypeError, f"unsupported operand types for {op.name}: {names}")


def _has_own_methods(value: Value) -> bool:
    if isinstance(value, Instance):
        return True
    return isinstance(value, tuple | enum.Enum) and attributes.defines_operators(type(value))


def _by_methods(ctx: Context, op: Operator, a: Value, b: Value) -> Value:
    attempts = [(a, op.name, b), (b, op.reflected, a)]
    if isinstance(a, Union) or isinstance(b, Union) or isinstance(a, Array):
        ctx.refuse("An operator between an array and an object is not compiled.")
    if type_of(b) is not type_of(a) and issubclass(type_of(b), type_of(a)):
        inherited = getattr(type_of(b), f"__{op.reflected}__", 0) is getattr(
            type_of(a), f"__{op.reflected}__", 0
        )
        attempts = attempts if inherited and op.name not in _MIRRORED else attempts[::-1]

    def attempt(remaining: list[tuple[Value, str, Value]]) -> Value:
        if not remaining:
            return _without_methods(ctx, op, a, b)
        (receiver, name, other), *rest = remaining
        if name == "ne" and not attributes.has_method(receiver, "__ne__"):
            name = "eq"
        if not (_has_own_methods(receiver) and attributes.has_method(receiver, f"__{name}__")):
            return attempt(rest)

        def settle(outcome: Value) -> Value:
            if outcome is NotImplemented:
                return attempt(rest)
            negated = (op.name, name) == ("ne", "eq")
            return scalar(ir.not_(truth(ctx, outcome)), bool) if negated else outcome

        return ctx.each(attributes.call_method(ctx, receiver, f"__{name}__", other), settle)

    return attempt(attempts)


def _without_methods(ctx: Context, op: Operator, a: Value, b: Value) -> Value:
    if not isinstance(a, Instance) and not isinstance(b, Instance):
        plain = [tuple(v) if isinstance(v, tuple) else operands.plain_number(v) for v in (a, b)]
        if not any(map(_has_own_methods, plain)):
            return _binary(ctx, op, *plain)
    if op.name not in ("eq", "ne"):
        return _unsupported(ctx, op, a, b)
    same = identical(ctx, a, b)
    return scalar(same if op.name == "eq" else ir.not_(same), bool)


def in_place(ctx: Context, name: str, left: Value, right: Value) -> Value:
    """The value that `left op= right` stores."""
    left = ctx.resolve(left)
    if is_immutable(left):
        return binary(ctx, name, left, right)
    return ctx.each(left, lambda a: ctx.splitting(lambda: _in_place(ctx, BINARY[name], a, right)))


def _in_place(ctx: Context, op: Operator, a: Value, b: Value) -> Value:
    if isinstance(a, Unusable) and not a.inert:
        raise a.reason
    if isinstance(a, Array):
        found = binary(ctx, op.name, a, b)
        if isinstance(found, Unusable):
            return ufuncs.deliver(ctx, operands.Operand(ir.poison(found.reason, a.dtype)), a)
        ctx.each(found, lambda each: ufuncs.deliver(ctx, operands.operand(ctx, each), a))
    elif isinstance(a, ListObject) and op.name == "add" and isinstance(ctx.single(b), Array):
        # Python asks the array first, so this makes a new array and leaves the list alone.
        return binary(ctx, op.name, a, b)
    elif isinstance(a, ListObject) and a.cls is not tuple and op.name == "add":
        ctx.call(a.cls.extend, a, b)
    elif isinstance(a, ListObject) and a.cls is not tuple:
        found = ctx.usable(binary(ctx, op.name, a, b))
        if not isinstance(found, ListObject):
            return found
        if a.cls is collections.deque:
            resized = ir.not_(
                ir.equal(*(lists.content_of(ctx, each).length for each in (a, found)))
            )
            watching.note(ctx, a, resized)
        ctx.write(a.cell, ctx.read(found.cell))
    elif isinstance(a, DictObject) and a.cls is not collections.Counter and op.name == "or":
        ctx.call(attributes.get_attribute(ctx, a, "update"), b)
    elif isinstance(a, DictObject):
        ctx.call(sets.replace_content, a, binary(ctx, op.name, a, b))
    elif isinstance(a, Instance) and attributes.has_method(a, f"__i{op.name}__"):
        outcome = attributes.call_method(ctx, a, f"__i{op.name}__", b)
        return ctx.each(outcome, lambda v: binary(ctx, op.name, a, b) if v is NotImplemented else v)
    else:
        return binary(ctx, op.name, a, b)
    return a


def unary(ctx: Context, name: str, operand: Value) -> Value:
    op = UNARY[name]

    def one(value: Value) -> Value:
        if isinstance(value, Unusable):
            return Unusable(value.reason)
        if _has_own_methods(value) and attributes.has_method(value, f"__{name}__"):
            return attributes.call_method(ctx, value, f"__{name}__")
        if is_known(value):
            return native.NativeCall(ctx).run(op.python, (value,), {})
        if number_type(value) in PYTHON_NUMBERS:
            return numbers.operate(ctx, op.ufunc, value)
        if _is_numpy(value):
            return ufuncs.apply(ctx, op.ufunc, value)
        ctx.throw(TypeError, f"bad operand type for {name}: '{type_of(value).__name__}'")

    return _per_option(ctx, operand, one)


def truth(ctx: Context, value: Value) -> Node:
    """`bool(value)` as a node."""
    if isinstance(value, Scalar):
        return ir.cast(value.node, ir.BOOL)
    if isinstance(value, Union):
        return node_of(ctx.each(value, lambda option: scalar(truth(ctx, option), bool)))
    if isinstance(value, Unusable):
        return ir.poison(value.reason)
    if isinstance(value, Array):
        found = operands.operand(ctx, value, ir.BOOL)
        several = ir.or_(*(ir.not_(ir.equal(found.length(i), 1)) for i in range(found.ndim)))
        ctx.fail_if(
            several,
            ValueError,
            "The truth value of an array without exactly one element is ambiguous.",
        )
        return ir.element(found.node, 0)
    if _has_own_methods(value) and attributes.has_method(value, "__bool__"):
        return truth(ctx, attributes.call_method(ctx, value, "__bool__"))
    sized = isinstance(value, ListObject | DictObject | Range) or hasattr(type(value), "size_of")
    if sized or (isinstance(value, Instance) and attributes.has_method(value, "__len__")):
        return truth(ctx, ctx.call(len, value))
    return ir.const(isinstance(value, Symbolic) or ctx.attempt(bool, value))


def equal(ctx: Context, a: Value, b: Value) -> Node:
    """Equality as containers test it: an object always equals itself."""

    def by_value() -> Value:
        return scalar(truth(ctx, binary(ctx, "eq", a, b)), bool)

    if a is b and isinstance(a, HeapObject | Array):
        return ir.const(True)
    if all(guard_of(each, lambda v: isinstance(v, Array)).high for each in (a, b)):
        return node_of(ctx.branch(identical(ctx, a, b), lambda: True, by_value))
    lists.require_no_two_nans(ctx, ir.and_(_is_nan(a), _is_nan(b)))
    return node_of(by_value())


def _is_nan(value: Value) -> Node:
    floats = [(g, node_of(v)) for g, v in options_of(value) if number_type(v)]
    return ir.or_(*(ir.and_(g, lists.is_nan(node)) for g, node in floats))


def identical(ctx: Context, left: Value, right: Value) -> Node:
    """`left is right`."""
    pairs = [
        (ir.and_(g, h), scalar(_identical(ctx, a, b), bool))
        for g, a in options_of(ctx.resolve(left))
        for h, b in options_of(ctx.resolve(right))
    ]
    if all(isinstance(same, bool) for _, same in pairs):
        yes, no = ([guard for guard, same in pairs if same is wanted] for wanted in (True, False))
        return ir.or_(*yes) if len(yes) <= len(no) else ir.not_(ir.or_(*no))
    return node_of(merge.first_of(pairs))


def _identical(ctx: Context, a: Value, b: Value) -> Node:
    for value in (a, b):
        if isinstance(value, Unusable):
            return ir.poison(value.reason)
    if type_of(a) is not type_of(b):
        return ir.const(False)
    if type_of(a) in (bool, np.bool_):
        return ir.equal(node_of(a), node_of(b))
    if a is not b and isinstance(a, Array):
        return _one_array(ctx, a, b)
    if a is not b and isinstance(a, HeapObject):
        return _one_object(ctx, a, b)
    if a is not b and (number_type(a) or isinstance(a, tuple)) and not is_known((a, b)):
        return ir.poison(
            ctx.error("`is` between numbers or tuples is not compiled.", "Use == instead.")
        )
    return ir.const(a is b)


def _one_object(ctx: Context, a: HeapObject, b: HeapObject) -> Node:
    ctx.need_identity(a)
    ctx.need_identity(b)
    return same_object(a, b)


def _one_array(ctx: Context, a: Array, b: Array) -> Node:
    if (a.shape, a.strides) != (b.shape, b.strides) and not (a.extents or b.extents):
        return ir.const(False)
    same_memory = _one_object(ctx, a.buffer, b.buffer)
    if not (a.may_be_view or b.may_be_view):
        return same_memory
    alike = ir.and_(same_memory, ir.equal(a.offset, b.offset))
    ctx.require(ir.not_(alike), "Whether two equal views of an array are one object is not known.")
    return ir.const(False)


def _register_binary(name: str) -> None:
    lowers(BINARY[name].python, pure=False)(lambda ctx, a, b, /: binary(ctx, name, a, b))


def _register_unary(name: str, *aliases: Any) -> None:
    lowers(UNARY[name].python, *aliases, pure=False)(lambda ctx, a, /: unary(ctx, name, a))


for _name in BINARY:
    _register_binary(_name)
for _name in UNARY:
    _register_unary(_name, *([abs] if _name == "abs" else []))


@lowers(pow, pure=False)
def _pow(ctx: Context, base: Value, exp: Value, mod: Value = None) -> Value:
    if ctx.single(mod) is None:
        return binary(ctx, "pow", base, exp)
    if is_known((base, exp, mod)):
        return ctx.attempt(pow, base, exp, mod)
    if not all(number_type(ctx.usable(each)) is int for each in (base, exp, mod)):
        ctx.refuse("`pow` with a modulus is only compiled for Python integers.")
    ctx.require(ir.less_equal(0, node_of(exp)), "A modular inverse is not compiled.")
    return ctx.call(_modular_power, base, exp, mod)


def _modular_power(base: int, exponent: int, modulus: int) -> int:
    if modulus == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    result, base = 1 % modulus, base % modulus
    while exponent:
        if exponent % 2:
            result = result * base % modulus
        base, exponent = base * base % modulus, exponent // 2
    return result


@lowers(bool, operator.truth, pure=False)
def _bool(ctx: Context, value: Value = False) -> Value:
    return scalar(truth(ctx, value), bool)
