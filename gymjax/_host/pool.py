"""Handles: which instance a state stands for, and whether the state is still the newest."""

import heapq
import os
import threading
import warnings
import weakref
from collections.abc import Sequence

import numpy as np

from gymjax._host.faults import FORGOTTEN, RECYCLED, STALE, Fault
from gymjax._host.instances import Blueprint, Instances, Operation, Request, Task
from gymjax._host.interrupts import raise_if_interrupted, start_watching
from gymjax._host.workers import Workers

_WORD = 0xFFFFFFFF
_LEAST_INSTANCES = 256
_BATCHES_KEPT = 4
_FAULTS_KEPT = 4096


class Pool:
    """A bounded set of instances, in this process or in workers.

    A handle is an instance's id and the number of the call that last changed it. That number makes
    older handles stale, and tells which instance has been idle longest.
    """

    def __init__(self, blueprint: Blueprint, workers: int, max_instances: int | None) -> None:
        self._runner = Workers(blueprint, workers) if workers else Instances(blueprint)
        self._max_instances = max_instances
        self._largest_batch = 0
        self._versions: dict[int, int] = {}
        # Starting anywhere keeps the handles of other pools and processes from being valid here.
        self._next_id, self._calls = (int.from_bytes(os.urandom(4)) for _ in range(2))
        self._faults: dict[int, Fault] = {}
        self._lock = threading.RLock()
        self.omitted: set[str] = set()
        self._finalizer = weakref.finalize(self, _close, self._runner, self._lock)
        start_watching()

    def call(
        self, request: Request, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]
    ) -> None:
        """Carry out `request` in a batch of lanes.

        The first input has rows of (id, version, failure, number), and the first output rows of
        (id, version, failure). The other inputs are actions, and the other outputs timesteps.
        """
        (control, *actions), (status, *columns) = inputs, outputs
        with self._lock:
            if not self._finalizer.alive:
                raise RuntimeError("Python is exiting, so this run of a host env is abandoned.")
            raise_if_interrupted()
            self._calls += 1
            status[...] = control[:, :3]
            if request.operation is Operation.CREATE:
                tasks, faults = self._create(control, status)
            else:
                tasks, faults = self._claim(request.operation, control, status)
            outcome = self._runner.run(request, tasks, actions, columns)
            for lane, fault in faults + outcome.faults:
                status[lane, 2] = self._remember(fault)
                for column in columns:
                    column[lane] = 0
            if not outcome.omitted <= self.omitted:
                self._warn_of(outcome.omitted - self.omitted)

    def render(self, id: int, version: int) -> np.ndarray | Fault:
        with self._lock:
            return self._fault_of(id, version) or self._runner.render(id)

    def fault(self, code: int) -> Fault:
        """What a failure code stands for."""
        return self._faults.get(code, FORGOTTEN)

    def close(self) -> None:
        """Drop every instance and stop the workers. A later reset starts afresh."""
        with self._lock:
            self._versions.clear()
            self._runner.close()

    def _create(self, control: np.ndarray, status: np.ndarray) -> tuple[list[Task], list]:
        count = len(control)
        self._largest_batch = max(self._largest_batch, count)
        limit = self._max_instances or max(_LEAST_INSTANCES, _BATCHES_KEPT * self._largest_batch)
        if count > limit:
            message = f"A batch of {count} envs needs max_instances of at least that, not {limit}."
            return [], [(lane, Fault(ValueError, message)) for lane in range(count)]
        excess = len(self._versions) + count - limit
        idle = heapq.nsmallest(excess, self._versions, key=self._versions.__getitem__)
        for id in idle:
            del self._versions[id]
        self._runner.discard(idle)
        ids = [(self._next_id + lane) & _WORD for lane in range(count)]
        self._next_id += count
        self._versions.update(dict.fromkeys(ids, self._calls))
        status[:, 0], status[:, 1] = ids, self._calls & _WORD
        return list(zip(range(count), ids, control[:, 3].tolist(), strict=True)), []

    def _claim(
        self, operation: Operation, control: np.ndarray, status: np.ndarray
    ) -> tuple[list[Task], list]:
        """The tasks of the lanes that hold the newest handle, which is then used up."""
        tasks, faults, masked = [], [], operation is Operation.RESET_WHERE
        versions, now = self._versions, self._calls
        for lane, (id, version, failure, number) in enumerate(control.tolist()):
            if failure or (masked and not number):
                continue
            if id in versions and versions[id] & _WORD == version:
                versions[id] = now
                tasks.append((lane, id, number))
            else:
                faults.append((lane, self._fault_of(id, version)))
        lanes = slice(None) if len(tasks) == len(control) else [task[0] for task in tasks]
        status[lanes, 1] = self._calls & _WORD
        return tasks, faults

    def _fault_of(self, id: int, version: int) -> Fault | None:
        if (newest := self._versions.get(id)) is None:
            return RECYCLED
        return None if newest & _WORD == version else STALE

    def _remember(self, fault: Fault) -> int:
        code = fault.code
        self._faults[code] = fault
        if len(self._faults) > _FAULTS_KEPT:
            # The earliest failures, which tend to be the cause of the rest, are kept.
            del self._faults[list(self._faults)[_FAULTS_KEPT // 2]]
        return code

    def _warn_of(self, names: set[str]) -> None:
        if len(self.omitted) > _FAULTS_KEPT:  # An env may make up a new key at every step.
            return
        self.omitted |= names
        warnings.warn(
            f"{', '.join(sorted(names))} is left out of a timestep: the trial episode that fixed "
            "the structure of info did not have it with this shape and type. To receive it, "
            "return an example of it from the env's reset too.",
            stacklevel=1,
        )


def _close(runner: Workers | Instances, lock: threading.RLock) -> None:
    # At exit a call may be under way in another thread. One that is stuck must not hold exit up.
    if lock.acquire(timeout=2):
        try:
            runner.close()
        finally:
            lock.release()
