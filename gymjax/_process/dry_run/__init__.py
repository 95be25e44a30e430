"""Running the user's code for a purpose of ours, such as a trial, with no effect on their files.

Worker processes use this too, so it needs no JAX.
"""

import contextlib
from collections.abc import Iterator

from gymjax._process.dry_run.handles import muting_open_files
from gymjax._process.dry_run.scratch import Scratch, current
from gymjax._process.dry_run.stand_ins import standing_in

__all__ = ["Scratch", "dry_run"]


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
    scratch = Scratch()
    with contextlib.closing(scratch), standing_in(), scratch.joined(), muting_open_files(scratch):
        yield scratch
