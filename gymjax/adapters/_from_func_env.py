"""A Gymnasium `FuncEnv` as a native gymjax env."""

from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.experimental.functional import FuncEnv

from gymjax._core.env import Env
from gymjax._core.export import StateCodec
from gymjax._core.guards import require_drawable
from gymjax._core.timestep import TimeStep
from gymjax._objects.clone import clone


class FunctionalEnv(Env):
    """Calls the functions as Gymnasium's `FunctionalJaxEnv` does: all with the step's one key."""

    def __init__(self, env: FuncEnv) -> None:
        self._env: Any = clone(env)
        self.observation_space = clone(env.observation_space)
        self.action_space = clone(env.action_space)
        self.params = getattr(self._env, "default_params", None)

    def initial(self, key: jax.Array, params: Any) -> tuple[Any, TimeStep]:
        env, given = self._env, _as_arguments(params)
        state = env.initial(key, *given)
        obs = env.observation(state, key, *given)
        return state, TimeStep(obs, info=env.state_info(state, *given))

    def transition(
        self, key: jax.Array, state: Any, action: Any, params: Any
    ) -> tuple[Any, TimeStep]:
        env, given = self._env, _as_arguments(params)
        after = env.transition(state, action, key, *given)
        return _shaped_like(state, after), TimeStep(
            env.observation(after, key, *given),
            jnp.squeeze(jnp.asarray(env.reward(state, action, after, key, *given))),
            jnp.squeeze(jnp.asarray(env.terminal(after, key, *given))),
            info=env.transition_info(state, action, after, *given),
        )

    @cached_property
    def _codec(self) -> StateCodec:
        return StateCodec([type(self._env).__name__], self.observation_space, self.action_space)

    def render(self, state: Any, params: Any = None) -> np.ndarray:
        """Return the frame that the env's `render_image` draws of one concrete `state`."""
        require_drawable(self, state)
        given = _as_arguments(self.params if params is None else params)
        canvas, frame = self._env.render_image(state.data, self._env.render_init(), *given)
        frame = np.array(frame)
        self._env.render_close(canvas)
        return frame


def _shaped_like(before: Any, after: Any) -> Any:
    """Gymnasium lets a field go from a scalar to an array of one element, and scan does not."""
    if jax.tree.structure(before) != jax.tree.structure(after):
        return after

    def reshaped(old: Any, new: Any) -> Any:
        single = np.size(old) == np.size(new) == 1
        return jnp.reshape(new, np.shape(old)) if single and np.ndim(old) != np.ndim(new) else new

    return jax.tree.map(reshaped, before, after)


def _as_arguments(params: Any) -> tuple:
    """An env without params may have no parameter for them, or a default of its own."""
    return () if params is None else (params,)
