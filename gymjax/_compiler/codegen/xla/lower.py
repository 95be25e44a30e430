"""A function of the IR as a jitted JAX function."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.codegen.draw_log import Log, Recorder
from gymjax._compiler.codegen.precision import require_room_for_integers, runtime_dtype
from gymjax._compiler.codegen.schedule import Schedule
from gymjax._compiler.codegen.xla.evaluator import OPS, Effects, Evaluator, Plan
from gymjax._compiler.codegen.xla.expansions import EXPANSIONS
from gymjax._compiler.codegen.xla.fusion_barriers import fusion_barrier, is_cpu
from gymjax._compiler.codegen.xla.fusion_plan import FusionPlan
from gymjax._compiler.codegen.xla.log_writer import empty_log
from gymjax._compiler.codegen.xla.masked_call import where_needed
from gymjax._compiler.codegen.xla.outputs import Distinct
from gymjax._compiler.ir import Function, ops
from gymjax._compiler.ir.builder import active_builder
from gymjax._core.failure import NO_FAILURE
from gymjax._core.stream import Stream
from gymjax._pytree.meshes import has_explicit_axes, with_auto_axes
from gymjax._pytree.select import select, stop_gradient_where


class Outcome(NamedTuple):
    """What one lane's call gives. `stream` is None if it has not moved."""

    outputs: list
    stream: Stream | None
    failure: Any
    log: Log | None


class Lowered:
    """Make it while the function's builder is active. With `record`, a call keeps a log."""

    def __init__(
        self, function: Function, record: bool = False, callees: Iterable["Lowered"] = ()
    ) -> None:
        kinds = ops.ALL_EFFECTS if record else ops.CHECKS
        self.function, self._expanded = function, ir.substitute(function, EXPANSIONS, kinds)
        roots = self._expanded.roots
        schedule = Schedule(roots, kinds)
        schedule.require_ops(OPS, "XLA")
        self.failures = schedule.failures()
        self.recorder = Recorder(schedule.nodes) if record else None
        fusion = FusionPlan(schedule, roots)
        self.cost = fusion.cost
        calls = {callee.function: callee._guarded for callee in callees}
        self._plan = Plan(schedule, fusion, function.domain, self.recorder, calls)
        # A constant that only the log needs, such as the range of a seed, may saturate.
        self._unlogged = Schedule(roots, ops.CHECKS) if record else schedule
        self._origins = active_builder().wide_constants
        # Unused arguments still say which devices the results belong on.
        self._jitted = jax.jit(with_auto_axes(self._trace), inline=True, keep_unused=True)

    def __call__(self, inputs: Sequence[Any], stream: Stream, failure: Any) -> Outcome:
        return self._jitted(list(inputs), stream, failure).tree()

    def _trace(self, inputs: list, stream: Stream, failure: Any) -> Distinct:
        function = self._expanded
        require_room_for_integers(self._unlogged, function.outputs, self._origins)
        values = dict(zip(function.inputs, inputs, strict=True))
        for node in function.inputs:
            if node.op is ops.PARAM:
                values[node] = jnp.asarray(values[node], runtime_dtype(node.dtype))
        start = Effects(failure, self.recorder and empty_log(self.recorder))
        evaluator = Evaluator(self._plan, values, stream, start)
        # The env was written for NumPy's rules, whichever ones its user has chosen for JAX.
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            failure, log = evaluator.run(self._plan.schedule.top)
            outputs = [values[node] for node in function.outputs]
            for position, value in function.on_failure.items():
                outputs[position] = select(failure != NO_FAILURE, value, outputs[position])
        moved = evaluator.stream.advance() if function.advances else evaluator.stream
        return Distinct.of(Outcome(outputs, None if moved is stream else moved, failure, log))

    def _guarded(self, operands: list, stream: Stream, failure: Any) -> tuple[list, Stream, Any]:
        """The op `call`."""
        guard, nodes = operands[0], self.function.inputs
        inputs, fallbacks = operands[1 : 1 + len(nodes)], operands[1 + len(nodes) :]
        if isinstance(guard, np.ndarray):
            outcome = self(inputs, stream, failure)
        elif not fallbacks:
            idle = ~guard
            # Guarding an array of params would give every lane a copy of it.
            inputs = [
                value if node.op is ops.PARAM and node.shape else stop_gradient_where(idle, value)
                for node, value in zip(nodes, inputs, strict=True)
            ]
            outcome = self(inputs, stream, failure)
            after = select(guard, (outcome.stream or stream, outcome.failure), (stream, failure))
            return outcome.outputs, *after
        else:
            otherwise = Outcome(
                fallbacks, stream if self.function.advances else None, failure, None
            )
            outcome = self._where(guard, (inputs, stream, failure), otherwise)
        return outcome.outputs, outcome.stream or stream, outcome.failure

    def _where(self, guard: Any, arguments: tuple, otherwise: Outcome) -> Outcome:
        """On a CPU, this runs only in the lanes that need it."""
        if not is_cpu() or has_explicit_axes(guard):
            return select(guard, self(*arguments), otherwise)
        # Where the same two values are chosen between, as state and as observation, once is enough.
        own, others = jax.eval_shape(self._jitted, *arguments), Distinct.of(otherwise)
        pairs = list(zip(own.positions, others.positions, strict=True))
        distinct = list(dict.fromkeys(pairs))

        def call(arguments: tuple) -> list:
            leaves = self._jitted(*arguments).leaves
            return [leaves[position] for position, _ in distinct]

        fallbacks = [others.leaves[position] for _, position in distinct]
        chosen = where_needed(call, self.cost, fusion_barrier(guard), arguments, fallbacks)
        by_pair = dict(zip(distinct, chosen, strict=True))
        return others.structure.unflatten([by_pair[pair] for pair in pairs])
