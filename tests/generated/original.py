"""Running a generated env in CPython."""

import contextlib
import importlib.util
import sys
import warnings
import zlib
from typing import NamedTuple

import numpy as np

from gymjax._check.fields import output_fields
from tests.generated.writer import NUM_ACTIONS

# Multiples of 0.25 up to here, and sums of a few of them, are exact in float32.
EXACT = 2**18
_TRIAL_LANES, _TRIAL_STEPS = 3, 8


@contextlib.contextmanager
def imported(source, directory):
    """`source` as a module, in a file for the compiler to read."""
    name = f"generated_{zlib.crc32(source.encode()):08x}"
    path = directory / f"{name}.py"
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        _execute(source, str(path), vars(module))
        yield module
    finally:
        del sys.modules[name]
        path.unlink()


def _execute(source, file, namespace):
    with warnings.catch_warnings(action="ignore"):
        exec(compile(source, file, "exec"), namespace)


class Call(NamedTuple):
    """The outputs of a step or a reset, or else what it raised."""

    fields: dict
    error: Exception | None = None

    @property
    def done(self):
        return bool(self.fields.get("terminated") or self.fields.get("truncated"))

    @property
    def is_exact(self):
        return all(
            np.abs(field, dtype=float).max(initial=0) < EXACT for field in self.fields.values()
        )


def call(env, action):
    """A step, or without an action a reset."""
    try:
        with warnings.catch_warnings(action="ignore"):
            results = env.reset() if action is None else env.step(np.int64(action))
    except Exception as error:
        return Call({}, error)
    return Call(output_fields(env.observation_space, results))


def is_lively(source):
    """Whether, in a short trial, most steps complete and the state varies with the actions."""
    namespace, generator, observations = {}, np.random.default_rng(0), []
    _execute(source, "<trial>", namespace)
    for _ in range(_TRIAL_LANES):
        try:
            with warnings.catch_warnings(action="ignore"):
                env = namespace["Generated"]()
        except Exception:
            return False
        env.np_random = generator
        last = call(env, None)
        for action in generator.integers(NUM_ACTIONS, size=_TRIAL_STEPS):
            last = call(env, None) if last.done else last
            last = last if last.error else call(env, action)
            if last.error or not last.is_exact:
                break
            observations.append(tuple(last.fields["obs"][1:]))
    return len(observations) >= 0.7 * _TRIAL_LANES * _TRIAL_STEPS and len(set(observations)) >= 3
