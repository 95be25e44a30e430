"""What an env's code can get at: the objects that it holds, and those that all instances share."""

import collections
import contextlib
import dis
import functools
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from gymjax._objects.clone import ATOMS, names_in
from gymjax._objects.layers import layers_of

# These draw only from the global generators and from those that they are given.
_LIBRARIES = sys.stdlib_module_names | {
    *("numpy", "scipy", "pandas", "networkx", "sklearn", "sympy", "numba", "matplotlib", "PIL"),
    *("jax", "jaxlib", "torch", "tensorflow", "cv2", "pygame", "Box2D", "mujoco", "glfw"),
    *("gymnasium", "gym", "gymjax", "attr", "attrs", "pydantic", "pytest", "_pytest"),
}
# Objects of libraries are looked into only if they may hold the user's things or a generator.
_HOLDERS = frozenset({"types", "argparse", "collections", "scipy", "gymnasium", "gym", "gymjax"})
_PLAIN = ATOMS - {type}
_COLLECTIONS = (list, tuple, set, frozenset, collections.deque)


class Reach:
    """The surroundings of `env`, which `factory` may have made.

    `held` are the objects behind its attributes. `shared` are those behind the globals and class
    attributes that its code names, and behind `factory`. `bindings` are the (module or class, name)
    that the code may assign to. Everything is in the same order in every process.
    """

    def __init__(self, env: Any, factory: Any = None) -> None:
        self.functions: list[types.FunctionType] = []
        self.names: set[str] = set()
        self.bindings: list[tuple[Any, str]] = []
        self.namespaces: list[Any] = []
        self.held = held_by(env)
        layers = {id(value) for value in self.held if isinstance(value, gym.Env)}
        layers.update(map(id, layers_of(env)))
        seen, pending = set(layers), [factory]
        for value in self.held:
            if isinstance(value, types.FunctionType):
                seen.add(id(value))
                pending += self._globals_of(value)
            else:
                pending.append(value if isinstance(value, type | types.ModuleType) else type(value))
        self.shared: list[Any] = []
        while found := list(_walk(pending, self._shared_parts, seen)):
            self.shared += found
            # More names may be known by now.
            pending = [part for space in self.namespaces for part in self._named_in(space)]
        assigned = {name for f in self.functions for name in _stored(f.__code__, "STORE_ATTR")}
        self.bindings += [
            (space, name)
            for space in self.namespaces
            for name in sorted(assigned & vars(space).keys())
        ]

    def _shared_parts(self, value: Any) -> Iterable[Any]:
        if isinstance(value, types.FunctionType):
            return [*self._globals_of(value), *_parts(value)] if is_users(value) else ()
        if isinstance(value, types.ModuleType):
            if not is_library(value.__name__):
                self.namespaces.append(value)
            return ()
        if not isinstance(value, type):
            return [type(value), *_parts(value)]
        if not is_users(value):
            return ()
        self.namespaces.append(value)
        own = (item for name, item in vars(value).items() if _is_code(item) or name[:2] != "__")
        return [*value.__bases__, *own]

    def _globals_of(self, function: types.FunctionType) -> list[Any]:
        if not is_users(function):
            return []
        code, scope = function.__code__, function.__globals__
        self.functions.append(function)
        self.names |= (names := names_in(code))
        self.bindings += [(scope, name) for name in sorted(_stored(code, "STORE_GLOBAL"))]
        # A module may be imported inside the function.
        imported = [sys.modules.get(name) for name in sorted(_stored(code, "IMPORT_NAME"))]
        return [scope[name] for name in sorted(names & scope.keys())] + imported

    def _named_in(self, space: Any) -> list[Any]:
        entries = vars(space)
        return [entries[name] for name in sorted(self.names & entries.keys()) if name[:2] != "__"]


UNSET: Any = object()


def held_by(env: Any) -> list[Any]:
    """`env`, and the objects behind its attributes and closures."""
    return list(_walk([env], _parts, set()))


def namespace_of(owner: Any) -> Any:
    if isinstance(owner, types.CellType):
        return {} if owner == types.CellType() else {"cell_contents": owner.cell_contents}
    return owner if isinstance(owner, dict) else vars(owner)


def bind(owner: Any, name: str, value: Any) -> None:
    """Set a name among a function's globals, or in a module, a class or a closure's cell."""
    if namespace_of(owner).get(name, UNSET) is value:
        return
    if isinstance(owner, dict):
        owner.pop(name) if value is UNSET else owner.update({name: value})
    else:
        delattr(owner, name) if value is UNSET else setattr(owner, name, value)


def _walk(roots: list[Any], parts: Any, seen: set[int]) -> Iterator[Any]:
    pending = collections.deque(roots)
    while pending:
        value = pending.popleft()
        if type(value) not in _PLAIN and id(value) not in seen:
            seen.add(id(value))
            yield value
            pending.extend(part for part in parts(value) if type(part) not in _PLAIN)


def _parts(value: Any) -> Iterator[Any]:
    kind = type(value)
    if issubclass(kind, type | types.ModuleType):
        return
    if issubclass(kind, dict):
        yield from list(dict.values(value))
    elif issubclass(kind, _COLLECTIONS):
        yield from list(value)
    elif kind is np.ndarray and value.dtype == object:
        yield from value.flat
    elif kind in (types.MethodType, types.BuiltinMethodType):
        yield from (value.__self__, getattr(value, "__func__", None))
    elif kind is types.FunctionType:
        yield from (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values())
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # It is empty.
                yield cell.cell_contents
    elif kind is functools.partial:
        yield from (value.func, *value.args, *value.keywords.values())
    elif issubclass(kind, property):
        yield from (value.fget, value.fset)
    elif issubclass(kind, functools.cached_property):
        yield value.func
    elif _is_code(value):
        yield value.__wrapped__
    elif issubclass(kind, np.random.Generator | np.random.RandomState):
        yield value._bit_generator
    if is_users(kind) or package_of(kind) in _HOLDERS:
        with contextlib.suppress(Exception):  # It has a base in C.
            state: Any = object.__getstate__(value)
            for attributes in state if isinstance(state, tuple) else (state,):
                yield from list((attributes or {}).values())


CACHE = type(functools.cache(id))
_CODE = (types.FunctionType, property, staticmethod, classmethod, CACHE)


def _is_code(value: Any) -> bool:
    return issubclass(type(value), _CODE)


def is_users(code: Any) -> bool:
    """Whether a class or a function may be part of an env."""
    module = str(getattr(code, "__module__", ""))
    if module.startswith(("gymnasium.envs.", "gymnasium.wrappers.", "gym.envs.")):
        return not module.endswith(".registration")
    return not is_library(module)


def is_library(module: str) -> bool:
    package = module.partition(".")[0]
    # A user's own package may be called `test`.
    return package in _LIBRARIES and package != "test"


def package_of(kind: type) -> str:
    return str(getattr(kind, "__module__", "")).partition(".")[0]


def _stored(code: types.CodeType, operation: str) -> set[str]:
    """The names on which `code`, or a function inside it, carries out `operation`."""
    nested = (_stored(c, operation) for c in code.co_consts if isinstance(c, types.CodeType))
    found = dis.get_instructions(code) if dis.opmap[operation] in code.co_code[::2] else ()
    return {each.argval for each in found if each.opname == operation}.union(*nested)
