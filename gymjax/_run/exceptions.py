"""An exception in a few lines, for someone who should not have to read a traceback."""

import re
import traceback

from gymjax._objects.origin import ENV_CODE, last_line

_JAX_TRACEBACK_NOTE = re.compile(r"-+\nFor simplicity, JAX has removed .*")


def describe(error: BaseException) -> str:
    """The message alone if it is gymjax's or Gymnasium's own, which say all that is needed."""
    if last_line(error, ENV_CODE) or isinstance(error, SyntaxError) or not str(error):
        return describe_with_type(error)
    return str(error)


def describe_with_type(error: BaseException) -> str:
    """The type, the message and any notes, and the line of the env that raised it."""
    summary = _JAX_TRACEBACK_NOTE.sub("", "".join(traceback.format_exception_only(error))).strip()
    return "\n".join(filter(None, [summary, last_line(error, ENV_CODE)]))
