"""Choosing the recipe that gives independent instances of an env, as the user left it."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator
from gymnasium.utils import EzPickle

from gymjax._core.clone import Cloner
from gymjax._core.quiet import quietly
from gymjax._core.value_key import value_key
from gymjax._host.fields import as_numbers
from gymjax._host.generators import GlobalGenerators
from gymjax._host.recipe import CopyRecipe, EnginePart, FactoryRecipe, Recipe, Shell, copy_surface

# Locks, files, fonts and clocks hold nothing of an env's dynamics.
_SHAREABLE_PACKAGES = frozenset({"_thread", "_io", "tempfile", "pygame"})


def choose_recipe(env: gym.Env, factory: Callable[[], gym.Env] | None, must_call: bool) -> Recipe:
    """The recipe for `env`, which `factory` made. That is the last resort unless `must_call`."""
    if factory and must_call:
        other = factory()
        if other.unwrapped is not env.unwrapped:
            other.close()
            return FactoryRecipe(factory)
        factory = None  # It returns the user's own object, which must not be stepped.
    try:
        return _copy_recipe(env)
    except _NotCopyable as error:
        if factory:
            return FactoryRecipe(factory)
        raise TypeError(
            f"The host backend needs many instances of {type(env.unwrapped).__name__}, and "
            f"{error}. Pass a function that makes a new one: gymjax.wrap(lambda: make_env(...))."
        ) from None


class _NotCopyable(Exception):
    pass


def _copy_recipe(env: gym.Env) -> CopyRecipe:
    cloner = Cloner(env, copy_surface)
    template, shell = cloner.copy(env), None
    if _engine_objects(cloner):
        cloner = Cloner(env, copy_surface)
        shell = _shell_for(env.unwrapped, cloner)
        template = cloner.copy(env)
        if held := _engine_objects(cloner):
            raise _NotCopyable(f"a wrapper holds a {type(held[0]).__name__} that cannot be copied")
    return CopyRecipe(template, shell, owns_everything=not cloner.uncopied)


def _shell_for(core: gym.Env, cloner: Cloner) -> Shell:
    """What sets `core` apart from a newly constructed one. `cloner` learns to substitute it."""
    engine = tuple(name for name, value in vars(core).items() if _holds_engine(value, core))
    construct = _constructor_of(core)
    if not engine:
        raise _NotCopyable("a wrapper holds an object that cannot be copied")
    if construct is None:
        raise _NotCopyable(f"its attribute {engine[0]!r} cannot be copied")
    shell = cloner.record(core, Shell(construct, engine))
    with quietly(), GlobalGenerators(0):
        fresh = construct().unwrapped
        for name in engine:
            if _holds_engine(vars(fresh).get(name), fresh):
                cloner.record(vars(core)[name], EnginePart(name))
                shell.settings += _changed_settings(name, vars(core)[name], vars(fresh)[name])
        # What is unchanged stays the constructor's, since the engine may refer to it.
        for name, value in vars(core).items():
            if name not in engine and not _same_attribute(core, fresh, name):
                shell.changed[name] = cloner.copy(value)
        _require_unconnected(fresh, engine, shell.changed)
        _require_made_by_env(core, fresh, engine)
        fresh.close()
    return shell


def _changed_settings(name: str, part: Any, fresh_part: Any) -> Iterator[tuple[str, str, Any]]:
    """The numeric properties, such as a world's gravity, that were set on an engine object."""
    if type(part) is not type(fresh_part):
        raise _NotCopyable(f"its attribute {name!r} was replaced and cannot be copied")
    for setting, member in inspect.getmembers_static(type(part)):
        if isinstance(member, property) and member.fset and not setting.startswith("this"):
            value = _setting_of(part, setting)
            if value is not None and value != _setting_of(fresh_part, setting):
                yield name, setting, value


def _setting_of(part: Any, setting: str) -> Any:
    try:
        value = getattr(part, setting)
        array = as_numbers(list(value) if hasattr(value, "__len__") else value)
    except Exception:  # A property that cannot be read is not one that we can carry over.
        return None
    return None if array is None else array.tolist()


def _require_unconnected(fresh: gym.Env, engine: tuple[str, ...], changed: dict) -> None:
    """The engine must not go on using an object whose place a changed one takes."""
    cloner = _survey([vars(fresh).get(name) for name in engine], fresh)
    for name in changed:
        value = vars(fresh).get(name)
        may_own_views = hasattr(value, "__deepcopy__") and as_numbers(value) is None
        if cloner.has_reached(value) or (cloner.detached and may_own_views):
            raise _NotCopyable(f"its attribute {name!r} has changed and is tied to the engine")


def _require_made_by_env(core: gym.Env, fresh: gym.Env, engine: tuple[str, ...]) -> None:
    """An object that neither the constructor nor a reset makes was put there by the user."""
    missing = [name for name in engine if not _holds_engine(vars(fresh).get(name), fresh)]
    if not missing:
        return
    with contextlib.suppress(Exception):  # What a failed reset did not make counts as missing.
        fresh.reset(seed=0)
    for name in missing:
        # A list of bodies may only fill up during an episode.
        if type(vars(fresh).get(name)) is not type(vars(core)[name]):
            raise _NotCopyable(f"its attribute {name!r} was set later and cannot be copied")


def _constructor_of(core: gym.Env) -> Callable[[], gym.Env] | None:
    if isinstance(core, EzPickle) and hasattr(core, "_ezpickle_args"):
        return functools.partial(type(core), *core._ezpickle_args, **core._ezpickle_kwargs)
    if core.spec is None or (entry := core.spec.entry_point) is None:
        return None
    creator: Any = entry if callable(entry) else load_env_creator(entry)
    return functools.partial(creator, **core.spec.kwargs)


def _same_attribute(core: gym.Env, fresh: gym.Env, name: str) -> bool:
    return name in vars(fresh) and (
        value_key(vars(core)[name], owner=core) == value_key(vars(fresh)[name], owner=fresh)
    )


def _holds_engine(value: Any, owner: gym.Env) -> bool:
    return bool(_engine_objects(_survey(value, owner)))


def _survey(value: Any, owner: gym.Env) -> Cloner:
    """A cloner that has been over `value`, without following references back to `owner`."""
    cloner = Cloner(owner)
    cloner.record(owner, owner)
    cloner.copy(value)
    return cloner


def _engine_objects(cloner: Cloner) -> list[Any]:
    return cloner.detached + [
        value
        for value in cloner.uncopied
        if getattr(type(value), "__module__", "").partition(".")[0] not in _SHAREABLE_PACKAGES
    ]
