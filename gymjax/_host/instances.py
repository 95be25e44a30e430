"""The live Python envs of one process, and the loop that steps a batch of them."""

import contextlib
import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from gymjax._core.clone import clone
from gymjax._core.frames import frame_of
from gymjax._host.faults import LOST, Fault
from gymjax._host.generators import GlobalGenerators
from gymjax._host.interrupts import raise_if_interrupted
from gymjax._host.layout import Layout, Sheet
from gymjax._host.recipe import Recipe


class Operation(enum.Enum):
    """What a call does in each lane, given that lane's one number."""

    CREATE = "reset a new instance, with the number as its seed"
    RESET = "reset, with the number as the seed"
    RESET_WHERE = "reset without a seed if the number is not 0"
    STEP = "step"
    STEP_OR_RESET = "reset without a seed if the number is not 0, and else step"
    STEP_THEN_RESET = "step, then reset without a seed if it is done or the number is not 0"

    @property
    def timesteps(self) -> int:
        return 2 if self is Operation.STEP_THEN_RESET else 1


@attrs.frozen(eq=False)
class Blueprint:
    """All that a process needs to run an env. `layouts` is indexed by JAX's x64 mode."""

    recipe: Recipe
    layouts: tuple[Layout, Layout]
    uses_global_generators: bool


class Request(NamedTuple):
    """What the lanes of one call have in common."""

    operation: Operation
    x64: bool
    options: Any = None


# A lane's row, the id of its instance, and the number that the operation takes.
Task = tuple[int, int, int]


class Outcome(NamedTuple):
    """The lanes that failed, and the names of the info that had no room."""

    faults: list[tuple[int, Fault]]
    omitted: set[str]


class Instances:
    """Python envs by id."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self._envs: dict[int, Any] = {}

    def run(
        self,
        request: Request,
        tasks: Sequence[Task],
        actions: Sequence[np.ndarray],
        columns: Sequence[np.ndarray],
    ) -> Outcome:
        """Carry out `tasks`. The rows of `columns` get their timesteps, or else zeros."""
        for column in columns:
            column.fill(0)
        return self.run_into(request, tasks, actions, columns)

    def run_into(
        self,
        request: Request,
        tasks: Sequence[Task],
        actions: Sequence[np.ndarray],
        columns: Sequence[np.ndarray],
    ) -> Outcome:
        """`run`, for zeroed columns whose other rows are not ours to touch."""
        operation, outcome = request.operation, Outcome([], set())
        layout = self._blueprint.layouts[request.x64]
        width = len(columns) // operation.timesteps
        sheet = Sheet(layout, columns[:width], outcome.omitted)
        action_of = layout.actions_by_lane(actions) if actions else ()
        then_reset = operation is Operation.STEP_THEN_RESET
        always_step = then_reset or operation is Operation.STEP
        create = operation is Operation.CREATE
        seeded = create or operation is Operation.RESET
        restarts, find, write_step = None, self._envs.get, sheet.write_step
        for lane, id, number in tasks:
            try:
                if create:
                    raise_if_interrupted()  # Building a large batch can take a minute.
                    self._envs[id] = build_instance(self._blueprint, number)
                if (env := find(id)) is None:
                    outcome.faults.append((lane, LOST))
                elif seeded:
                    sheet.write_reset(lane, env.reset(seed=number, options=clone(request.options)))
                elif always_step or not number:
                    done = write_step(lane, env.step(action_of[lane]))
                    if then_reset and (done or number):
                        restarts = restarts or Sheet(layout, columns[width:], outcome.omitted)
                        restarts.write_reset(lane, env.reset())
                else:
                    sheet.write_reset(lane, env.reset())
            except (Exception, SystemExit) as error:  # Whatever it is, the other lanes go on.
                outcome.faults.append((lane, Fault.of(error)))
        return outcome

    def render(self, id: int) -> np.ndarray:
        """An RGB frame, whichever render mode the env was made with."""
        if (env := self._envs.get(id)) is None:
            raise LOST.kind(LOST.message)
        return frame_of(env)

    def discard(self, ids: Sequence[int]) -> None:
        """Close and forget these instances."""
        for id in ids:
            if (env := self._envs.pop(id, None)) is not None:
                dispose_of(env, self._blueprint.recipe)

    def close(self) -> None:
        self.discard(list(self._envs))


def build_instance(blueprint: Blueprint, seed: int) -> gym.Env:
    """A new instance, about to be reset with `seed`."""
    if not blueprint.uses_global_generators:
        return _without_checkers(blueprint.recipe.build(seed))
    generators = GlobalGenerators(seed)
    with generators:
        return _WithOwnGlobals(_without_checkers(blueprint.recipe.build(seed)), generators)


def dispose_of(env: gym.Env, recipe: Recipe) -> None:
    """Close an instance, and free its memory now."""
    if recipe.owns_everything:
        with contextlib.suppress(Exception):  # No lane is left to take the failure.
            env.close()
    # An engine that points back at its env would wait for a full collection, and these are rare.
    if not hasattr(env.unwrapped, "__del__"):
        vars(env.unwrapped).clear()


def _without_checkers(env: gym.Env) -> gym.Env:
    """`env` without the checkers of `gym.make`, which cost time and change no result.

    Those inside any other wrapper stay, since it may reach through them.
    """
    if type(env) is TimeLimit:
        env.env = _without_checkers(env.env)
    elif type(env) is OrderEnforcing or type(env) is PassiveEnvChecker:
        return _without_checkers(env.env)
    return env


class _WithOwnGlobals(gym.Wrapper):
    """Keeps an env's draws from `np.random` and `random` apart from those of other lanes."""

    def __init__(self, env: gym.Env, generators: GlobalGenerators) -> None:
        super().__init__(env)
        self._generators = generators

    def reset(self, **arguments: Any) -> Any:
        if (seed := arguments.get("seed")) is not None:
            self._generators = GlobalGenerators(seed)
        with self._generators:
            return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        with self._generators:
            return self.env.step(action)
