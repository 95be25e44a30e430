"""A dry run, and the threads that take part in it."""

import contextlib
import threading
from collections.abc import Iterator

from gymjax._process.dry_run.handles import muting_open_files
from gymjax._process.dry_run.members import current, members
from gymjax._process.dry_run.scratch import Scratch
from gymjax._process.dry_run.stand_ins import standing_in


class DryRun:
    """What `dry_run` yields."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch

    @property
    def intervened(self) -> bool:
        """Whether the code has tried to write."""
        return self._scratch.intervened

    def may_have_caused(self, error: BaseException) -> bool:
        """Whether the code might not have raised `error` in a real run."""
        # A library in C does not find a file that the run has written.
        is_about_files = isinstance(error, OSError) or "file" in str(error).lower()
        return self._scratch.prevented or (self.intervened and is_about_files)

    @contextlib.contextmanager
    def joined(self) -> Iterator[None]:
        """Make this thread part of the run."""
        thread = threading.current_thread()
        outer, members[thread] = members.get(thread), self._scratch
        try:
            yield
        finally:
            members.pop(thread, None)
            if outer is not None:
                members[thread] = outer


@contextlib.contextmanager
def dry_run() -> Iterator[DryRun]:
    """This thread, and those that it starts, change no file. Other threads go on as ever.

    What it writes goes to a scratch folder, from which it reads it back. Files that were open
    already swallow its writes, and its subprocesses can only read. Not seen is a library that
    opens a file in C, as h5py does.
    """
    if (scratch := current()) is not None:
        yield DryRun(scratch)
        return
    with contextlib.closing(Scratch()) as scratch, standing_in():
        run = DryRun(scratch)
        try:
            with run.joined(), muting_open_files(scratch):
                yield run
        finally:
            for thread, joined in list(members.items()):
                if joined is scratch:
                    members.pop(thread, None)
