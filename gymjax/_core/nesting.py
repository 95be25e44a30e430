"""Envs that are called from inside a user's code: a native env's methods, or a wrapper's."""

import contextlib
from contextvars import ContextVar
from typing import Any

import attrs
import jax

from gymjax._core.failure import NO_FAILURE
from gymjax._core.state import EnvState
from gymjax._core.stream import Stream
from gymjax._process.per_thread import setting
from gymjax._pytree.select import select


@attrs.frozen
class Call:
    """A `reset` or `step` of `env`. It is `fresh` if it was given no state."""

    env: Any
    fresh: bool


_calls: ContextVar[list[Call] | None] = ContextVar("calls", default=None)
_native_env: ContextVar[str | None] = ContextVar("native_env", default=None)


def note_call(env: Any, fresh: bool) -> None:
    if (calls := _calls.get()) is not None:
        calls.append(Call(env, fresh))


def recorded_calls() -> contextlib.AbstractContextManager[list[Call]]:
    """A list that gains each call that is made in here, outside any inner recording."""
    return setting(_calls, [])


def inside_native_env(env: Any) -> contextlib.AbstractContextManager:
    return setting(_native_env, type(env).__name__)


def enclosing_native_env() -> str | None:
    """The name of the native env whose `initial` or `transition` is running, if any."""
    return _native_env.get()


def held_states(data: Any) -> list[EnvState]:
    """The states of other envs in `data`."""
    return list(filter(_is_state, jax.tree.leaves(data, is_leaf=_is_state)))


def first_failure(failure: Any, data: Any) -> Any:
    """`failure`, or if there is none, that of a state in `data`."""
    for state in held_states(data):
        codes = state.failure.ravel()
        # Codes are positive. A held batch fails with any of its lanes.
        failure = select(failure == NO_FAILURE, codes.max(initial=NO_FAILURE), failure)
    return failure


def reseeded(data: Any, stream: Stream) -> Any:
    """`data` with other futures for the states in it. Those that drew alike still do."""

    def renew(part: Any) -> Any:
        if not _is_state(part):
            return part
        own = Stream(*stream.block(part.stream.high, part.stream.low))
        return attrs.evolve(part, stream=own, data=reseeded(part.data, stream))

    return jax.tree.map(renew, data, is_leaf=_is_state)


def _is_state(value: Any) -> bool:
    return isinstance(value, EnvState)
