"""JAX loops that can be differentiated in both modes, and that idle lanes pass through."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gymjax._compiler.codegen.xla.derivatives import Moving, floats_in, is_float, with_tangents
from gymjax._compiler.codegen.xla.lanes import in_any_lane
from gymjax._compiler.ir import Loop, Node, ops

Iterate = Callable[[Any, Any], Any]
# For each node, the position of the argument that it passes on in an idle lane.
Gates = dict[Node, int]
# A loop with a bound up to here is differentiated as a scan of that length.
_MAX_SCAN = 1024


def repeat(iterate: Iterate, start: Any, outside: Any, trips: int) -> Any:
    """`iterate(carry, outside)`, a fixed number of times."""
    return lax.scan(lambda carry, _: (iterate(carry, outside), None), start, length=trips)[0]


def until(
    proceed: Callable[[Any], Any], iterate: Iterate, start: Any, outside: Any, most: int
) -> Any:
    """`iterate(carry, outside)` while `proceed(carry)`, but at most `most` times.

    Under vmap the loop goes on until its last lane is done, and `iterate` must leave the carry of
    the other lanes as it is.
    """

    def run(start: Any, outside: Any) -> Any:
        return lax.while_loop(
            lambda pair: in_any_lane(proceed(pair[0])) & (pair[1] < most),
            lambda pair: (iterate(pair[0], outside), pair[1] + 1),
            (start, np.int32(0)),
        )[0]

    def masked(carry: Any, outside: Any) -> Any:
        return lax.cond(proceed(carry), iterate, lambda carry, _: carry, carry, outside)

    if not any(map(is_float, jax.tree.leaves(start))):
        return run(start, outside)
    if most > _MAX_SCAN:
        return _differentiated_by_jacobian(run)(start, outside)
    looped = jax.custom_jvp(run)

    def derivative(primals: tuple, tangents: tuple) -> tuple:
        scanned = functools.partial(repeat, masked, trips=most)
        return Moving(scanned, primals, tangents).jvp(primals)

    looped.defjvp(derivative, symbolic_zeros=True)
    return looped(start, outside)


def _differentiated_by_jacobian(function: Callable) -> Callable:
    """Reverse mode cannot go through a while loop, but it can through its Jacobian."""
    wrapped = jax.custom_jvp(function)

    def derivative(primals: tuple, tangents: tuple) -> tuple:
        moving = Moving(function, primals, tangents)
        if not moving.steps:
            out = wrapped(*primals)
            return out, with_tangents(out, [jnp.zeros_like(leaf) for leaf in floats_in(out)])

        def jacobian(*args: Any) -> tuple:
            floats = functools.partial(moving.float_results, args)
            return jax.jacfwd(floats, has_aux=True)(moving.inputs(args))

        # The Jacobian is a while loop too, which a second derivative has to cross.
        rows, out = _differentiated_by_jacobian(jacobian)(*primals)
        slopes = [
            sum(
                jnp.tensordot(block, step, step.ndim, precision=lax.Precision.HIGHEST)
                for block, step in zip(row, moving.steps, strict=True)
            )
            for row in rows
        ]
        return out, with_tangents(out, slopes)

    wrapped.defjvp(derivative, symbolic_zeros=True)
    return wrapped


def find_gates(loop: Loop, carried: Sequence[int]) -> tuple[Gates, set[int]]:
    """The nodes to switch off, and the variables that then need no select.

    A batched loop runs until its last lane is done. Selecting between each old and new array would
    copy them all in every round, so where an array is only written to, the writes are switched off.
    """
    gates: Gates = {}
    kept = set()
    for position in carried:
        variable = loop.variables[position]
        path = _path(loop.updates[position], variable, gates) if variable.shape else None
        if path is not None:
            gates |= path
            kept.add(position)
    return gates, kept


def _path(update: Node, variable: Node, taken: Gates) -> Gates | None:
    """Gates that make `update` equal `variable`, and that agree with those already `taken`."""
    work: list[tuple[Node, Gates]] = [(update, {})]
    seen = set()
    while work:
        node, gates = work.pop()
        if node is variable:
            return gates
        if node in seen or node.size != variable.size or not node.loops & variable.loops:
            continue
        seen.add(node)
        if node.op in (ops.ASSUME_RANGE, ops.CHECKED, ops.RESHAPE):
            work.append((node.args[0], gates))
        elif node.op is ops.PUT and not node.args[1].is_const:
            work.append((node.args[0], gates | {node: 0}))
        elif node.op is ops.SELECT:
            arms = [taken[node]] if node in taken else [1, 2]
            work += [(node.args[arm], gates | {node: arm}) for arm in arms]
        elif (
            node.op is ops.RESULT and node.args[0].op is ops.LOOP and not node.args[0].attr.counted
        ):
            work.append((node.args[0].args[node.attr], gates | {node.args[0]: 0}))
    return None
