"""Splitting a policy into a program, which is compiled once, and weights, which may change.

A policy is traced for every rollout, since it may read a variable that has changed.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from gymjax._rollout.program import Program, trace_program


def split_policy(use: Callable, policy: Callable, *args: Any) -> tuple[Program, tuple[list, list]]:
    """`program, (constants, weights)`, for which `program(constants, weights, *args)` is
    `use(policy, *args)`.
    """
    try:
        return _split(use, policy, args, _is_array_or_float)
    except TypeError:
        # The policy may need the value of a Python float, as in `if epsilon > 0`.
        if not any(
            isinstance(leaf, float | np.floating) for leaf in jax.tree.leaves(_as_pytree(policy))
        ):
            raise
    return _split(use, policy, args, _is_array)


def _split(
    use: Callable, policy: Callable, args: tuple, is_weight: Callable
) -> tuple[Program, tuple[list, list]]:
    leaves, structure = jax.tree.flatten(_as_pytree(policy))
    weights = [leaf for leaf in leaves if is_weight(leaf)]
    fixed = [None if is_weight(leaf) else leaf for leaf in leaves]

    def call(weights: list, *args: Any) -> Any:
        supply = iter(weights)
        leaves = [next(supply) if leaf is None else leaf for leaf in fixed]
        return use(jax.tree.unflatten(structure, leaves), *args)

    mesh = jax.sharding.get_abstract_mesh()
    # On a device of a mesh, the weights are plain arrays, wherever they are at present.
    specs = list(map(_plain_spec, weights)) if mesh.manual_axes else weights
    program, constants = trace_program(call, specs, *args)
    return program, (constants, weights)


def _plain_spec(weight: Any) -> jax.ShapeDtypeStruct:
    kind = jax.typeof(weight)
    return jax.ShapeDtypeStruct(kind.shape, kind.dtype, weak_type=kind.weak_type)


def _is_array_or_float(leaf: Any) -> bool:
    return isinstance(leaf, float | np.floating) or _is_array(leaf)


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) or (
        isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biufc"
    )


def _as_pytree(policy: Callable) -> Callable:
    # A subclass may be a pytree already, or be called in its own way.
    if isinstance(policy, functools.partial) and type(policy) is functools.partial:
        return jax.tree_util.Partial(_call, _as_pytree(policy.func), policy.args, policy.keywords)
    return policy


def _call(function: Callable, bound: tuple, keywords: dict, *args: Any) -> Any:
    return function(*bound, *args, **keywords)
