"""Refusing an env that outgrows a capacity before its first step, and so would never run."""

import jax
import numpy as np

from gymjax._compiler.driver.state_inference import START
from gymjax._compiler.errors import CompileError
from gymjax._compiler.program.env import CompiledEnv
from gymjax._pytree.leaves import is_traced


def require_room_for_reset(env: CompiledEnv) -> None:
    """This runs one reset, but only of an env whose reset checks a capacity."""
    program = env._program
    failures = program.entry(START, frozenset()).lowered.failures
    limits = {each.code: each for each in failures if "capacities=" in each.message}
    if not limits:
        return
    options = {"xla_backend_optimization_level": 0}
    key = jax.random.key(0)
    if is_traced(key):  # `wrap` was called under jit, where nothing can be run.
        return
    code = jax.jit(lambda key: env.reset(key)[0].failure, compiler_options=options)(key)
    if failure := limits.get(int(np.asarray(code))):
        raise CompileError(f"The first reset outgrows a capacity.\n{failure.exception()}", "")
