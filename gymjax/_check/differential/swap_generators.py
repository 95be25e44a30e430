"""Running an env for real with others in place of every generator that it can reach.

The others either replay recorded draws, or are real ones that the seed of the check decides.
"""

import collections
import contextlib
import functools
import operator
import pickle
import random
import sys
import types
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from random import Random, SystemRandom  # These names must survive the substitution.
from typing import Any

import numpy as np
from gymnasium.utils import seeding

from gymjax._compiler.rules.env_apis import new_gym_generator
from gymjax._compiler.rules.random import constructors, draws, scipy_stats
from gymjax._compiler.rules.random.generators import stand_in
from gymjax._objects.origin import ENV_CODE, Origin, origin_of
from gymjax._objects.reach import Reach
from gymjax._objects.variables import Undo, namespace_of, value_of
from gymjax._objects.walk import ATOMS, items_of, names_in
from gymjax._process.per_thread import PerThread, in_this_thread, overlaid, setting


def _class_like(real: type, model: Callable[..., Any]) -> type:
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
    id(real): _class_like(real, model) if isinstance(real, type) else model
    for real, model in constructors.POLYFILLS.items()
}
_GLOBAL: Any = np.random.uniform.__self__  # pyright: ignore
_OLD_SEEDING = "gym.utils.seeding"
_PLAIN_HOLDERS = (dict, types.CellType, types.SimpleNamespace)


@contextlib.contextmanager
def standing_in(env: Any) -> Iterator[None]:
    """Send all of `env`'s randomness through `draws.draw`, which reads `draws.replay`."""
    methods = {
        path: lambda real, model=model: model for path, model in scipy_stats.POLYFILLS.items()
    }
    models = dict(_MODELS)
    if old_seeding := sys.modules.get(_OLD_SEEDING):
        generator = new_gym_generator()
        models[id(old_seeding.np_random)] = lambda seed=None: (generator, seed or 0)
    swapped = _substituting(env, lambda value: stand_in(value) or models.get(id(value)), methods)
    with setting(draws.replayed_seeds, set()), swapped:
        yield


class OwnGenerators:
    """A newly seeded generator for each one that the env has.

    Lanes run one after another and go on drawing from them, so no two get the same numbers.
    """

    def __init__(self, seed: int) -> None:
        self._entropy = entropy = Random(seed)
        self._made: dict[int, tuple[Any, Any]] = {}
        self._seeds: dict[bytes, int] = {}

        class Reproducible(Random):
            def seed(self, a: Any = None, version: int = 2) -> None:
                super().seed(entropy.getrandbits(128) if a is None else a, version)

        self._random = Reproducible
        legacy = self.substitute(_GLOBAL)
        self._functions = {
            id(Random): _class_like(Random, Reproducible),
            id(SystemRandom): _class_like(SystemRandom, lambda x=None: Reproducible()),
            id(np.random.seed): legacy.seed,
            id(np.random.sample): legacy.random_sample,
            id(np.random.ranf): legacy.random_sample,
        }

    def substitute(self, value: Any) -> Any:
        """Ours for a generator, or for a function that reaches one. None for anything else."""
        value = in_this_thread(value)
        if type(value) in (Random, SystemRandom, np.random.Generator, np.random.RandomState):
            return self._own(value)
        return self._functions.get(id(value))

    @contextlib.contextmanager
    def in_force(self, env: Any) -> Iterator[None]:
        """Also replace the generators that copies of `env` share, and the system's entropy."""
        seeds: Any = np.random.bit_generator
        with Undo() as undo:
            undo.bind(seeds, "randbits", PerThread(self._entropy.getrandbits, seeds.randbits))
            with _substituting(env, self.substitute, {("rv_generic", "rvs"): self._rvs}):
                yield

    def _own(self, real: Any) -> Any:
        if id(real) not in self._made:
            own = self._make(real)
            self._made |= {id(real): (real, own), id(own): (own, own)}
        return self._made[id(real)][1]

    def _make(self, real: Any) -> Any:
        if isinstance(real, SystemRandom):
            return self._random()
        if isinstance(real, Random):
            return self._random(self._seed_for(real.getstate()))
        if isinstance(real, np.random.BitGenerator):
            return type(real)(self._seed_for(real.state))
        # Generators over one bit generator take turns at it.
        return type(real)(self._own(getattr(real, "bit_generator", None) or real._bit_generator))

    def _seed_for(self, state: Any) -> int:
        """Generators that would repeat each other's numbers go on doing so."""
        return self._seeds.setdefault(pickle.dumps(state), self._entropy.getrandbits(128))

    def _rvs(self, real: Callable) -> Callable:
        def rvs(distribution: Any, *args: Any, random_state: Any = None, **kwargs: Any) -> Any:
            source = distribution.random_state if random_state is None else random_state
            source = _GLOBAL if source is np.random else source
            return real(
                distribution, *args, random_state=self.substitute(source) or source, **kwargs
            )

        return rvs


