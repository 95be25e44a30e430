"""`__str__`, `__repr__` and `__format__` methods that change something.

The text of an object is not compiled, so as a rule these methods do not run. Those that assign do.
"""

import dis
import types
from collections.abc import Iterable
from typing import Any

from gymjax._compiler.heap.values import Instance, Value, options_of
from gymjax._compiler.rules import attributes, native
from gymjax._compiler.rules.context import Context
from gymjax._core.clone import names_in

# In the order in which each falls back on the next.
_METHODS = ("__format__", "__str__", "__repr__")
_FIRST_TRIED = {format: 0, str: 1, repr: 2, ascii: 2}
_ASSIGNMENTS = frozenset({"STORE_ATTR", "DELETE_ATTR", "STORE_GLOBAL"})


def run_for_effect(ctx: Context, function: Any, args: Iterable[Value]) -> None:
    """Run the methods that assign, among those that `function(*args)` would call."""
    args = tuple(args)
    options = [option for arg in args for _, option in options_of(ctx.resolve(arg))]
    classes = {option.cls for option in options if isinstance(option, Instance)}
    if not any(_assigns(cls, _METHODS) for cls in classes):
        return
    if function not in _FIRST_TRIED:
        ctx.refuse(
            "Making this object into text assigns to an attribute or a global.",
            "Call `str` on it first, or use an f-string.",
        )

    def run(value: Value) -> None:
        own = (n for n in _METHODS[_FIRST_TRIED[function] :] if attributes.has_method(value, n))
        name = next(own, None) if isinstance(value, Instance) else None
        if name and _assigns(value.cls, [name]):
            spec = (args[1:] or ("",)) if name == "__format__" else ()
            attributes.call_method(ctx, value, name, *spec)

    ctx.each(args[0], run)


def _assigns(cls: type, names: Iterable[str]) -> bool:
    """Whether these methods assign, or the methods and properties of `cls` that they name do."""
    work, seen = list(names), set(names)
    while work:
        member = attributes.class_attribute(cls, work.pop())
        member = member.fget if isinstance(member, property) else member
        if not isinstance(member, types.FunctionType) or not _is_written_by_hand(member):
            continue
        if any(each.opname in _ASSIGNMENTS for each in dis.get_instructions(member)):
            return True
        work += names_in(member.__code__) - seen
        seen.update(work)
    return False


def _is_written_by_hand(function: types.FunctionType) -> bool:
    """attrs and Gymnasium keep private notes while they make text."""
    file, module = function.__code__.co_filename, function.__module__ or ""
    return not (
        file.startswith("<attrs") or module.startswith("gymnasium.") or native.is_library(function)
    )
