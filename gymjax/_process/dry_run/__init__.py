"""Running the user's code for a purpose of ours, such as a trial, with no effect on their files.

Worker processes use this too, so it needs no JAX.
"""

from gymjax._process.dry_run.run import dry_run
from gymjax._process.dry_run.scratch import Scratch

__all__ = ["Scratch", "dry_run"]
