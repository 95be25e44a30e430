"""Which attributes an env may read under reset options, as far as its source shows.

Options are not known until they are passed, so the compiler cannot be asked.
"""

import ast
import functools
import inspect
import types
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from gymjax._compiler.interpreter import source
from gymjax._compiler.rules import const_eval
from gymjax._objects.clone import names_in
from gymjax._objects.layers import layers_of

_PLUMBING = ("gymnasium.core", "gymnasium.wrappers", "gymnasium.spaces", "gymnasium.utils")
# With these, code reads attributes that it does not spell out.
_REFLECTION = frozenset({"getattr", "vars", "__dict__", "attrgetter", "asdict", "astuple"})
# What holds a function, and the attributes in which it does.
_HOLDERS = (
    types.MethodType,
    staticmethod,
    classmethod,
    property,
    functools.partial,
    functools.cached_property,
)
_HELD = ("__func__", "__self__", "fget", "fset", "func", "args", "keywords")


def may_read_under_options(env: gym.Env, names: set[str]) -> set[str]:
    """Those of `names` that `reset` or `step` mention, if any `reset` looks at its options."""
    layers = layers_of(env)
    classes = [cls for layer in layers for cls in type(layer).__mro__ if _is_users(cls)]
    if not any(_uses_options(vars(cls)["reset"]) for cls in classes if "reset" in vars(cls)):
        return set()
    mentioned = _mentioned(layers, {"reset", "step"})
    return names if mentioned & _REFLECTION else names & mentioned


def methods_for_drawing(env: Any) -> set[str]:
    """`render`, and the methods of `env` that it can call."""
    names = _mentioned([env], {"render"}) - {"reset", "step"}
    return {name for name in names if inspect.isfunction(inspect.getattr_static(env, name, None))}


def _is_users(thing: Any) -> bool:
    return not const_eval.is_library(thing) and not (thing.__module__ or "").startswith(_PLUMBING)


def _uses_options(reset: Any) -> bool:
    """Whether `reset` does more with its options than hand them on to a base or an inner env."""
    try:
        node = source.definition(reset.__code__)
    except (AttributeError, source.NoSource):
        return True
    names = {"options", *(arg.arg for arg in (node.args.vararg, node.args.kwarg) if arg)}
    handed_on = {
        getattr(arg, "value", arg) if isinstance(arg, ast.keyword | ast.Starred) else arg
        for call in ast.walk(node)
        if isinstance(call, ast.Call)
        and ast.unparse(call.func) in ("super().reset", "self.env.reset")
        for arg in (*call.args, *call.keywords)
    }
    uses = (n for n in ast.walk(node) if isinstance(n, ast.Name) and n.id in names)
    return hasattr(reset, "__wrapped__") or not handed_on.issuperset(uses)


def _mentioned(layers: list[gym.Env], names: set[str]) -> set[str]:
    """The names in all code that the methods with these `names` can reach by way of names."""
    found: dict[int, Any] = {id(layer): layer for layer in layers}
    while True:
        size = len(names) + len(found)
        for thing in list(found.values()):
            if isinstance(thing, types.FunctionType) and _is_users(thing):
                names |= names_in(thing.__code__)
            found.update((id(part), part) for part in _parts(thing, names))
        if len(names) + len(found) == size:
            return names


def _parts(thing: Any, names: set[str]) -> Iterator[Any]:
    """What code that spells out `names` can get from `thing`."""
    if isinstance(thing, dict | list | tuple | set | frozenset):
        items = thing.values() if isinstance(thing, dict) else thing
        yield from (item for item in items if not isinstance(item, int | float | str))
    if isinstance(thing, types.FunctionType):
        if _is_users(thing):
            own = names_in(thing.__code__) & thing.__globals__.keys()
            yield from (thing.__globals__[name] for name in own)
            yield from inspect.getclosurevars(thing).nonlocals.values()
            yield from (thing.__defaults__, thing.__kwdefaults__)
    elif isinstance(thing, types.ModuleType):
        if _is_users(types.SimpleNamespace(__module__=thing.__name__)):
            yield from _named(thing, names)
    elif isinstance(thing, type):
        for base in filter(_is_users, thing.__mro__):
            yield from _named(base, names)
            yield from (member for name, member in vars(base).items() if _is_implicit(name, thing))
    elif _is_users(type(thing)) or isinstance(thing, gym.Env | types.SimpleNamespace):
        yield type(thing)
        yield from _named(thing, names)
    if isinstance(thing, _HOLDERS):
        yield from (getattr(thing, name, None) for name in _HELD)
    if not isinstance(thing, type | types.ModuleType):
        yield inspect.getattr_static(thing, "__wrapped__", None)


def _named(holder: Any, names: set[str]) -> Iterator[Any]:
    own = getattr(holder, "__dict__", {})
    return (own[name] for name in names & own.keys())


def _is_implicit(name: str, cls: type) -> bool:
    """Whether Python may call a method without its name. An env is not constructed again."""
    return name.startswith("__") and not (name == "__init__" and issubclass(cls, gym.Env))
