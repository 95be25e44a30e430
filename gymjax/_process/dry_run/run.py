"""Starting and ending a dry run."""

import contextlib
from collections.abc import Iterator

from gymjax._process.dry_run.handles import muting_open_files
from gymjax._process.dry_run.members import current, members
from gymjax._process.dry_run.scratch import Scratch
from gymjax._process.dry_run.stand_ins import standing_in


@contextlib.contextmanager
def dry_run() -> Iterator[Scratch]:
    """This thread, and those that it starts, change no file. Other threads go on as ever.

    What it writes goes to a scratch folder, from which it reads it back. Files that were open
    already swallow its writes, and its subprocesses can only read. Not seen is a library that
    opens a file in C, as h5py does.
    """
    if (scratch := current()) is not None:
        yield scratch
        return
    with contextlib.closing(Scratch()) as scratch, standing_in():
        try:
            with scratch.joined(), muting_open_files(scratch):
                yield scratch
        finally:
            for thread, joined in list(members.items()):
                if joined is scratch:
                    members.pop(thread, None)
