"""A traced function, compared by what it computes, with the arrays it reads kept apart."""

from collections.abc import Callable, Hashable
from typing import Any

import attrs
import jax
from jax.extend import core

from gymjax._pytree.value_key import Identity, value_key

# Their other parameters are derivative rules, which are new objects in every trace.
_CUSTOM_DERIVATIVES = ("custom_jvp_call", "custom_vjp_call")


@attrs.frozen(cache_hash=True)
class Program:
    """A static argument for jit. Equal programs have equal values, not equal derivatives."""

    jaxpr: Any = attrs.field(eq=False)
    jaxpr_key: Hashable
    output: Any

    def __call__(self, arrays: list, *args: Any) -> Any:
        function = core.jaxpr_as_fun(core.ClosedJaxpr(self.jaxpr, arrays))
        return jax.tree.unflatten(self.output, function(*jax.tree.leaves(args)))


def trace_program(function: Callable, *args: Any) -> tuple[Program, list]:
    """The program that `function` is at present, and the arrays that it closes over."""
    # JAX remembers traces by function, so it must be given a new one.
    closed, output = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)(*args)
    program = Program(closed.jaxpr, _jaxpr_key(closed.jaxpr), jax.tree.structure(output))
    return program, list(closed.consts)


def _jaxpr_key(jaxpr: Any) -> Hashable:
    numbers: dict[Any, int] = {}

    def atom_key(atom: Any) -> Hashable:
        if isinstance(atom, core.Literal):
            return atom.aval, _constant_key(atom.val)
        return atom.aval, numbers.setdefault(atom, len(numbers))

    def equation_key(equation: Any) -> Hashable:
        params = equation.params
        if equation.primitive.name in _CUSTOM_DERIVATIVES and "call_jaxpr" in params:
            params = {"call_jaxpr": params["call_jaxpr"]}
        atoms = tuple(map(atom_key, (*equation.invars, *equation.outvars)))
        return equation.primitive, atoms, _param_key(sorted(params.items()))

    inputs = tuple(map(atom_key, (*jaxpr.constvars, *jaxpr.invars)))
    return inputs, tuple(map(equation_key, jaxpr.eqns)), tuple(map(atom_key, jaxpr.outvars))


def _param_key(param: Any) -> Hashable:
    if isinstance(param, core.ClosedJaxpr):
        return _jaxpr_key(param.jaxpr), tuple(map(_constant_key, param.consts))
    if isinstance(param, core.Jaxpr):
        return _jaxpr_key(param)
    if isinstance(param, tuple | list):
        return tuple(map(_param_key, param))
    try:
        hash(param)
    except TypeError:
        return Identity(param)
    return param


def _constant_key(constant: Any) -> Hashable:
    if isinstance(constant, jax.Array) or not hasattr(constant, "__array__"):
        return value_key(constant)
    return value_key(constant.__array__())
