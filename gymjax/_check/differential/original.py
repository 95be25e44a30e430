"""The original env, run in plain Python on recorded draws."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from gymjax._check.differential.recorded import Call, Recorded
from gymjax._check.differential.replay import Replay
from gymjax._check.differential.swap_generators import standing_in
from gymjax._check.fields import Fields, output_fields
from gymjax._check.muting import muted
from gymjax._compiler.driver.retry import exclusively
from gymjax._compiler.driver.wrapper_stack import Layer, reset_arguments
from gymjax._compiler.program.live.read_state import StateReader
from gymjax._compiler.program.live.undo_writes import give_params, restoring_shared
from gymjax._compiler.rules.random import arguments, draws
from gymjax._compiler.rules.random.generators import stand_in
from gymjax._objects.clone import clone
from gymjax._objects.envs import layers_of
from gymjax._pytree.leaves import jax_dtype


def copy_of(recorded: Recorded, replace: Callable[[Any], Any]) -> gym.Env:
    """A copy of the env as it was wrapped, with the params of the check as its attributes."""
    env = clone(recorded.env._original, replace)
    if recorded.params is not None:
        given = {path: getattr(recorded.params, n) for n, path in recorded.env._paths.items()}
        give_params(recorded.env._program, layers_of(env), given)
    return env


class Original:
    """A copy of the env whose generators give out recorded draws."""

    def __init__(self, recorded: Recorded) -> None:
        self._recorded = recorded
        self.env = copy_of(recorded, stand_in)
        self.reader = StateReader(recorded.program, self.env)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Call the env within this. Afterwards, whatever it shares with others is as it was."""
        # A thread that compiled meanwhile would take the stand-ins for the env's own code.
        with exclusively(), restoring_shared(self._recorded.program), standing_in(self.env):
            yield

    def __call__(self, call: Call, replay: Replay) -> Fields | Exception:
        """The outputs of `call`, or what it raised. Raises `WrongDraw` if it draws otherwise."""
        token, other = draws.replay.set(replay), arguments.narrowed.set(jax_dtype)
        try:
            with muted():
                results = self._results(call)
            dropped = self._recorded.program.dropped_info
            outputs = output_fields(self._recorded.env.observation_space, results, dropped)
        except Exception as error:  # The compiled env must have failed in the same way.
            return error
        finally:
            draws.replay.reset(token)
            arguments.narrowed.reset(other)
        replay.finish()
        return outputs

    def changed_constants(self) -> list[str]:
        """The attributes that have changed, though the compiled env reads them as constants."""
        program, start = self._recorded.program, Original(self._recorded)
        constants = program.heap.read.difference(program.layout.cells)
        places = [c.place for c in constants if c.place and isinstance(c.place.root, Layer)]
        return sorted(
            str(place)
            for place in places
            if _are_unlike(self.reader.trail(place)[-1], start.reader.trail(place)[-1])
        )

    def _results(self, call: Call) -> tuple:
        # The env may write to what it is given.
        if call.action is not None:
            return self.env.step(copy.deepcopy(call.action))
        options = copy.deepcopy(self._recorded.options) if call.with_options else None
        return self.env.reset(**reset_arguments(self.env, options))


def _are_unlike(first: Any, second: Any) -> bool:
    """Whether two values are plain data, and differ."""
    plain = (int, float, str, type(None), np.generic, np.ndarray)
    both_plain = isinstance(first, plain) and isinstance(second, plain)
    return both_plain and np.asarray(first).tobytes() != np.asarray(second).tobytes()
