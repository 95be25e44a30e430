"""The compiled env, run one call at a time with a log of its draws, or in batches as shipped."""

import collections
import copy
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from gymjax._check.fields import Fields, output_fields
from gymjax._compiler import ir
from gymjax._compiler.codegen.draw_log import Draw, Log, Recorder
from gymjax._compiler.codegen.precision import constant
from gymjax._compiler.driver.state_inference import STEP
from gymjax._compiler.errors import Location
from gymjax._compiler.ir import ops
from gymjax._compiler.program.env import CompiledEnv
from gymjax._core.failure import NO_FAILURE, Failure
from gymjax._core.state import EnvState
from gymjax._core.stream import Stream
from gymjax._core.timestep import TimeStep
from gymjax._pytree.value_key import value_key

# Beside those that move elements, the ops that add no rounding errors of their own.
_EXACT = (
    ops.CONST,
    ops.VARIABLE,
    ops.PARAM,
    ops.CAST,
    "minimum",
    "maximum",
    "negative",
    "absolute",
)
# These programs run too briefly for optimising them to pay.
QUICK_COMPILE = {"xla_backend_optimization_level": 0, "xla_llvm_disable_expensive_passes": True}
_TOLERANCE_64, _TOLERANCE_MIXED, _TOLERANCE_32 = 1e-9, 1e-5, 1e-4
# The shipped program always gets this many lanes, so that it is compiled once.
BATCH = 128


class Call(NamedTuple):
    """A step, or without an action a reset. `values` are None for the first reset.

    Numbers are in NumPy's precision, so that one call can be made in either of JAX's.
    """

    values: Sequence[np.ndarray] | None
    stream: Stream
    action: Any = None
    with_options: bool = False

    @property
    def kind(self) -> tuple[bool, bool, bool]:
        """Calls of one kind share a program."""
        return self.values is None, self.action is None, self.with_options


class Outcome(NamedTuple):
    """What a call gave. `draws` are None if there were too many to record."""

    values: list[np.ndarray]
    outputs: Fields
    failure: Failure | None
    draws: list[Draw] | None = None
    branches: dict[Location, bool] | None = None


def is_limit(failure: Failure) -> bool:
    """Whether the compiled env may fail in this way, with a clear error, where Python goes on."""
    return failure.kind in (OverflowError, NotImplementedError)


def recorded_for(env: CompiledEnv, params: Any, options: Any, x64: bool) -> "Recorded":
    """A `Recorded`, which is that of the env's last check if it can be, with what it compiled."""
    # The env holds them, so that they are freed with it.
    kept, key = vars(env).setdefault("_recorded", {}), value_key((params, options))
    if x64 not in kept or kept[x64][0] != key:
        kept[x64] = key, Recorded(env, *copy.deepcopy((params, options)), x64)
    return kept[x64][1]