@contextlib.contextmanager
def _substituting(
    env: Any, substitute: Callable[[Any], Any], scipy_methods: Mapping[tuple[str, str], Callable]
) -> Iterator[None]:
    """Replace the generators that `env` can reach, and the functions that make them.

    `substitute(value)` gives the replacement, or None. `scipy_methods` make a replacement from
    the real method of a class. Other threads go on drawing from the real generators, and this one
    from none. Every name gets its own value back. Only one thread at a time may do this.
    """
    with Undo() as undo:
        _swap_within(Reach(env), undo, functools.partial(_replacement, substitute))
        for module in filter(None, (random, np.random, seeding, sys.modules.get(_OLD_SEEDING))):
            public = {k: _model(substitute, v) for k, v in vars(module).items() if k[0] != "_"}
            undo.enter_context(overlaid(module, public))
        if scipy_stats.MODULE in sys.modules:
            for (owner, name), make in scipy_methods.items():
                cls = getattr(sys.modules[scipy_stats.MODULE], owner)
                undo.bind(cls, name, PerThread(make(vars(cls)[name]), vars(cls)[name]))
        yield


def _swap_within(reach: Reach, undo: Undo, replacement: Callable[[Any], Any]) -> None:
    """Put the `replacement` of each value in its place, wherever the env's code can find it."""

    def changes(pairs: Iterable[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
        return [(key, new) for key, old in pairs if (new := replacement(old)) is not old]

    def swap(holder: Any, names: Collection[str] | None = None) -> None:
        variables = list(namespace_of(holder).items())
        for name, new in changes(p for p in variables if names is None or p[0] in names):
            undo.bind(holder, name, new)

    for value in (*reach.held, *reach.shared):
        kind = type(value)
        if issubclass(kind, list | collections.deque | np.ndarray):
            if items := changes(items_of(value)):
                undo.preserve_contents(value)
            for position, new in items:
                value[position] = new
        if issubclass(kind, _PLAIN_HOLDERS) or origin_of(kind) in ENV_CODE | Origin.GYMNASIUM:
            swap(value)
            if value_of(value, "_np_random") is None:
                # A space makes its generator on first use, and may belong to the user's class.
                undo.preserve(value, "_np_random")
    for space in reach.namespaces:
        swap(space, None if isinstance(space, type) else reach.names)
    for function in reach.functions:
        swap(function.__globals__, names_in(function.__code__))
        if (defaults := replacement(function.__defaults__)) is not function.__defaults__:
            undo.callback(setattr, function, "__defaults__", function.__defaults__)
            function.__defaults__ = defaults


def _model(substitute: Callable[[Any], Any], value: Any) -> Any:
    """The substitute for a generator, its method or its constructor. Others are themselves."""
    is_method = isinstance(value, types.MethodType | types.BuiltinMethodType)
    if is_method and (owner := substitute(value.__self__)) is not None:
        return getattr(owner, value.__name__)
    return substitute(value) or value


def _replacement(substitute: Callable[[Any], Any], value: Any) -> Any:
    """What stands in for `value` where other threads may find it too. It may be itself."""
    if type(value) in ATOMS or type(value) is PerThread:
        return value
    if type(value) is tuple:
        items = tuple(_replacement(substitute, item) for item in value)
        return value if all(map(operator.is_, items, value)) else items
    if isinstance(value, staticmethod):
        function = _replacement(substitute, value.__func__)
        return value if function is value.__func__ else staticmethod(function)
    if isinstance(value, functools.partial):
        function, args = replaced = _replacement(substitute, parts := (value.func, value.args))
        if replaced is not parts:
            keywords = {k: _replacement(substitute, v) for k, v in value.keywords.items()}
            return functools.partial(function, *args, **keywords)
    model = _model(substitute, value)
    return value if model is value else PerThread(model, value)
