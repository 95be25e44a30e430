"""A compiled env: one graph for each way in, over one list of state variables."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.codegen.precision import Arithmetic, Narrowing, text_code
from gymjax._compiler.driver import entries, kept_attributes, outputs
from gymjax._compiler.driver.capacity_trial import binding
from gymjax._compiler.driver.entries import Entry, MethodGraph
from gymjax._compiler.driver.retry import exclusively, reporting, with_retries, with_room
from gymjax._compiler.driver.state_inference import RESET, STEP, Method, StateInference
from gymjax._compiler.errors import CompileError, Restart
from gymjax._compiler.fixpoint.state_layout import StateLayout
from gymjax._compiler.fixpoint.state_variables import StateVariables
from gymjax._compiler.heap.initial_heap import InitialHeap
from gymjax._compiler.heap.retry_hints import RetryHints
from gymjax._compiler.ir import ops
from gymjax._core.failure import Failure
from gymjax._pytree.leaves import jax_dtype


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
        arithmetic: Arithmetic = Arithmetic(),  # noqa: B008
    ) -> None:
        self.arithmetic = arithmetic
        self._narrowing = Narrowing() if arithmetic.precision == 32 else None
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
            texts, assumed = self.heap.builder.texts, self.heap.builder.texts_assumed
            if assumed and not texts <= assumed:
                self.retry_hints.texts |= texts
                raise Restart
            if len({(type(t), text_code(t)) for t in texts}) < len(texts):
                raise CompileError("Two strings in this env's arrays have the same checksum.")

        def integer_params() -> set[str]:
            return {
                k for k, (_, v, _) in self.heap.params.items() if np.asarray(v).dtype.kind != "f"
            }

        with_retries(attempt, self.retry_hints, integer_params)
        if not self.heap.limits:
            return set()
        roots = [root for graph in self.graphs.values() for root in graph.roots]
        # A check that only the log of draws needs is not in the program that users run.
        checks = (node for node in ir.live_nodes(roots, ops.CHECKS) if node.op is ops.CHECK)
        return {*self.heap.limits.values()} - {self.heap.limits.get(node.attr) for node in checks}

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
            graphs[method] = MethodGraph(
                before, run.actions, after, timestep, run.interpreter.effects
            )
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
        key, how = (method, given, record), (self._narrowing, self.arithmetic.kernel)
        return self._entry(key, lambda: entries.for_method(self.graphs[method], *key, *how))

    def entry_with_reset(self, given: frozenset[str], after_step: bool) -> Entry:
        """A step and a guarded reset as one function; see `entries.with_reset`."""
        step, reset = self.entry(STEP, given), self.entry(RESET, given)
        return self._entry((given, after_step), lambda: entries.with_reset(step, reset, after_step))

    def _entry(self, key: tuple, build: Callable[[], Entry]) -> Entry:
        # The outputs' dtypes follow JAX's 64-bit mode.
        key = (*key, jax_dtype(float))
        if key not in self._entries:
            with exclusively(), self.heap.builder.active():
                entry = with_room(build)
            self.failures.update((failure.code, failure) for failure in entry.routine.failures)
            self._entries.setdefault(key, entry)
        return self._entries[key]


def _live_positions(graphs: list[MethodGraph], wanted: set[int]) -> list[int]:
    """The state variables that an output or a `wanted` one needs, now or after more steps."""
    live = wanted
    while True:
        found = set(wanted)
        for graph in graphs:
            roots = graph._replace(after=[graph.after[i] for i in live]).roots
            needed = ir.live_nodes(roots, ops.REPLAYED)
            found.update(i for i, variable in enumerate(graph.before) if variable in needed)
        if found == live:
            return sorted(live)
        live = found
