"""A function with its rounding errors made larger, which shows what rounding can do to a call."""

import functools
import itertools

import attrs
import jax
import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.codegen.routine import Routine
from gymjax._compiler.driver.entries import Entry
from gymjax._compiler.ir import Node, ops

# The param that says how far each operand moves, in units of its last place. No path has this name.
AMOUNTS = "<jitter>"
_COUNT = 61
_COMPUTING = [
    op for op in ops.TABLE.values() if not (op.is_movement or op.is_effect or op is ops.SAMPLE)
]


def amounts(trial: int, units: float) -> np.ndarray:
    """A value for `AMOUNTS`: about this many `units`, in directions that the `trial` decides."""
    generator = np.random.default_rng(trial)
    signs, sizes = generator.choice([-1, 1], _COUNT), generator.uniform(0.5, 1.5, _COUNT)
    return np.asarray(units * signs * sizes, np.float32)


def jittered(entry: Entry) -> Entry:
    """`entry`, with each float moved a little before anything is computed from it."""
    param, turns = ir.param(np.zeros(_COUNT, np.float32), AMOUNTS), itertools.cycle(range(_COUNT))

    @functools.cache
    def moved(x: Node) -> Node:
        is_movable = x.dtype in (np.float32, np.float64)
        return _moved(x, ir.element(param, next(turns))) if is_movable else x

    def rule(node: Node, *args: Node) -> Node | None:
        # A float32 that is only widened, as an action often is, has no error to pass on.
        is_conversion = node.op is ops.CAST and node.dtype.kind == "f"
        return ir.rebuild(node, *(args if is_conversion else map(moved, args)))

    routine = entry.routine
    function = ir.substitute(routine.function, dict.fromkeys(_COMPUTING, rule), ops.ALL_EFFECTS)
    function = attrs.evolve(function, inputs=(*function.inputs, param))
    stored = len(jax.tree.leaves(entry.outputs[0]))
    return entry._replace(routine=Routine(function, stored, True, kernel=routine.has_kernel))


def _moved(x: Node, units: Node) -> Node:
    # Elements that all moved alike would keep their order, and their sum could stay zero.
    steps = np.finfo(x.dtype).eps * np.random.default_rng(0).uniform(0.5, 1.5, x.shape)
    factor = ir.add(ir.multiply(ir.cast(units, x.dtype), ir.const(steps, x.dtype)), 1)
    # A number of few digits, such as 3 or 0.25, was never rounded. Moving it would excuse
    # `<` in place of `<=`.
    scaled = ir.multiply(x, 16)
    is_round = ir.and_(
        ir.equal(ir.ufunc(np.rint, scaled), scaled), ir.less(ir.ufunc(np.absolute, x), 4096)
    )
    return ir.select(is_round, x, ir.multiply(x, factor))
