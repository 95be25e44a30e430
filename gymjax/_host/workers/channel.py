"""Messages between a worker and its parent."""

import os
import select
import time
from multiprocessing.connection import Connection


class Channel(Connection):
    """A connection whose waits are cheap enough to pay for at every step."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor)
        self._poller = select.poll()
        self._poller.register(descriptor, select.POLLIN)

    def wait(self, seconds: float) -> bool:
        """Sleep for at most `seconds`, and say whether a message or the channel's end has come."""
        return bool(self._poller.poll(1000 * seconds))

    def linger(self, seconds: float) -> None:
        """Like `wait`, but awake, while giving way to any process that has work to do.

        A sleeper is slow to wake, and tends to wake on the core of the process that woke it.
        """
        deadline = time.perf_counter() + seconds
        while not self._poller.poll(0) and time.perf_counter() < deadline:
            os.sched_yield()
