"""Running an env for real with others in place of every generator that it can reach."""

import collections
import contextlib
import functools
import random
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium.utils import seeding

from gymjax._compiler.rules import const_eval
from gymjax._compiler.rules.env_apis import old_gym
from gymjax._compiler.rules.random import constructors, draws, scipy_stats
from gymjax._compiler.rules.random.generators import stand_in
from gymjax._objects.clone import names_in
from gymjax._process.per_thread import PerThread, overlaid


def class_like(real: type, model: Callable[..., Any]) -> type:
    """A class that `model` constructs, and that is `real` to `isinstance`."""

    class Meta(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return model(*args, **kwargs)

        def __instancecheck__(cls, obj: Any) -> bool:
            return isinstance(obj, real)

        def __subclasscheck__(cls, other: type) -> bool:
            return issubclass(other, real)

    return Meta(real.__name__, (), {})


_MODELS = {
    id(real): class_like(real, model) if isinstance(real, type) else model
    for real, model in constructors.MODELS.items()
}
_OLD_SEEDING = "gym.utils.seeding"
_LEAVES = frozenset([int, float, bool, str, bytes, type(None), PerThread])


@contextlib.contextmanager
def standing_in(env: Any) -> Iterator[None]:
    """Send all of `env`'s randomness through `draws.draw`, which reads `draws.replay`."""
    methods = {path: lambda real, model=model: model for path, model in scipy_stats.MODELS.items()}
    models = dict(_MODELS)
    if old_seeding := sys.modules.get(_OLD_SEEDING):
        generator = old_gym.new_generator()
        models[id(old_seeding.np_random)] = lambda seed=None: (generator, seed or 0)
    token = draws.replayed_seeds.set(set())
    try:
        with substituting(env, lambda value: stand_in(value) or models.get(id(value)), methods):
            yield
    finally:
        draws.replayed_seeds.reset(token)


@contextlib.contextmanager
def substituting(
    env: Any, substitute: Callable[[Any], Any], scipy_methods: Mapping[tuple[str, str], Callable]
) -> Iterator[None]:
    """Replace the generators that `env` can reach, and the functions that make them.

    `substitute(value)` gives the replacement, or None. `scipy_methods` make a replacement from
    the real method of a class. Other threads go on drawing from the real generators, and this one
    from none. Every name gets its own value back. Only one thread at a time may do this.
    """
    with contextlib.ExitStack() as undo:
        swapper = _Swapper(undo, substitute)
        swapper.search(env)
        for module in filter(None, (random, np.random, seeding, sys.modules.get(_OLD_SEEDING))):
            public = {k: swapper.model(v) for k, v in vars(module).items() if not k.startswith("_")}
            undo.enter_context(overlaid(module, public))
        if scipy_stats.MODULE in sys.modules:
            for (owner, name), make in scipy_methods.items():
                cls = getattr(sys.modules[scipy_stats.MODULE], owner)
                real = vars(cls)[name]
                store = functools.partial(setattr, cls, name)
                swapper.set(store, real, PerThread(make(real), real))
        yield


def _is_foreign(obj: Any) -> bool:
    """Whether a class or a function is a library's, or our own."""
    return const_eval.is_library(obj) or (obj.__module__ or "").startswith("gymjax.")


class _Swapper:
    """Finds generators as the compiler does: through attributes, items, closures and globals."""

    def __init__(self, undo: contextlib.ExitStack, substitute: Callable[[Any], Any]) -> None:
        self._undo = undo
        self._substitute = substitute
        self._waiting: list[Any] = []

    def model(self, value: Any) -> Any:
        """The substitute for a generator, its method or its constructor. Others are themselves."""
        if isinstance(value, types.MethodType | types.BuiltinMethodType):
            owner = self._substitute(value.__self__)
            if owner is not None:
                return getattr(owner, value.__name__)
        return self._substitute(value) or value

    def _replacement(self, value: Any) -> Any:
        """What stands in for `value` where other threads may find it too. It may be itself."""
        if type(value) is PerThread:
            return value
        if type(value) is tuple:
            items = tuple(map(self._replacement, value))
            return value if all(a is b for a, b in zip(items, value, strict=True)) else items
        if isinstance(value, staticmethod):
            function = self._replacement(value.__func__)
            return value if function is value.__func__ else staticmethod(function)
        if isinstance(value, functools.partial):
            parts = (value.func, value.args, tuple(value.keywords.values()))
            function, args, named = replaced = self._replacement(parts)
            if replaced is not parts:
                keywords = dict(zip(value.keywords, named, strict=True))
                return functools.partial(function, *args, **keywords)
        model = self.model(value)
        return value if model is value else PerThread(model, value)

    def set(self, store: Callable[[Any], None], old: Any, new: Any) -> None:
        if new is not old:
            store(new)
            self._undo.callback(store, old)

    def search(self, root: Any) -> None:
        seen: dict[int, Any] = {}
        self._waiting.append(root)
        while self._waiting:
            obj = self._waiting.pop()
            if type(obj) not in _LEAVES and id(obj) not in seen:
                seen[id(obj)] = obj
                self._visit(obj)

    def _slot(self, value: Any, store: Callable[..., None], *where: Any) -> None:
        if type(value) not in _LEAVES:
            self.set(functools.partial(store, *where), value, self._replacement(value))
            self._waiting.append(value)

    def _visit(self, obj: Any) -> None:
        if isinstance(obj, dict | list | collections.deque):
            for key, value in list(obj.items() if isinstance(obj, dict) else enumerate(obj)):
                self._slot(value, _store_if_present, obj, key)
        elif isinstance(obj, tuple | set | frozenset):
            self._waiting += obj
        elif isinstance(obj, np.ndarray) and obj.dtype == object:
            for index, value in np.ndenumerate(obj):
                self._slot(value, obj.__setitem__, index)
        elif isinstance(obj, types.FunctionType):
            self._visit_function(obj)
        elif isinstance(obj, types.MethodType):
            self._waiting += (obj.__self__, obj.__func__)
        elif isinstance(obj, staticmethod | classmethod):
            self._waiting.append(obj.__func__)
        elif isinstance(obj, property):
            self._waiting += (obj.fget, obj.fset)
        elif isinstance(obj, functools.partial):
            self._waiting += (obj.func, obj.args, tuple(obj.keywords.values()))
        elif isinstance(obj, type):
            self._visit_class(obj)
        if isinstance(obj, types.SimpleNamespace | functools.cached_property):
            self._waiting.append(vars(obj))
        elif not isinstance(obj, type) and not _is_foreign(type(obj)):
            self._visit_instance(obj)

    def _visit_class(self, cls: type) -> None:
        if not _is_foreign(cls):
            self._waiting += cls.__bases__
            for name, value in list(vars(cls).items()):
                self._slot(value, setattr, cls, name)

    def _visit_instance(self, obj: Any) -> None:
        self._waiting.append(type(obj))
        if type(obj).__dictoffset__:
            self._waiting.append(vars(obj))
            if vars(obj).get("_np_random", False) is None:
                # A space makes its generator on first use, and may belong to the user's class.
                self._undo.callback(vars(obj).update, _np_random=None)
        for base in type(obj).__mro__:
            for member in vars(base).values() if "__slots__" in vars(base) else ():
                if isinstance(member, types.MemberDescriptorType):
                    with contextlib.suppress(AttributeError):
                        self._slot(member.__get__(obj), member.__set__, obj)

    def _visit_function(self, function: types.FunctionType) -> None:
        if _is_foreign(function):
            return
        self._slot(function.__defaults__, setattr, function, "__defaults__")
        self._waiting.append(function.__kwdefaults__)
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):
                self._slot(cell.cell_contents, setattr, cell, "cell_contents")
        # A name may be a global, a module that is imported here, or an attribute of a module.
        names = names_in(function.__code__)
        modules = [sys.modules.get(name) for name in names]
        scopes, entered = [function.__globals__], set()
        while scopes:
            scope = scopes.pop()
            for name in names & scope.keys():
                modules.append(scope[name])
                self._slot(scope[name], _store_if_present, scope, name)
            while modules:
                module = modules.pop()
                if isinstance(module, types.ModuleType) and module not in entered:
                    entered.add(module)
                    if not _is_foreign(types.SimpleNamespace(__module__=module.__name__)):
                        scopes.append(vars(module))


def _store_if_present(container: Any, key: Any, value: Any) -> None:
    """The env may have shortened a container by the time that it is restored."""
    if key in container if isinstance(container, dict) else key < len(container):
        container[key] = value
