"""A compiled env: one graph for each way in, over one list of state variables."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.codegen.draw_log import Log, Recorder
from gymjax._compiler.codegen.schedule import Schedule
from gymjax._compiler.codegen.xla.lower import Effects, Evaluator
from gymjax._compiler.codegen.xla.operations import runtime_dtype, text_code
from gymjax._compiler.codegen.xla.outputs import Distinct, put_together, taken_apart
from gymjax._compiler.driver import kept_attributes, outputs
from gymjax._compiler.driver.capacity_trial import binding, unchecked
from gymjax._compiler.driver.retry import reporting, with_retries, with_room
from gymjax._compiler.driver.state_inference import STEP, Method, StateInference
from gymjax._compiler.errors import CompileError, Restart
from gymjax._compiler.fixpoint.state_layout import StateLayout
from gymjax._compiler.fixpoint.state_variables import StateVariables
from gymjax._compiler.heap.initial_heap import InitialHeap
from gymjax._compiler.heap.retry_hints import RetryHints
from gymjax._compiler.ir import Node
from gymjax._core.failure import Failure
from gymjax._core.stream import RESET_DOMAIN, STEP_DOMAIN, Stream
from gymjax._core.timestep import TimeStep, mark_failed
from gymjax._pytree.meshes import with_auto_axes

_CHECKS = frozenset({"check"})
REPLAYED = frozenset({"check", "record"})
_EVERYTHING = frozenset({"check", "record", "mark"})


class Graph(NamedTuple):
    """One method. `before` and `after` have a node for each state variable."""

    before: list[Node]
    actions: Any
    after: list[Node]
    timestep: TimeStep
    effects: list[Node]


class Result(NamedTuple):
    """`leaves` has None for a state variable that the method leaves as it is."""

    leaves: list[Any]
    failure: Any
    parts: TimeStep
    log: Log | None

    @property
    def timestep(self) -> TimeStep:
        return put_together(self.parts)


class Entry(NamedTuple):
    """One method as a jitted function, which `reads` only some of the state variables."""

    function: Callable[..., Distinct]
    reads: list[bool]
    recorder: Recorder | None
    cost: int

    def needed(self, leaves: Sequence[Any]) -> list[Any]:
        """`leaves`, with None for those that are not read."""
        return [leaf if read else None for leaf, read in zip(leaves, self.reads, strict=True)]

    def call(
        self, leaves: Sequence[Any], stream: Stream, failure: Any, action: Any, params: dict
    ) -> Result:
        return self.function(self.needed(leaves), stream, failure, action, params).tree()


class Program:
    """An env compiled for some reset options, and with the `retyped` params as floats.

    The attributes in `keep` stay in the state even if no output needs them.
    """

    heap: InitialHeap
    layout: StateLayout

    def __init__(
        self,
        env: gym.Env,
        capacities: Mapping[str, int],
        options: Mapping[str, Any] | None = None,
        retyped: frozenset[str] = frozenset(),
        allowed: frozenset[str] | None = None,
        keep: tuple[str, ...] = (),
    ) -> None:
        self.env = env
        self.keep = keep
        self.failures: dict[int, Failure] = {}
        self._entries: dict[tuple, Entry] = {}
        retry_hints, settings = RetryHints(capacities), (options, retyped, allowed)
        if suspects := self._compile(settings, retry_hints):
            trial = functools.partial(self._unneeded, settings)
            retry_hints.binding = binding(retry_hints, suspects, trial)
        if retry_hints.binding:
            self._compile(settings, retry_hints)
        self.params = {k: v for k, v in self.heap.params.items() if k not in retry_hints.pinned}

    def _unneeded(self, settings: tuple, retry_hints: RetryHints) -> set:
        """The capacities that nothing checks in another compilation with the same outputs."""
        other = copy.copy(self)
        free = other._compile(settings, retry_hints)
        if other.dropped_info.keys() - self.dropped_info.keys():
            raise CompileError("An entry of `info` needs a container that was dropped.")
        return free

    def _compile(self, settings: tuple, retry_hints: RetryHints) -> set:
        """Find the state and the graphs. Returns the capacities that nothing checks."""
        self.retry_hints = retry_hints

        def attempt() -> None:
            inference = StateInference(self.env, retry_hints, *settings)
            self.heap, self.layout = inference.heap, inference.layout
            with self.heap.builder.active():
                inference.find_state()
                with reporting(inference.runs[STEP].interpreter):
                    self._close(inference)
            graph = self.heap.builder
            if graph.texts_assumed and not graph.texts <= graph.texts_assumed:
                self.retry_hints.texts |= graph.texts
                raise Restart
            if len({(type(t), text_code(t)) for t in graph.texts}) < len(graph.texts):
                raise CompileError("Two strings in this env's arrays have the same checksum.")

        def integer_params() -> set[str]:
            return {
                k for k, (_, v, _) in self.heap.params.items() if np.asarray(v).dtype.kind != "f"
            }

        with_retries(attempt, self.retry_hints, integer_params)
        if not self.heap.limits:
            return set()
        graphs = self.graphs.values()
        roots = jax.tree.leaves([(each.timestep, each.effects, each.after) for each in graphs])
        # A check that only the log of draws needs is not in the program that users run.
        return unchecked(self.heap, ir.live_nodes(roots, _CHECKS))

    def _close(self, inference: StateInference) -> None:
        runs = inference.runs
        timesteps, self.dropped_info = outputs.unite([run.returned for run in runs.values()])
        self.state_variables = runs[STEP].state_variables or StateVariables(self.layout)
        written, before = runs[STEP].interpreter.path.store, runs[STEP].before
        self.stepped = {c for c in self.layout.cells if written.get(c) is not before.get(c)}
        graphs = {}
        for (method, run), timestep in zip(runs.items(), timesteps, strict=True):
            after = (run.state_variables or self.state_variables).values(
                run.interpreter, inference.final_state(run)
            )
            before = run.state_variables.nodes if run.state_variables else []
            graphs[method] = Graph(before, run.actions, after, timestep, run.interpreter.effects)
        wanted = kept_attributes.wanted_positions(self.layout, self.state_variables, self.keep)
        kept = _live_positions(list(graphs.values()), wanted)
        self.variables = [self.state_variables.nodes[i] for i in kept]
        self.graphs = {
            method: graph._replace(
                before=graph.before and [graph.before[i] for i in kept],
                after=[graph.after[i] for i in kept],
            )
            for method, graph in graphs.items()
        }

    def entry(self, method: Method, given: frozenset[str], record: bool = False) -> Entry:
        """A method as a function. Params other than those `given` are folded in as constants."""
        key = (method, given, record)

        def build() -> Entry:
            with self.heap.builder.active():
                return self._build(self.graphs[method], method.is_step, given, record)

        if key not in self._entries:
            self._entries.setdefault(key, with_room(build))
        return self._entries[key]

    def _build(self, graph: Graph, is_step: bool, given: frozenset[str], record: bool) -> Entry:
        kinds = _EVERYTHING if record else _CHECKS
        results, structure = jax.tree.flatten((graph.after, graph.timestep))
        folded = ir.fold_params([*results, *graph.effects], given.__contains__, kinds)
        after, timestep = structure.unflatten(folded[: len(results)])
        after = [
            None if graph.before and new is graph.before[i] else new for i, new in enumerate(after)
        ]
        obs, info = taken_apart((timestep.obs, timestep.info))
        timestep = attrs.evolve(timestep, obs=obs, info=info)
        results = jax.tree.leaves((after, timestep))
        roots = [*results, *filter(None, folded[structure.num_leaves :])]
        schedule = Schedule(roots, kinds)
        self.failures.update((failure.code, failure) for failure in schedule.failures())
        # A constant that only the log needs, such as the range of a seed, may saturate.
        unlogged = Schedule(roots, _CHECKS) if record else schedule
        recorder = Recorder(schedule.nodes) if record else None
        inputs = {*graph.before, *jax.tree.leaves(graph.actions)}

        # Unused arguments still say which devices the results belong on.
        @functools.partial(jax.jit, inline=True, keep_unused=True)
        @with_auto_axes
        # The env was written for NumPy's rules, whichever ones its user has chosen for JAX.
        @jax.numpy_rank_promotion("allow")
        @jax.numpy_dtype_promotion("standard")
        def call(leaves: list, stream: Stream, failure: Any, action: Any, params: dict) -> Distinct:
            if runtime_dtype(ir.INT) != ir.INT:
                unlogged.require_32_bits(results, self.heap.builder.wide_constants)
            values = dict(zip(graph.before, leaves, strict=False))
            values |= zip(jax.tree.leaves(graph.actions), jax.tree.leaves(action), strict=True)
            for node in schedule.top:
                if node.op == "param":
                    values[node] = jnp.asarray(params[node.attr[0]], runtime_dtype(node.dtype))
                elif node.op == "variable" and node not in inputs:
                    # State that was dropped, which only the marks of branches still read.
                    values[node] = np.zeros(node.shape, runtime_dtype(node.dtype))
            effects = Effects(failure, recorder and recorder.empty())
            domain = STEP_DOMAIN if is_step else RESET_DOMAIN
            effects = Evaluator(schedule, values, stream, domain, effects, recorder).run(
                schedule.top
            )
            new, step = jax.tree.map(values.__getitem__, (after, timestep))
            step = mark_failed(step, effects.failure)
            return Distinct.of(Result(new, effects.failure, step, effects.log))

        needed = set(schedule.nodes)
        return Entry(call, [v in needed for v in graph.before], recorder, schedule.cost())


def _live_positions(graphs: list[Graph], wanted: set[int]) -> list[int]:
    """The state variables that an output or a `wanted` one needs, now or after more steps."""
    live = wanted
    while True:
        found = set(wanted)
        for graph in graphs:
            roots = [
                *jax.tree.leaves(graph.timestep),
                *graph.effects,
                *(graph.after[i] for i in live),
            ]
            needed = ir.live_nodes(roots, REPLAYED)
            found.update(i for i, variable in enumerate(graph.before) if variable in needed)
        if found == live:
            return sorted(live)
        live = found
