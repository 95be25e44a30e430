"""From the settings of a run to its env and params."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import attrs
import gymnasium as gym
import jax

from gymjax import wrappers
from gymjax._core.env import Env
from gymjax._core.extras import naming_missing_extras
from gymjax._registered import Registered
from gymjax._run.factory import Factory, Part, as_declared, constructor_of, parameters_of
from gymjax._run.lookup import anchored, classes_in, import_source
from gymjax._run.settings import Settings
from gymjax._wrap import wrap
from gymjax.config._errors import KeyPath, suggest

# Arguments that `gym.make` keeps for itself.
_MAKE_ARGUMENTS = ("max_episode_steps", "disable_env_checker")
_FLAG_WORDS = ("yes", "no", "on", "off", "true", "false")
_NUMBER_LIKE = re.compile(r"[-+]?[0-9][0-9.,_]*([eE][-+]?[0-9]+)?")


@attrs.frozen
class Built:
    """`original` makes the Gymnasium env behind `env`. A native env has none."""

    env: Env
    original: Factory | None
    metadata: Mapping[str, Any]


class Drawing(NamedTuple):
    """How to build an env that will be rendered: what to `keep`, and a default `capacity`."""

    keep: tuple[str, ...] = ()
    capacity: int | None = None


def build_env(settings: Settings, drawing: Drawing | None = None) -> Built:
    """Construct, wrap and compile. A bad setting is a `ConfigError` that says where it stands."""
    part = _env_part(settings, drawing is not None)
    with settings.blaming("kwargs" if part.kwargs else "env"), naming_missing_extras():
        env = part()
    original, metadata = None, getattr(env, "metadata", {})
    if isinstance(env, Env):
        _require_native_settings(settings)
    elif isinstance(env, gym.Env):
        original = Factory(part, _gymnasium_wrappers(settings, env))
        env = _on_backend(settings, original, drawing or Drawing())
    else:
        raise settings.error(("env",), f"expected it to make an env, got {type(env).__name__}.")
    for index, wrapper in enumerate(settings.values["wrappers"] or ()):
        env = _in_gymjax_wrapper(settings, ("wrappers", index), wrapper, env)
    return Built(env, original, metadata)


def build_params(settings: Settings, env: Env) -> Any:
    """The env's params with the settings' changes, or None if there are none."""
    params = None
    for name, value in settings.values["params"].items():
        if not hasattr(env.params, "replace"):
            raise settings.error(("params", name), "this env has no params that can be replaced.")
        with settings.blaming("params", name):
            params = (env.params if params is None else params).replace(**{name: value})
            # A wrong shape shows only when the env is traced.
            jax.eval_shape(lambda params=params: env.reset(jax.random.key(0), params))
    return params


def _env_part(settings: Settings, draws: bool) -> Part:
    with settings.blaming("env"), naming_missing_extras():
        target = anchored(settings.values["env"], settings.folder_of(("env",)))
        constructor, is_id = _find_env(target)
    kwargs = settings.values["kwargs"]
    if draws and constructor and any(p.name == "render_mode" for p in parameters_of(constructor)):
        kwargs = {"render_mode": "rgb_array"} | kwargs
    own = {name: v for name, v in kwargs.items() if not (is_id and name in _MAKE_ARGUMENTS)}
    _require_accepted(settings, ("kwargs",), own, constructor)
    return Part(target, as_declared(constructor, kwargs), is_id)


def _find_env(target: str) -> tuple[Callable | None, bool]:
    """The env's constructor, if it is known, and whether `target` ends in a registered id."""
    if target.endswith(".py"):
        raise ValueError(f"Name the env's class too, as in {target}:MyEnv.")
    source, _, name = target.rpartition(":")
    if source:
        module = import_source(source)
        classes = classes_in(module, (gym.Env, Env))
        is_file = source.endswith(".py")
        if name in classes or (is_file and inspect.isfunction(getattr(module, name, None))):
            return getattr(module, name), False
        if inspect.isclass(getattr(module, name, None)) and not _is_registered(name):
            raise ValueError(f"{name} must inherit from gymnasium.Env, or from gymjax.Env.")
        if (classes or is_file) and not _is_registered(name):
            advice = suggest(name, classes) if classes else "It has no subclass of gymnasium.Env."
            raise ValueError(f"{source} has no env named {name!r}. {advice}")
    if not _is_registered(name):
        Registered(name, {})()  # It raises, with advice.
    return constructor_of(name), True


def _is_registered(id: str) -> bool:
    return id in gym.registry or any(known.rpartition("-v")[0] == id for known in gym.registry)


