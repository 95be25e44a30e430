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
from gymjax._objects.envs import layers_of
from gymjax._objects.origin import OPAQUE, Origin, origin_of
from gymjax._objects.variables import attributes_of, namespace_of
from gymjax._objects.walk import names_in, reachable, references

# With these, code reads attributes that it does not spell out.
_REFLECTION = frozenset({"getattr", "vars", "__dict__", "attrgetter", "asdict", "astuple"})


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


def _is_users(code: Any) -> bool:
    return origin_of(code) not in OPAQUE | Origin.GYMNASIUM | Origin.WRAPPER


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
    while True:
        found = reachable(layers, functools.partial(_parts, names))
        functions = (f for f in found if isinstance(f, types.FunctionType) and _is_users(f))
        if (more := names.union(*(names_in(f.__code__) for f in functions))) == names:
            return names
        names = more


def _parts(names: set[str], thing: Any) -> Iterator[Any]:
    """What code that spells out `names` can get from `thing`."""
    if isinstance(thing, type):
        for base in filter(_is_users, thing.__mro__):
            yield from _named(base, names)
            yield from (member for name, member in vars(base).items() if _is_implicit(name, thing))
    elif isinstance(thing, types.ModuleType):
        yield from _named(thing, names) if _is_users(thing) else ()
    else:
        is_function = isinstance(thing, types.FunctionType)
        if not is_function or _is_users(thing):
            yield from references(thing, with_attributes=False)
            yield from _named(thing.__globals__, names_in(thing.__code__)) if is_function else ()
        if _is_users(type(thing)) or isinstance(thing, gym.Env | types.SimpleNamespace):
            yield from (type(thing), *_named(thing, names))
        yield attributes_of(thing).get("__wrapped__")


def _named(holder: Any, names: set[str]) -> Iterator[Any]:
    own = namespace_of(holder)
    return (own[name] for name in names & own.keys())


def _is_implicit(name: str, cls: type) -> bool:
    """Whether Python may call a method without its name. An env is not constructed again."""
    return name.startswith("__") and not (name == "__init__" and issubclass(cls, gym.Env))
