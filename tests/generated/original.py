"""Running a generated env in CPython."""

import contextlib
import importlib.util
import sys
import warnings
import zlib
from typing import NamedTuple

import numpy as np

from gymjax._check.differential.replay import Replay, WrongDraw
from gymjax._compiler.rules.random import draws
from gymjax._compiler.rules.random.generators import GENERATOR


@contextlib.contextmanager
def imported(source, directory):
    """`source` as a module, in a file for the compiler to read."""
    name = f"generated_{zlib.crc32(source.encode()):08x}"
    path = directory / f"{name}.py"
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        env_class(source, str(path), vars(module))
        yield module
    finally:
        del sys.modules[name]
        path.unlink()


def env_class(source, file, namespace):
    with warnings.catch_warnings(action="ignore"):
        exec(compile(source, file, "exec"), namespace)
    return namespace["Generated"]


class Step(NamedTuple):
    """The arrays, by name, of a step and of the reset that may follow it; or what either raised."""

    fields: dict
    error: BaseException | None = None


def fields_of(calls, shown):
    """`calls` are what `step` and `reset` have returned, and `shown` is that attribute by then."""
    fields = {"shown": shown}
    for obs, *middle, info in calls:
        prefix = "" if middle else "reset's "
        fields[f"{prefix}obs"] = obs
        fields |= zip(("reward", "terminated", "truncated"), middle, strict=False)
        fields |= {f"{prefix}info[{key!r}]": value for key, value in info.items()}
    return {name: np.array(value) for name, value in fields.items()}


def steps(make_env, actions, randomness):
    """The first reset and then each step, until one raises.

    `randomness` is a NumPy generator, or a function that gives the draws to replay for the number
    of a step and whether the call is a reset.
    """
    with warnings.catch_warnings(action="ignore"):
        env = make_env()
    env.np_random = GENERATOR if callable(randomness) else randomness

    def call(number, method, *arguments):
        replay = Replay(randomness(number, not arguments) if callable(randomness) else [], 0)
        token = draws.replay.set(replay)
        try:
            with warnings.catch_warnings(action="ignore"):
                results = method(*arguments)
        finally:
            draws.replay.reset(token)
        replay.finish()
        return results

    for number, action in enumerate([None, *actions]):
        try:
            calls = [call(number, env.step, np.int64(action))] if number else []
            if not number or calls[0][2]:
                calls.append(call(number, env.reset))
        except (Exception, WrongDraw) as error:
            yield Step({}, error)
            return
        yield Step(fields_of(calls, env.shown))