def _gymnasium_wrappers(settings: Settings, env: gym.Env) -> tuple[Part, ...]:
    """The wrappers, each tried once around `env`, which is then closed."""
    parts = []
    try:
        for index, wrapper in enumerate(settings.values["gymnasium_wrappers"] or ()):
            path = "gymnasium_wrappers", index
            with settings.blaming(*path, "name"):
                target = anchored(wrapper["name"], settings.folder_of((*path, "name")))
                target, cls = _find_gymnasium_wrapper(target)
            _require_accepted(settings, (*path, "kwargs"), wrapper["kwargs"], cls, skip=1)
            parts.append(Part(target, as_declared(cls, wrapper["kwargs"])))
            with settings.blaming(*path):
                env = parts[-1](env)
    finally:
        env.close()
    return tuple(parts)


def _find_gymnasium_wrapper(target: str) -> tuple[str, type]:
    source, _, name = target.rpartition(":")
    source = source or "gymnasium.wrappers"
    module = import_source(source)
    classes = classes_in(module, gym.Wrapper)
    if name not in classes:
        raise ValueError(f"{source} has no wrapper named {name!r}. {suggest(name, classes)}")
    return f"{source}:{name}", getattr(module, name)


def _on_backend(settings: Settings, original: Factory, drawing: Drawing) -> Env:
    backend, capacities, workers = (
        settings.values[name] for name in ("backend", "capacities", "workers")
    )
    if workers and backend == "jax":
        raise settings.error(("workers",), "only host envs have workers, and the backend is jax.")
    if capacities and backend == "host":
        raise settings.error(
            ("capacities",), "only compiled envs have any, and the backend is host."
        )
    default = {"*": drawing.capacity} if drawing.capacity else {}
    sizes = (default | capacities) or None
    try:
        return wrap(original, backend=backend, capacities=sizes, keep=drawing.keep, workers=workers)
    except ValueError as error:
        if any(repr(name) in str(error) for name in capacities):
            raise settings.error(("capacities",), str(error)) from error
        raise


def _require_native_settings(settings: Settings) -> None:
    for name in ("gymnasium_wrappers", "capacities", "workers"):
        if settings.values[name]:
            raise settings.error(
                (name,), "this is for Gymnasium envs, and the env is a native one."
            )
    if settings.values["backend"] == "host":
        raise settings.error(("backend",), "a native env cannot run on the host.")


def _in_gymjax_wrapper(settings: Settings, path: KeyPath, wrapper: dict, env: Env) -> Env:
    name, names = wrapper["name"], [name for name in wrappers.__all__ if name != "AutoReset"]
    if name not in names:
        if name == "AutoReset":
            advice = "A run resets its episodes by itself: leave AutoReset out."
        elif name in gym.wrappers.__all__ or ":" in name:
            advice = "A Gymnasium wrapper goes under gymnasium_wrappers."
        else:
            advice = suggest(name, names)
        raise settings.error((*path, "name"), f"{name!r} is not one of the choices. {advice}")
    cls = getattr(wrappers, name)
    _require_accepted(settings, (*path, "kwargs"), wrapper["kwargs"], cls, skip=1)
    with settings.blaming(*path):
        return cls(env, **as_declared(cls, wrapper["kwargs"]))


def _require_accepted(
    settings: Settings, path: KeyPath, kwargs: dict, constructor: Callable | None, skip: int = 0
) -> None:
    """Refuse an argument that `constructor` does not take, after its first `skip` parameters."""
    if constructor is None:
        return
    parameters = {parameter.name: parameter for parameter in parameters_of(constructor)[skip:]}
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for name, value in kwargs.items():
        if name not in parameters and not takes_any:
            owner = getattr(constructor, "__name__", "The constructor")
            cause = f"{owner} takes no such argument. {suggest(name, parameters)}"
            raise settings.error((*path, name), cause)
        if name in parameters and (cause := _misread_text(value, parameters[name].default)):
            raise settings.error((*path, name), cause)


def _misread_text(value: Any, default: Any) -> str | None:
    """Why `value` is text that was meant as a flag or a number, which few constructors notice."""
    if not isinstance(value, str):
        return None
    if isinstance(default, bool) and value.lower() in _FLAG_WORDS:
        return f"expected true or false, without quotes. The text {value!r} would count as true."
    if isinstance(default, int | float) and _NUMBER_LIKE.fullmatch(value):
        return f"expected a number such as 1.5, without quotes, but found the text {value!r}."
    return None
