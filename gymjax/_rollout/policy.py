"""Splitting a policy into a program, which is compiled once, and weights, which may change.

A policy is traced for every rollout, since it may read a variable that has changed. Tracing is
skipped only for one that is handed its weights, and whose other inputs are visibly the same.
"""

import functools
import inspect
import sys
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import attrs
import jax
import numpy as np

from gymjax._core.value_key import value_key
from gymjax._rollout.program import Program, trace_program

_REMEMBERED_TRACES = 32


@attrs.frozen
class _Trace:
    surroundings: Hashable
    program: Program
    constants: list


_traces: dict[Hashable, _Trace] = {}


def split_policy(policy: Callable, *args: Any) -> tuple[Program, tuple[list, list]]:
    """`program, (constants, weights)`: `program(constants, weights, *args)` is `policy(*args)`."""
    leaves, structure = jax.tree.flatten(_as_pytree(policy))
    weights = [leaf for leaf in leaves if _is_weight(leaf)]
    fixed = [None if _is_weight(leaf) else leaf for leaf in leaves]

    def call(weights: list, *args: Any) -> Any:
        supply = iter(weights)
        leaves = [next(supply) if leaf is None else leaf for leaf in fixed]
        return jax.tree.unflatten(structure, leaves)(*args)

    if not weights or contains_tracer(weights):
        program, constants = trace_program(call, weights, *args)
        return program, (constants, weights)

    arguments, argument_structure = jax.tree.flatten(args)
    kinds = tuple(map(jax.typeof, weights)), tuple(arguments), jax.numpy.result_type(float)
    signature = structure, value_key(fixed), argument_structure, kinds
    trace = _traces.pop(signature, None)
    if trace is None or trace.surroundings != _surroundings(structure, fixed):
        program, constants = trace_program(call, weights, *args)
        # Read after tracing, so that what the policy itself writes does not count as a change.
        trace = _Trace(_surroundings(structure, fixed), program, constants)
    if not contains_tracer(trace.constants):
        _traces[signature] = trace
        for oldest in list(_traces)[:-_REMEMBERED_TRACES]:
            _traces.pop(oldest, None)
    return trace.program, (trace.constants, weights)


def contains_tracer(tree: Any) -> bool:
    """Whether `tree` depends on the arguments of a function that JAX is tracing."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def _is_weight(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) or (
        isinstance(leaf, np.ndarray | np.floating) and leaf.dtype.kind in "biufc"
    )


def _as_pytree(policy: Callable) -> Callable:
    if type(policy) is functools.partial:
        return jax.tree_util.Partial(_call, _as_pytree(policy.func), policy.args, policy.keywords)
    return policy


def _call(function: Callable, bound: tuple, keywords: dict, *args: Any) -> Any:
    return function(*bound, *args, **keywords)


def _surroundings(structure: Any, fixed: list) -> Hashable:
    """A key for the variables that the policy's functions and methods name."""
    roots = [*fixed, *_static_parts(structure)]
    return value_key(list(_named_values(roots, (), set())))


def _static_parts(structure: Any) -> Iterator[Any]:
    if node := structure.node_data():
        yield from node
    for child in structure.children():
        yield from _static_parts(child)


def _named_values(values: Any, names: tuple[str, ...], seen: set) -> Iterator[Any]:
    """`values`, and whatever the user's code among them reaches by `names` or by its own."""
    for value in values:
        yield value
        if (id(value), names) in seen:
            continue
        seen.add((id(value), names))
        if isinstance(value, types.FunctionType) and not _is_library(value):
            own = tuple(_names_in(value.__code__))
            reached = [value.__globals__[name] for name in own if name in value.__globals__]
            reached += [*_cell_values(value), value.__defaults__, value.__kwdefaults__]
            yield from _named_values(reached, own, seen)
        elif isinstance(value, types.ModuleType) and not _is_library(value):
            yield from _named_values([vars(value).get(name) for name in names], names, seen)
        elif isinstance(value, type) and not _is_library(value):
            members = [member for name, member in vars(value).items() if name not in _BOOKKEEPING]
            yield from _named_values([*members, *value.__bases__], names, seen)
        elif isinstance(value, functools.partial):
            yield from _named_values([value.func, *value.args], names, seen)
        elif isinstance(value, types.MethodType):
            yield from _named_values([value.__func__, type(value.__self__)], names, seen)
        elif isinstance(value, tuple | list):
            yield from _named_values(value, names, seen)
        elif callable(value) and not isinstance(value, type | types.FunctionType):
            yield from _named_values([type(value)], names, seen)


# Python adds this to a class when one of its instances is first copied.
_BOOKKEEPING = ("__slotnames__",)


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _cell_values(function: types.FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # The variable is not assigned yet.
            continue


def _is_library(value: Any) -> bool:
    module = inspect.getmodule(value)
    package = getattr(module, "__name__", "").partition(".")[0]
    installed = "-packages" in (getattr(module, "__file__", None) or "")
    return installed or package in sys.stdlib_module_names or package == "gymjax"
