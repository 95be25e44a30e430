"""An exception in a few lines, for someone who should not have to read a traceback."""

import linecache
import re
import sys
import traceback

_PLUMBING = ("gymjax.", "jax.", "numpy.", "gymnasium.envs.registration.")
_JAX_TRACEBACK_NOTE = re.compile(r"-+\nFor simplicity, JAX has removed .*")


def describe(error: BaseException) -> str:
    """The message alone if it is gymjax's or Gymnasium's own, which say all that is needed."""
    if _last_line_of_the_env(error) or isinstance(error, SyntaxError) or not str(error):
        return describe_with_type(error)
    return str(error)


def describe_with_type(error: BaseException) -> str:
    """The type, the message and any notes, and the line of the env that raised it."""
    summary = _JAX_TRACEBACK_NOTE.sub("", "".join(traceback.format_exception_only(error))).strip()
    return "\n".join([summary, *(_last_line_of_the_env(error) or ())])


def _last_line_of_the_env(error: BaseException) -> tuple[str, str] | None:
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        module, code = frame.f_globals.get("__name__", ""), frame.f_code
        is_standard = module.partition(".")[0] in sys.stdlib_module_names
        if not (is_standard or f"{module}.".startswith(_PLUMBING)):
            text = linecache.getline(code.co_filename, line).strip()
            return f"{code.co_filename}:{line}, in {code.co_name}", f"    {text}"
    return None
