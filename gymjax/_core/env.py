"""The interface that compiled, host and native envs share."""

from collections.abc import Mapping
from typing import Any

import attrs
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from gymjax._core.actions import conform_action
from gymjax._core.failure import NO_FAILURE, Failure
from gymjax._core.state import EnvState
from gymjax._core.stream import RESET_DOMAIN, STEP_DOMAIN, Stream
from gymjax._core.timestep import TimeStep


class Env:
    """A pure environment: `reset` and `step` work under jit, vmap and scan.

    A native env sets the two spaces and writes `initial` and `transition`. Backends and wrappers
    override the underscored methods instead.
    """

    observation_space: spaces.Space
    action_space: spaces.Space
    backend: str = "jax"
    params: Any = None

    def initial(self, key: jax.Array, params: Any) -> tuple[Any, TimeStep]:
        """Return a native env's first `(state, timestep)`."""
        raise NotImplementedError(f"{type(self).__name__} must define initial(key, params).")

    def transition(
        self, key: jax.Array, state: Any, action: Any, params: Any
    ) -> tuple[Any, TimeStep]:
        """Return a native env's next `(state, timestep)`."""
        raise NotImplementedError(
            f"{type(self).__name__} must define transition(key, state, action, params)."
        )

    def reset(
        self,
        key: jax.Array,
        params: Any = None,
        *,
        state: Any = None,
        options: Mapping[str, Any] | None = None,
    ) -> tuple[Any, TimeStep]:
        """Start an episode and return `(state, timestep)`.

        Given the old `state`, whatever Python would keep across episodes is kept, and so is a
        recorded failure. `options` is static and reaches the env's own `reset`.
        """
        if state is not None:
            _require_single(state)
        return self._reset(Stream.from_key(key), params, state, options)

    def step(self, state: Any, action: Any, params: Any = None) -> tuple[Any, TimeStep]:
        """Advance one transition and return `(state, timestep)`.

        Never resets: use `AutoReset` for that. A lane that fails returns reward NaN with
        `truncated=True` from then on, and `raise_if_failed` says why.
        """
        _require_single(state)
        return self._step(state, conform_action(self.action_space, action), params)

    def reseed(self, state: Any, key: jax.Array) -> Any:
        """Return the same state with another random future."""
        _require_single(state)
        return attrs.evolve(state, stream=Stream.from_key(key))

    def raise_if_failed(self, state: Any) -> None:
        """Raise the failure of the first lane of `state` that has one. Call it outside jit."""
        _require_state(state)
        if isinstance(state.failure, jax.core.Tracer):
            raise TypeError(
                "raise_if_failed needs a concrete state: return the state from the jitted "
                "function and call it outside."
            )
        codes = np.asarray(state.failure)
        if codes.any():
            lane = tuple(int(index) for index in np.argwhere(codes != NO_FAILURE)[0])
            raise self._exception(int(codes[lane]), lane)

    def explain(self) -> str:
        """Describe the backend, the state and the params."""
        return f"{type(self).__name__}\nbackend: jax, as a native env"

    def _reset(
        self, stream: Stream, params: Any, state: EnvState | None, options: Any
    ) -> tuple[EnvState, TimeStep]:
        """`reset` at `stream`, which comes back unchanged: only a step advances it."""
        if options:
            raise ValueError(f"{type(self).__name__} takes no reset options, got {options!r}.")
        params = self.params if params is None else params
        data, timestep = self.initial(stream.key(RESET_DOMAIN), params)
        failure = jnp.asarray(NO_FAILURE) if state is None else state.failure
        return EnvState(data, stream, failure), timestep

    def _step(self, state: EnvState, action: Any, params: Any) -> tuple[EnvState, TimeStep]:
        """`step`, for an action that has the structure of the action space."""
        params = self.params if params is None else params
        data, timestep = self.transition(state.stream.key(STEP_DOMAIN), state.data, action, params)
        return EnvState(data, state.stream.advance(), state.failure), timestep

    def _exception(self, code: int, lane: tuple[int, ...]) -> BaseException:
        """The exception that a failure code stands for."""
        return Failure(RuntimeError, f"Failure code {code} is not of this env.").exception(lane)


def _require_state(state: Any) -> None:
    if not isinstance(state, EnvState):
        raise TypeError(
            f"Expected the state that reset or step returned, got {type(state).__name__}. "
            "Both return a pair: state, timestep = env.reset(key)."
        )


def _require_single(state: Any) -> None:
    _require_state(state)
    if np.ndim(state.failure) != 0:
        raise ValueError(
            f"Expected one state but got a batch of shape {np.shape(state.failure)}. "
            "For a batch of envs use jax.vmap."
        )
