"""Running an env's code, and leaving what all its instances share as it was."""

import contextlib
import itertools
import logging
import random
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gymjax._objects.clone import Cloner
from gymjax._objects.origin import ENV_CODE, origin_of, origin_of_module, package_of
from gymjax._objects.reach import Reach
from gymjax._objects.variables import (
    MUTABLE_CONTAINERS,
    bind,
    namespace_of,
    restore_contents,
    value_of,
)
from gymjax._objects.walk import CACHE
from gymjax._process.dry_run import Scratch, dry_run
from gymjax._process.quiet import quietly


@contextlib.contextmanager
def restoring(reach: Reach) -> Iterator[Scratch]:
    """A dry run, after which the env's globals and class attributes are as they were."""
    cells = [(cell, "cell_contents") for f in reach.functions for cell in f.__closure__ or ()]
    spares = list(_spare_iterators(reach, cells))
    places = [*reach.bindings, *cells, *(spare[:2] for spare in spares)]
    names = [(owner, name, value_of(owner, name)) for owner, name in places]
    attributes = [(kind, set(vars(kind))) for kind in reach.namespaces if isinstance(kind, type)]
    contents = [(part, part.copy()) for part in map(_contents_of, reach.shared) if part is not None]
    caches = {f: f.cache_info() for f in reach.shared if type(f) is CACHE and _is_envs(f)}
    handlers, modules = _handlers(), set(sys.modules)
    with dry_run() as run:
        try:
            for spare in spares:
                bind(*spare)
            yield run
        finally:
            # A module that registers itself on import would not do so a second time.
            imports = Reach(None, list(_top_levels(sys.modules.keys() - modules)))
            kept = {id(_contents_of(value)) for value in imports.shared}
            bound = {_place(*binding) for binding in imports.bindings}
            bound -= {_place(*spare[:2]) for spare in spares}
            for part, before in contents:
                if id(part) not in kept:
                    restore_contents(part, before)
            for owner, name, value in names:
                if _place(owner, name) not in bound and value_of(owner, name) is not value:
                    bind(owner, name, value)
            for kind, before in attributes:
                for name in (vars(kind).keys() - before) & (reach.names - imports.names):
                    delattr(kind, name)
            for cached, before in caches.items():
                # A cache can only be emptied whole. A new entry may name a file that is gone.
                grew = cached.cache_info().misses != before.misses
                if grew and (run.intervened or not before.currsize):
                    cached.cache_clear()
            if "addHandler" in reach.names - imports.names:
                for logger, handler in _handlers() - handlers:
                    logger.removeHandler(handler)
                    if id(handler) not in map(id, (*reach.held, *reach.shared)):
                        handler.close()


def _spare_iterators(reach: Reach, cells: list[tuple[Any, str]]) -> Iterator[tuple[Any, str, Any]]:
    """An iterator cannot be wound back, so each name for one gets a copy for the time being."""
    iterators = {id(value): value for value in reach.shared if _is_iterator(value)}
    if not iterators:
        return
    others = [value for value in reach.shared if id(value) not in iterators]
    owners = [*(f.__globals__ for f in reach.functions), *reach.namespaces]
    owners += [part for part in map(_contents_of, others) if isinstance(part, dict)]
    owners += [cell for cell, _ in cells]
    places = [
        (owner, name, id(value))
        for owner in {id(owner): owner for owner in owners}.values()
        for name, value in namespace_of(owner).items()
        if id(value) in iterators
    ]
    pairs = {}
    for key, value in iterators.items():
        cloner = Cloner(None, shared=others)
        with quietly():  # Python 3.12 deprecates copying those of itertools.
            pairs[key] = value, cloner.copy(value)
        if cloner.uncopied and isinstance(value, Iterator) and "send" not in reach.names:
            # A generator has no copy. What takes its place yields the run's items once more.
            pairs[key] = itertools.tee(value)
    for owner, name, key in places:
        bind(owner, name, pairs[key][0])
        yield owner, name, pairs[key][1]


def _is_iterator(value: Any) -> bool:
    kind = type(value.__self__ if type(value) is types.MethodWrapperType else value)
    return hasattr(kind, "__next__") and package_of(kind) in ("builtins", "itertools")


def _top_levels(modules: Iterable[str]) -> Iterator[types.FunctionType]:
    """The code that importing each of `modules` has run."""
    for name in (name for name in modules if origin_of_module(name) in ENV_CODE):
        with contextlib.suppress(Exception):  # It is written in C, or was not loaded from a file.
            scope = vars(sys.modules[name])
            yield types.FunctionType(scope["__loader__"].get_code(name), scope)


def _place(owner: Any, name: str) -> tuple[int, str]:
    return id(vars(owner) if isinstance(owner, types.ModuleType) else owner), name


def _handlers() -> set[tuple[Any, logging.Handler]]:
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {(logger, each) for logger in loggers for each in getattr(logger, "handlers", ())}


def _is_envs(code: Any) -> bool:
    return origin_of(code) in ENV_CODE


def _contents_of(value: Any) -> Any:
    """The mutable container that `value` is, or that has its attributes."""
    kind = type(value)
    if issubclass(kind, MUTABLE_CONTAINERS):
        return value if package_of(kind) in ("builtins", "collections") else None
    if kind is np.ndarray:
        return value if value.flags.writeable and not value.dtype.hasobject else None
    if kind is types.FunctionType and _is_envs(value):
        return vars(value)
    if issubclass(kind, type | types.ModuleType | random.Random) or not _is_envs(kind):
        return None
    return getattr(value, "__dict__", None)
