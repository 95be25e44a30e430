"""The live Python envs of one process, and the loop that steps a batch of them."""

import contextlib
import copy
import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gymjax._host.columns.schema import Sheet
from gymjax._host.faults import LOST, UNSEEDED, Fault
from gymjax._host.instance import Blueprint, Instance
from gymjax._host.interrupts import in_main_thread, interruptibly, raise_if_interrupted
from gymjax._host.randomness.generators import Generators
from gymjax._host.trial import reach_of_instances
from gymjax._objects.reach import Reach
from gymjax._objects.rgb_frame import frame_of


class Operation(enum.Enum):
    """What a call does in each lane, given that lane's one number."""

    CREATE = "reset a new instance, with the number as its seed"
    RESET = "reset, with the number as the seed unless it is -1"
    RESET_WHERE = "reset without a seed if the number is not 0"
    STEP = "step"
    STEP_OR_RESET = "reset without a seed if the number is not 0, and else step"
    STEP_THEN_RESET = "step, then reset without a seed if it is done or the number is not 0"

    @property
    def timesteps(self) -> int:
        return 2 if self is Operation.STEP_THEN_RESET else 1


class Request(NamedTuple):
    """What the lanes of one call have in common."""

    operation: Operation
    x64: bool
    options: Any = None


# A lane's row, the id of its instance, and the number that the operation takes.
Task = tuple[int, int, int]
# The lanes that failed.
Faults = list[tuple[int, Fault]]


class Instances:
    """Python envs by id. Their code runs within `context()`, in whichever thread."""

    processes = 1

    def __init__(
        self,
        blueprint: Blueprint,
        reach: Reach | None = None,
        context: Callable[[], Any] = contextlib.nullcontext,
    ) -> None:
        self.blueprint, self._context = blueprint, context
        self._instances: dict[int, Instance] = {}
        self._errors: Any = blueprint.errors or {}
        if reach is not None:
            self._generators = Generators(reach, blueprint.recipe.shared)

    @functools.cached_property
    def _generators(self) -> Generators:
        recipe = self.blueprint.recipe
        return Generators(reach_of_instances(recipe), recipe.shared)

    def run(
        self,
        request: Request,
        tasks: list[Task],
        actions: Sequence[np.ndarray],
        columns: Sequence[np.ndarray],
    ) -> Faults:
        """Carry out `tasks`. The rows of `columns` get their timesteps, or else zeros."""
        if in_main_thread():
            for column in columns:
                column.fill(0)
            return self.run_into(request, tasks, actions, columns)
        # After Ctrl-C a blocked env is left behind, and must then have no hold on XLA's memory.
        own = [np.zeros(column.shape, column.dtype) for column in columns]
        faults = self.run_into(request, tasks, actions, own)
        for column, filled in zip(columns, own, strict=True):
            column[...] = filled
        return faults

    def run_into(
        self,
        request: Request,
        tasks: list[Task],
        actions: Sequence[np.ndarray],
        columns: Sequence[np.ndarray],
    ) -> Faults:
        """`run`, for zeroed columns whose other rows are not ours to touch."""
        action_of = self.blueprint.layouts[request.x64].actions_by_lane(actions) if actions else ()
        generators, pending = self._generators, list(tasks)

        def run_lanes() -> Faults:
            generators.draw_in_this_thread()
            # What `np.seterr` has set holds in one thread only, so we take it along.
            errors = contextlib.nullcontext() if in_main_thread() else np.errstate(**self._errors)
            with self._context(), errors:
                faults = self._run_lanes(request, pending, action_of, columns)
                self._errors = np.geterr()
            return faults

        with generators:
            try:
                return interruptibly(run_lanes)
            finally:
                pending.clear()  # A thread that was left behind goes on to no other lane.

    def _run_lanes(
        self, request: Request, tasks: list[Task], action_of: Any, columns: Sequence[np.ndarray]
    ) -> Faults:
        blueprint, generators, operation = self.blueprint, self._generators, request.operation
        layout, width = blueprint.layouts[request.x64], len(columns) // operation.timesteps
        sheet, restarts, faults = Sheet(layout, columns[:width]), None, []
        then_reset = operation is Operation.STEP_THEN_RESET
        always_step = then_reset or operation is Operation.STEP
        create = operation is Operation.CREATE
        may_step = always_step or operation is Operation.STEP_OR_RESET
        find, write_step = self._instances.get, sheet.write_step
        load, save = generators.load, generators.save
        for lane, id, number in tasks:
            try:
                if create:
                    raise_if_interrupted()  # Building a large batch can take a minute.
                    self._instances[id] = Instance.build(blueprint.recipe, generators, number)
                if (instance := find(id)) is None:
                    faults.append((lane, LOST))
                    continue
                if always_step or (may_step and not number):
                    generators.draws = draws = instance.draws
                    if generators.swaps:
                        load(draws)
                    result = instance.step(action_of[lane])
                    if instance.space_owner.action_space is not instance.action_space:
                        instance.require_spaces(blueprint)
                    if (write_step(lane, result) or number) and then_reset:
                        restarts = restarts or Sheet(layout, columns[width:])
                        self._reset(instance, restarts, lane)
                elif create or (operation is Operation.RESET and number >= 0):
                    if not create:
                        instance.reseed(generators, number)
                    self._reset(instance, sheet, lane, number, request.options)
                else:
                    load(instance.draws)
                    self._reset(instance, sheet, lane, None, request.options)
                if generators.swaps:
                    save(instance.draws)
            except (Exception, SystemExit) as error:  # Whatever it is, the other lanes go on.
                faults.append((lane, Fault.of(error)))
        return [(task[0], UNSEEDED) for task in tasks] if generators.drew_unnoticed() else faults

    def _reset(self, instance: Instance, sheet: Sheet, lane: int, *arguments: Any) -> None:
        result = instance.reset(*arguments)
        instance.require_spaces(self.blueprint)
        sheet.write_reset(lane, result)

    def ask(self, method: str, id: int, *arguments: Any) -> Any:
        """The result of one of the next three methods for the instance `id`, or a fault."""
        if (instance := self._instances.get(id)) is None:
            return LOST
        return getattr(self, method)(instance, *arguments)

    def fork(self, instance: Instance, new_id: int) -> Fault | None:
        """Make `new_id`, which belongs to this process, an independent copy of `instance`."""
        try:
            self._instances[new_id] = instance.fork(self._generators)
        except Exception as error:  # The objects of an env can raise anything when copied.
            return Fault.of(error)
        return None

    def render(self, instance: Instance) -> np.ndarray:
        """An RGB frame, whichever render mode the env was made with."""
        with self._generators:
            self._generators.load(instance.draws)
            return frame_of(instance.env)

    def exchange_generator(self, instance: Instance, generator: Any = None) -> Any:
        """A copy of the env's `np_random`, after a copy of `generator` has replaced it."""
        core: Any = instance.env.unwrapped
        with self._generators:
            self._generators.load(instance.draws)
            live = getattr(getattr(core, "np_random", None), "bit_generator", None)
            if live is not None and type(live) is type(getattr(generator, "bit_generator", None)):
                live.state = generator.bit_generator.state  # The env may hold it elsewhere too.
            elif generator is not None:
                core.np_random = copy.deepcopy(generator)
            return copy.deepcopy(getattr(core, "np_random", None))

    def discard(self, ids: Sequence[int]) -> None:
        """Close and forget these instances."""
        with self._context():
            for id in ids:
                if (instance := self._instances.pop(id, None)) is not None:
                    instance.dispose()

    def close(self) -> None:
        self.discard(list(self._instances))
