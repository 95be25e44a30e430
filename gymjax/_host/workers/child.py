"""What runs in a worker process."""

import contextlib
import functools
import os
import threading
from typing import Any

import cloudpickle
import numpy as np

from gymjax._host.columns.tables import Tables
from gymjax._host.faults import Fault
from gymjax._host.instances import Faults, Instances, Operation, Request
from gymjax._host.workers.channel import Channel
from gymjax._objects.pickling import loads

# Long enough for the slowest worker to finish and for a small policy to run.
_LINGER_SECONDS = 0.002


def main(channel: int, memory: int, lifeline: int) -> None:
    """Answer each message with a result or a `Fault`, until the parent closes `channel`."""
    threading.Thread(target=_exit_with_parent, args=(lifeline,), daemon=True).start()
    connection = Channel(channel)
    with contextlib.suppress(EOFError, ConnectionError):
        server = _Server(connection.recv_bytes(), memory)
        try:
            while True:
                message = connection.recv_bytes()
                connection.send_bytes(server.answer(message))
                connection.linger(_LINGER_SECONDS)
        finally:
            server.close()


class _Server:
    def __init__(self, blueprint: bytes, memory: int) -> None:
        self._pickled, self._memory = blueprint, memory

    @functools.cached_property
    def _parts(self) -> tuple[Instances, Tables]:
        # Loaded on demand, so that a failure to load is the answer to a message.
        blueprint = loads(self._pickled)
        np.seterr(**blueprint.errors or {})
        return Instances(blueprint), Tables(blueprint.layouts, self._memory)

    def answer(self, message: bytes) -> bytes:
        try:
            discarded, method, arguments = loads(message)
            self._parts[0].discard(discarded)
            result = getattr(self, method)(*arguments)
        except Exception as error:  # The parent raises it, or records it.
            result = _sendable(Fault.of(error))
        return cloudpickle.dumps(result) if result is not None else b""

    def run(self, name: str, x64: bool, options: Any, lanes: int, tasks: list) -> Faults | None:
        request = Request(Operation[name], x64, options)
        instances, tables = self._parts
        faults = instances.run(request, tasks, tables.get(x64, request.operation.timesteps, lanes))
        return [(lane, _sendable(fault)) for lane, fault in faults] or None

    def ask(self, *arguments: Any) -> Any:
        answer = self._parts[0].ask(*arguments)
        return _sendable(answer) if isinstance(answer, Fault) else answer

    def close(self) -> None:
        if "_parts" in vars(self):
            self._parts[0].close()


def _sendable(fault: Fault) -> Fault:
    """`fault`, with the nearest base class that pickles if its own does not."""
    kind: Any
    for kind in fault.kind.__mro__:
        with contextlib.suppress(Exception):
            cloudpickle.dumps(kind)
            if issubclass(kind, BaseException):
                return fault._replace(kind=kind)
    return fault


def _exit_with_parent(lifeline: int) -> None:
    # Nothing is ever written, so this returns when the parent dies, even if an env is stuck.
    os.read(lifeline, 1)
    os._exit(1)
