"""Wrappers that scale observations or rewards by running statistics."""

import numbers
from collections.abc import Mapping
from typing import Any

import attrs
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from gymjax._core.env import Env
from gymjax._core.named_arrays import Arrays, Shape, from_arrays, to_arrays
from gymjax._core.select import select
from gymjax._core.state import EnvState
from gymjax._core.timestep import TimeStep
from gymjax.wrappers._base import Event, Wrapper
from gymjax.wrappers._moments import Moments
from gymjax.wrappers._observations import ObservationWrapper

_FIELDS = ("mean", "var", "count")


class Normalizer(Wrapper):
    """Its data is a pair: the moments, and whatever belongs to the lane alone."""

    _stateful = True

    def __init__(
        self,
        env: Env,
        epsilon: float,
        shared: bool,
        statistics: Mapping[str, Any] | None,
        update_running_mean: bool,
    ) -> None:
        super().__init__(env)
        if not (isinstance(epsilon, numbers.Real) and float(epsilon) > 0):
            raise ValueError(f"Expected epsilon to be a positive number, got {epsilon!r}.")
        self.epsilon = float(epsilon)
        self.shared = bool(shared)
        self.update_running_mean = bool(update_running_mean)
        self._slot = env._episodic._wrapper_slots
        self._saved = None if statistics is None else tuple(map(np.array, _unpack(statistics)))

    def statistics(self, state: Any) -> dict[str, jax.Array]:
        """Return the `mean`, `var` and `count` in `state`, which may be an outer wrapper's.

        Shared statistics come without the innermost batch axis, since its lanes agree.
        """
        moments, _ = self._data_in(state)
        if self.shared and (axes := np.ndim(state.failure)):
            moments = jax.tree.map(lambda x: jnp.take(x, 0, axis=axes - 1), moments)
        return {name: getattr(moments, name) for name in _FIELDS}

    def with_statistics(self, state: Any, statistics: Mapping[str, Any]) -> Any:
        """Return `state`, of any batch size, with `statistics` in every lane."""
        moments, own = self._data_in(state)
        slots = list(state.wrappers)
        slots[self._slot] = _loaded(moments, _unpack(statistics)), own
        return attrs.evolve(state, wrappers=tuple(slots))

    def _export_slot(self, prefix: str, data: Any, batch: Shape) -> Arrays:
        moments, axis = to_arrays(data[0], prefix), len(batch) - 1
        if self.shared and batch and all(_is_uniform(x, axis) for x in moments.values()):
            moments = {key: np.array(x.take(0, axis)) for key, x in moments.items()}
        return moments | to_arrays(data[1], f"{prefix}.discounted_return")

    def _import_slot(self, prefix: str, arrays: Arrays, like: Any, batch: Shape) -> Any:
        moments = {key: x for key, x in arrays.items() if key.rpartition(".")[2] in _FIELDS}
        own = {key: x for key, x in arrays.items() if key not in moments}
        # Statistics without the inner batch axes go to every lane along those.
        outer = batch[: np.ndim(moments.get(f"{prefix}.count", 0))]
        inner = tuple(range(len(outer), len(batch)))
        statistics = jax.tree.map(
            lambda x: np.broadcast_to(np.expand_dims(x, inner), (*batch, *x.shape[len(outer) :])),
            from_arrays(moments, prefix, like[0], outer),
        )
        return statistics, from_arrays(own, f"{prefix}.discounted_return", like[1], batch)

    def _data_in(self, state: Any) -> tuple[Moments, Any]:
        slots = state.wrappers[self._slot :] if isinstance(state, EnvState) else ()
        match slots:
            case ((Moments() as moments, own), *_):
                return moments, own
        raise ValueError(f"Expected a state of an env that includes this {type(self).__name__}.")

    def _first_moments(self, shape: tuple[int, ...]) -> Moments:
        prior = Moments.prior(shape)
        return prior if self._saved is None else _loaded(prior, self._saved)

    def _updated(self, moments: Moments, sample: jax.Array, event: Event) -> Moments:
        if not self.update_running_mean:
            return moments
        return moments.update(sample, event.counts, event.state.stream, self.shared)

    def _keep_where(self, mask: Any, changed: Any, unchanged: Any) -> Any:
        # The moments took account of the mask, and hold what other lanes have added.
        return changed[0], select(mask, changed[1], unchanged[1])


