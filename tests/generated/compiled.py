"""Running a compiled env as users do: a scan of `vmap(AutoReset(env).step)`, under jit."""

import contextlib
import functools
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np

from gymjax._compiler.codegen import draw_log
from gymjax._core.stream import Stream
from gymjax.wrappers import AutoReset

# Enough lanes for a costly reset to run in only some of them.
LANES, STEPS = 18, 10
_QUICK_COMPILE = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
}
_LOG_WORDS = 2**11


class Rollout(NamedTuple):
    """NumPy values. `first` has the axes (lane,), and `steps` has (step, lane).

    Each is a failure code and a timestep. `draws(step, lane, is_reset)` is what that call drew,
    where step -1 is the start.
    """

    first: tuple
    steps: tuple
    draws: Any


@functools.cache
def _quick_options():
    """Those of the options that this release of XLA has."""
    trivial, known = jax.jit(lambda x: x).lower(0), {}
    for name, value in _QUICK_COMPILE.items():
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            trivial.compile({name: value})
            known[name] = value
    return known


def roll_out(env, seeds, actions, x64, record):
    """One XLA program. With `record`, it also repeats each call by itself, to log its draws."""
    cycling, recorders = AutoReset(env), {}

    def log_of(kind, state, stream, action):
        state, result, entry = env._run(state, stream, action, None, record=True)
        recorders[kind] = entry.routine.recorder
        return state, result.log

    def logs_of_step(pair):
        state, action = pair
        state, of_step = log_of("step", state, state.stream, action)
        return of_step, log_of("reset", state, state.stream, None)[1]

    def advance(states, actions):
        after, timesteps = jax.vmap(cycling.step)(states, actions)
        logs = jax.lax.map(logs_of_step, (states, actions)) if record else None
        return after, ((after.failure, timesteps), logs)

    def run(streams, actions):
        states, first = jax.vmap(lambda stream: cycling._reset(stream, None, None, None))(streams)
        start = (
            jax.lax.map(lambda s: log_of("start", None, s, None)[1], streams) if record else None
        )
        return (states.failure, first), start, jax.lax.scan(advance, states, actions)[1]

    with jax.enable_x64(x64), mock.patch.object(draw_log, "_SPARE_WORDS", _LOG_WORDS):
        # The default precision is optimised, as it is for users.
        results = jax.jit(run, compiler_options=_quick_options() if x64 else None)(
            Stream(*seeds), actions
        )
        first, start, (steps, logs) = jax.tree.map(np.asarray, results)

    @functools.cache
    def draws(step, lane, is_reset):
        if not record:
            return []
        kind = "start" if step < 0 else "reset" if is_reset else "step"
        log, index = (start, lane) if step < 0 else (logs[is_reset], (step, lane))
        with jax.enable_x64(x64):
            return recorders[kind].read(log._make(part[index] for part in log))

    return Rollout(first, steps, draws)
