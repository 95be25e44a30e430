"""Turning a Gymnasium env into a gymjax one, on the backend that can run it."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import gymnasium as gym
import jax.errors
from gymnasium.envs.registration import EnvSpec
from gymnasium.experimental.functional import FuncEnv

from gymjax._compiler.errors import CompileError
from gymjax._compiler.program.env import CompiledEnv
from gymjax._compiler.program.keeping import names_to_keep
from gymjax._core.counts import require_count
from gymjax._core.env import Env
from gymjax._core.extras import naming_missing_extras
from gymjax._host.env import HostEnv
from gymjax._host.planning import choose_recipe
from gymjax._registered import Registered
from gymjax.adapters._from_func_env import FunctionalEnv
from gymjax.adapters._from_gymnax import from_gymnax, is_gymnax

_BACKENDS = ("auto", "jax", "host")


def wrap(
    env: gym.Env | Callable[[], gym.Env] | Any,
    *,
    backend: str = "auto",
    capacities: Mapping[str, int] | None = None,
    keep: Iterable[str] = (),
    workers: int | None = None,
    max_instances: int | None = None,
) -> Env:
    """Return `env`, with its wrappers, as a pure env for jit, vmap and scan.

    The object that is passed in is never altered.

    Args:
        env: A Gymnasium env, or a function without arguments that makes one. A Gymnasium
            `FuncEnv` or a gymnax env, alone or paired with its params, becomes a native env.
        backend: "jax" compiles the env's Python code, or raises `CompileError`. "host" steps live
            Python envs through callbacks. "auto" compiles if it can, and otherwise warns with the
            reason and takes the host.
        capacities: For a compiled env, the greatest length of a container, by attribute name.
        keep: For a compiled env, attributes to keep in the state though no output needs them,
            for `render` or `export_state`. A host env has all of its attributes.
        workers: For a host env, the number of processes that share a batch. By default the envs
            are stepped in this process.
        max_instances: For a host env, how many live envs to keep before the one that has been idle
            longest is recycled. The default is four times the largest batch, and at least 256.
    """
    return _wrap(env, backend, capacities, keep, workers, max_instances)


def make(
    id: str,
    *,
    backend: str = "auto",
    capacities: Mapping[str, int] | None = None,
    keep: Iterable[str] = (),
    workers: int | None = None,
    max_instances: int | None = None,
    **kwargs: Any,
) -> Env:
    """Return `wrap(gymnasium.make(id, **kwargs))`. The named arguments are those of `wrap`."""
    if not isinstance(id, str | EnvSpec):
        raise TypeError(
            f"Expected an env id such as 'CartPole-v1', got {type(id).__name__}. "
            "For an env that exists already, use gymjax.wrap."
        )
    return _wrap(Registered(id, kwargs), backend, capacities, keep, workers, max_instances)


def _wrap(
    source: Any, backend: str, capacities: Any, keep: Any, workers: Any, max_instances: Any
) -> Env:
    _require_options(backend, capacities, workers, max_instances)
    is_factory = callable(source) and not isinstance(source, gym.Env | gym.vector.VectorEnv | Env)
    factory: Any = source if is_factory else None
    env: Any = _call_factory(factory) if is_factory else source
    if isinstance(env, FuncEnv) or is_gymnax(env):
        if backend == "host" or capacities or keep or workers or max_instances:
            raise ValueError(
                'This env is written in JAX already, so backend="host", capacities, keep, workers '
                "and max_instances do not apply. Leave them out."
            )
        return _wrap_jax_env(env)
    _require_single_env(env, "the function to return" if is_factory else "")
    refusal = None
    if backend != "host":
        try:
            return CompiledEnv(env, capacities=capacities, keep=names_to_keep(keep))
        except CompileError as error:
            if backend == "jax":
                raise
            refusal = str(error)
    recipe = choose_recipe(env, factory, must_call=not isinstance(source, Registered))
    host = HostEnv(env, recipe, int(workers or 0), max_instances, refusal)
    if refusal is not None:
        warnings.warn(
            f"{type(env.unwrapped).__name__} runs on the host, at the speed of Python, because it "
            f'does not compile. Pass backend="host" to choose that without a warning.\n{refusal}',
            stacklevel=3,
        )
    return host


def _wrap_jax_env(source: Any) -> Env:
    env = FunctionalEnv(source) if isinstance(source, FuncEnv) else from_gymnax(source)
    try:
        env._layout(env.params)  # Tracing now brings errors forward.
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise TypeError(
            f"JAX cannot trace {type(source).__name__}, and a FuncEnv or a gymnax env is run as it "
            "is. Write it with jax.numpy, or as a gymnasium.Env, which gymjax compiles."
        ) from error
    return env


def _require_options(backend: Any, capacities: Any, workers: Any, max_instances: Any) -> None:
    if backend not in _BACKENDS:
        raise ValueError(f"Expected backend to be 'auto', 'jax' or 'host', got {backend!r}.")
    if capacities is not None and not isinstance(capacities, Mapping):
        raise TypeError(
            "Expected capacities to map attribute names to lengths, such as {'queue': 256}, "
            f"got {capacities!r}."
        )
    if capacities and backend == "host":
        raise ValueError('capacities are for compiled envs, and backend="host" has no such limits.')
    for name, value, least in (("workers", workers, 0), ("max_instances", max_instances, 1)):
        if value is not None and require_count(name, value, least) and backend == "jax":
            raise ValueError(
                f'{name} is for host envs, and backend="jax" never makes one. '
                f'Leave {name} out, or pass backend="host".'
            )


def _call_factory(factory: Any) -> Any:
    try:
        inspect.signature(factory).bind()
    except TypeError as error:
        raise TypeError(
            f"Expected a function that makes an env without arguments, but for {factory!r}: "
            f"{error}. Pass the env itself, or `lambda: make_env(...)`."
        ) from None
    except ValueError:  # Some builtins have no signature.
        pass
    with naming_missing_extras():
        return factory()


def _require_single_env(env: Any, role: str) -> None:
    if isinstance(env, gym.Env):
        return
    if isinstance(env, gym.vector.VectorEnv):
        advice = "Wrap one env, and make the batch with jax.vmap."
    elif isinstance(env, Env):
        advice = "This is a gymjax env already: use it as it is."
    elif isinstance(env, str):
        advice = f"For an env id, use gymjax.make({env!r})."
    elif hasattr(env, "reset") and hasattr(env, "step"):
        advice = "Its class must inherit from gymnasium.Env."
    else:
        advice = 'Pass an env such as gymnasium.make("CartPole-v1"), or a function that makes one.'
    expected = f"{role} a gymnasium.Env".lstrip()
    raise TypeError(f"Expected {expected}, got {type(env).__name__}. {advice}")