class NormalizeObservation(Normalizer, ObservationWrapper):
    """Shift and scale observations to a running mean of 0 and variance of 1, as float32.

    The statistics survive resets. Lanes of the innermost `vmap` share them, so an outer `vmap`
    over seeds keeps its runs apart; `shared=False` gives every lane its own. `statistics` are
    saved ones to start from, and `update_running_mean=False` freezes them.
    """

    def __init__(
        self,
        env: Env,
        epsilon: float = 1e-8,
        *,
        shared: bool = True,
        statistics: Mapping[str, Any] | None = None,
        update_running_mean: bool = True,
    ) -> None:
        super().__init__(env, epsilon, shared, statistics, update_running_mean)
        if (shape := env.observation_space.shape) is None:
            raise TypeError(
                f"NormalizeObservation needs an array observation, got {env.observation_space}. "
                "Apply FlattenObservation first."
            )
        self._shape = shape
        self.observation_space = spaces.Box(-np.inf, np.inf, shape, np.float32)

    def _initial_data(self, timestep: TimeStep) -> tuple[Moments, None]:
        return self._first_moments(self._shape), None

    def _on_step(self, data: Any, event: Event) -> tuple[Any, TimeStep]:
        obs = event.timestep.obs
        moments = self._updated(data[0], obs, event)
        scaled = (obs - moments.mean) / jnp.sqrt(moments.var + self.epsilon)
        return (moments, None), attrs.evolve(event.timestep, obs=scaled.astype(np.float32))


class NormalizeReward(Normalizer):
    """Divide rewards by the running standard deviation of the return discounted by `gamma`.

    Each component of a vector reward has its own. `shared`, `statistics` and
    `update_running_mean` are as in `NormalizeObservation`.
    """

    def __init__(
        self,
        env: Env,
        gamma: float = 0.99,
        epsilon: float = 1e-8,
        *,
        shared: bool = True,
        statistics: Mapping[str, Any] | None = None,
        update_running_mean: bool = True,
    ) -> None:
        super().__init__(env, epsilon, shared, statistics, update_running_mean)
        if not (isinstance(gamma, numbers.Real) and 0 <= float(gamma) <= 1):
            raise ValueError(f"Expected gamma to be a number from 0 to 1, got {gamma!r}.")
        self.gamma = float(gamma)

    def _initial_data(self, timestep: TimeStep) -> tuple[Moments, jax.Array]:
        return self._first_moments(timestep.reward.shape), jnp.zeros(timestep.reward.shape)

    def _on_step(self, data: Any, event: Event) -> tuple[Any, TimeStep]:
        moments, discounted = data
        reward = event.timestep.reward
        # As in Gymnasium, a termination clears the discounted return and a reset does not.
        discounted = jnp.where(event.timestep.terminated, 0, self.gamma * discounted) + reward
        moments = self._updated(moments, discounted, event)
        scaled = (reward / jnp.sqrt(moments.var + self.epsilon)).astype(reward.dtype)
        return (moments, discounted), attrs.evolve(event.timestep, reward=scaled)


def _is_uniform(values: np.ndarray, axis: int) -> bool:
    return bool(values.size) and bool((values == values.take([0], axis)).all())


def _unpack(statistics: Any) -> tuple:
    if not isinstance(statistics, Mapping) or set(statistics) != set(_FIELDS):
        raise ValueError(
            f"Expected statistics with the keys {list(_FIELDS)}, as `statistics(state)` returns "
            f"them, got {statistics!r}."
        )
    return tuple(statistics[name] for name in _FIELDS)


def _loaded(like: Moments, saved: tuple) -> Moments:
    """The `saved` fields, with the batch axes and dtypes of `like`."""
    shape = like.mean.shape[like.count.ndim :]
    fields = []
    for name, value, expected in zip(_FIELDS, saved, (shape, shape, ()), strict=True):
        if np.shape(value) != expected:
            raise ValueError(
                f"Expected the statistics' {name} of shape {expected}, got {np.shape(value)}."
            )
        target = getattr(like, name)
        fields.append(jnp.broadcast_to(jnp.asarray(value, target.dtype), target.shape))
    return Moments(*fields)