class Recorded:
    """`env` in 64-bit or 32-bit mode."""

    def __init__(self, env: CompiledEnv, params: Any, options: Any, x64: bool) -> None:
        self.env, self.params, self.options, self.x64 = env, params, options, x64
        self.long_runs: dict[int, Callable] = {}
        self._recorders: dict[tuple, Recorder] = {}
        self._run = jax.jit(self._trace, static_argnums=0, compiler_options=QUICK_COMPILE)
        self._start = jax.jit(jax.vmap(self._start_lane, (None, 0)))
        self._step = jax.jit(jax.vmap(self._step_lane, (0, 0, None)))
        with jax.enable_x64(x64):
            self._layout, _ = jax.eval_shape(
                lambda: env.reset(jax.random.key(0), params, options=options)
            )
        self.program = env._program_of(self._layout.data)
        self.names = _labels(self.program.state_variables.names[v] for v in self.program.variables)

    def compile(self, action: Any) -> None:
        """Compile every kind of call now, so that JAX need not work beside the stand-ins."""
        zero: Any = np.uint32(0)
        stream, has_options = Stream(zero, zero), self.options is not None
        values = self(Call(None, stream, None, has_options)).values
        for own, with_options in ((action, False), (None, False), (None, has_options)):
            self(Call(values, stream, own, with_options))

    def __call__(self, call: Call) -> Outcome:
        state, timestep, log = self.results(call)
        recorder = self._recorders[call.kind]
        branches = dict(zip(recorder.branches, log.reached.tolist(), strict=True))
        outcome = self.outcome(state, timestep, is_step=call.action is not None)
        with jax.enable_x64(self.x64):
            return outcome._replace(draws=recorder.read(log), branches=branches)

    def results(self, call: Call) -> tuple[EnvState, TimeStep, Log]:
        """What the program returns for `call`, as NumPy values."""
        state = None if call.values is None else self.state_for(call)
        with jax.enable_x64(self.x64):
            results = self._run(call.kind, state, call.stream, self.narrowed(call.action))
        return jax.tree.map(np.asarray, results)

    def start_batch(self, seed: int, first_lane: int) -> tuple[EnvState, TimeStep]:
        """Reset a batch of lanes as users do: under jit and vmap, and with no log."""
        with jax.enable_x64(self.x64):
            lanes = np.arange(first_lane, first_lane + BATCH, dtype=np.uint32)
            return jax.tree.map(np.asarray, self._start(np.uint32(seed), lanes))

    def step_batch(
        self, states: EnvState, actions: Any, is_cut: bool = False
    ) -> tuple[EnvState, TimeStep, TimeStep]:
        """Step a batch likewise, and reset the lanes that end, or with `is_cut` all of them."""
        with jax.enable_x64(self.x64):
            return jax.tree.map(np.asarray, self._step(states, actions, np.bool_(is_cut)))

    def _start_lane(self, seed: Any, lane: Any) -> tuple[EnvState, TimeStep]:
        key = jax.random.fold_in(jax.random.key(seed), lane)
        return self.env.reset(key, self.params, options=self.options)

    def _step_lane(self, state: EnvState, action: Any, is_cut: Any) -> tuple:
        return self.env._step_then_reset(state, action, self.params, is_cut)

    def _trace(self, kind: tuple, state: EnvState | None, stream: Stream, action: Any) -> tuple:
        options = self.options if kind[2] else None
        state, result, entry = self.env._run(state, stream, action, self.params, options, True)
        assert entry.routine.recorder is not None
        self._recorders[kind] = entry.routine.recorder
        return state, *result.timesteps, result.log

    def narrowed(self, tree: Any) -> Any:
        """A tree of NumPy values in this precision."""
        with jax.enable_x64(self.x64):
            return jax.tree.map(lambda value: constant(np.asarray(value)), tree)

    def state_for(self, call: Call) -> EnvState:
        """The state from which `call` starts."""
        pairs = zip(call.values or (), self._layout.data.leaves, strict=True)
        with np.errstate(over="ignore"):
            leaves = tuple(np.asarray(value, leaf.dtype) for value, leaf in pairs)
        data = self._layout.data.replace(leaves=leaves)
        return self._layout.replace(data=data, stream=call.stream, failure=np.asarray(NO_FAILURE))

    def outcome(self, state: EnvState, timestep: TimeStep, is_step: bool) -> Outcome:
        """The outcome of a call that returned these NumPy values."""
        middle = (timestep.reward, timestep.terminated, timestep.truncated) if is_step else ()
        results = (timestep.obs, *middle, timestep.info)
        outputs = output_fields(self.env.observation_space, results)
        return Outcome(list(state.data.leaves), outputs, self.env._failure(int(state.failure)))

    def fields(self, outcome: Outcome) -> Fields:
        """The outputs and the state."""
        return outcome.outputs | self.state_fields(outcome.values)

    def state_fields(self, values: Sequence[np.ndarray]) -> Fields:
        """The state variables under the names of their attributes."""
        return dict(zip(self.names, values, strict=True))

    @functools.cached_property
    def step_cost(self) -> int:
        """A rough count of the machine operations in a step."""
        return self.program.entry(STEP, frozenset()).routine.for_xla.cost

    @functools.cached_property
    def rounding_types(self) -> set[np.dtype]:
        """The float types in which the original does arithmetic."""
        roots = [root for graph in self.program.graphs.values() for root in graph.roots]
        floats = (node for node in ir.live_nodes(roots, ops.REPLAYED) if node.dtype.kind == "f")
        return {node.dtype for node in floats if not (node.op.is_movement or node.op in _EXACT)}

    @functools.cached_property
    def resolution(self) -> float:
        """The relative spacing of the coarsest floats that take part in arithmetic."""
        own = np.dtype(np.float64 if self.x64 else np.float32)
        return max(float(np.finfo(dtype).eps) for dtype in (own, *self.rounding_types))

    @functools.cached_property
    def tolerance(self) -> float:
        """By how much rounding may change a float in one call."""
        if not self.x64:
            return _TOLERANCE_32
        return _TOLERANCE_64 if self.resolution < _TOLERANCE_64 else _TOLERANCE_MIXED


def _labels(names: Iterable[str]) -> list[str]:
    """Labels for the state variables, of which one attribute can have several."""
    labels, counts = [], collections.Counter()
    for name in names:
        counts[name] += 1
        part = f"part {counts[name]} of " if counts[name] > 1 else ""
        labels.append(f"{part}the attribute `{name}`")
    return labels
