"""Calling a wrapper's hooks, so that its resets and steps give one set of types."""

from collections.abc import Sequence
from typing import Any

import attrs
import jax
import jax.numpy as jnp
import numpy as np

from gymjax._core import native
from gymjax._core.actions import action_spec
from gymjax._core.failure import NO_FAILURE
from gymjax._core.nesting import held_states
from gymjax._core.state import EnvState
from gymjax._core.stream import Stream
from gymjax._core.timestep import TimeStep, mark_failed
from gymjax._pytree.struct import struct

WITH_MEMORY = ("initial_memory", "on_reset", "on_action", "on_step")
NAMES = ("observation", "action", "reward", *WITH_MEMORY)
# The part of a lane's stream from which its wrappers draw, counted down by their slots.
_DOMAIN = 0xFFFFFF00


@attrs.frozen
class Event:
    """A reset or step of the wrapped env, as a wrapper sees it.

    Under automatic resets every lane runs every handler, but the event only took place where
    `mask` holds (None is everywhere). `state` is the wrapped env's, and `action` the wrapper's.
    """

    timestep: TimeStep
    state: EnvState
    mask: Any = None
    action: Any = None

    @property
    def counts(self) -> jax.Array:
        """Whether it took place, in a lane that has not failed."""
        healthy = self.state.failure == NO_FAILURE
        return healthy if self.mask is None else healthy & self.mask


@struct
class Slot:
    """A wrapper's memory, and the number of keys that its hooks have had since a seeded reset.

    The lane's stream alone would not do: that of a host env stands still.
    """

    memory: Any
    draws: jax.Array

    def rewound(self) -> "Slot":
        return Slot(self.memory, jnp.zeros_like(self.draws))

    def followed_by(self, memory: Any) -> "Slot":
        return Slot(memory, self.draws + np.uint32(1))


def overridden(cls: type, base: type, names: Sequence[str]) -> tuple[str, ...]:
    """Those of `names` for which `cls` has another method than `base`."""
    return tuple(name for name in names if getattr(cls, name) is not getattr(base, name))


def require_none(cls: type, base: type, names: Sequence[str], parent: str) -> None:
    """Raise if `cls` overrides one of `names`, which `parent` never uses."""
    if found := overridden(cls, base, names):
        raise TypeError(
            f"{cls.__name__} defines {found[0]}, which {parent} never uses. Derive a wrapper "
            f"directly from gymjax.wrappers.Wrapper, and override any of {', '.join(NAMES)}, "
            "reset and step."
        )


def first_slot(wrapper: Any) -> Slot:
    return Slot(wrapper.initial_memory(), jnp.uint32(0))


def slot_under_way(wrapper: Any, state: EnvState, like: TimeStep) -> Slot:
    """The slot after a reset whose timestep is not known."""

    def started(timestep: TimeStep) -> Slot:
        return after_reset(wrapper, first_slot(wrapper), Event(timestep, state))[0]

    unknown = jax.tree.map(lambda spec: jnp.zeros((1, *spec.shape), spec.dtype), like)
    jax.eval_shape(jax.vmap(started), unknown)  # So that only `out_axes` can fail below.
    try:
        return jax.vmap(started, out_axes=None)(unknown)
    except ValueError:
        raise NotImplementedError(
            f"state_from cannot tell the memory of {type(wrapper).__name__}, whose on_reset "
            "reads the episode's first timestep."
        ) from None


def before_step(wrapper: Any, state: EnvState, data: Any, action: Any) -> tuple[EnvState, Any, Any]:
    """The wrapped env's state, the wrapper's data, and the wrapped env's action."""
    passed = action
    if wrapper._has_memory:
        memory, passed = _on_action(wrapper, _key(state.stream, wrapper, data), data.memory, action)
        cast = jax.tree.map(lambda old, new: jnp.asarray(new, old.dtype), data.memory, memory)
        data = data.followed_by(cast)
    passed = wrapper.action(passed)
    if passed is not action:
        path = f"the action from {type(wrapper).__name__}"
        state, passed = wrapper.env._admit(state, passed, path)
    return state, data, passed


def after_reset(wrapper: Any, slot: Slot | None, event: Event) -> tuple[Any, TimeStep]:
    timestep = mapped = _mapped(wrapper, event.timestep)
    if slot is not None:
        result = wrapper.on_reset(_key(event.state.stream, wrapper, slot), slot.memory, mapped)
        memory, timestep = native.validated(wrapper, "on_reset", result, "memory")
        first = TimeStep(timestep.obs, info=timestep.info)
        memory, timestep = _layout(wrapper, mapped).fit(memory, first, "on_reset")
        slot = slot.followed_by(memory)
    elif timestep.reward is not event.timestep.reward:
        timestep = attrs.evolve(timestep, reward=jnp.zeros_like(timestep.reward))
    return slot, _still_failed(timestep, event)


def after_step(wrapper: Any, slot: Slot | None, event: Event) -> tuple[Any, TimeStep]:
    timestep = mapped = _mapped(wrapper, event.timestep)
    if slot is not None:
        key = _key(event.state.stream, wrapper, slot)
        result = wrapper.on_step(key, slot.memory, event.action, mapped)
        result = native.validated(wrapper, "on_step", result, "memory")
        memory, timestep = _layout(wrapper, mapped).fit(*result, "on_step")
        slot = slot.followed_by(memory)
    return slot, _still_failed(timestep, event)


def _mapped(wrapper: Any, timestep: TimeStep) -> TimeStep:
    obs, reward = wrapper.observation(timestep.obs), wrapper.reward(timestep.reward)
    for name, old, new in [("observation", timestep.obs, obs), ("reward", timestep.reward, reward)]:
        if new is None and old is not None:
            raise TypeError(f"Expected {type(wrapper).__name__}.{name} to return one, got None.")
    if obs is not timestep.obs:
        obs = native.in_space_dtypes(wrapper.observation_space, obs)
    if reward is not timestep.reward:
        reward = jnp.asarray(reward, timestep.reward.dtype)
    return attrs.evolve(timestep, obs=obs, reward=reward)


def _still_failed(timestep: TimeStep, event: Event) -> TimeStep:
    """A hook that changes the reward must not hide the NaN of a failed lane."""
    is_changed = timestep.reward is not event.timestep.reward
    return mark_failed(timestep, event.state.failure) if is_changed else timestep


def _on_action(wrapper: Any, key: jax.Array, memory: Any, action: Any) -> tuple[Any, Any]:
    result = wrapper.on_action(key, memory, action)
    if not (isinstance(result, tuple) and len(result) == 2):
        raise TypeError(f"Expected {type(wrapper).__name__}.on_action to return (memory, action).")
    native.require_same_shapes(memory, result[0], "memory", "on_action")
    return result


def _key(stream: Stream, wrapper: Any, slot: Slot) -> jax.Array:
    own = Stream(*stream.block(np.uint32(_DOMAIN - wrapper._wrapper_slots), slot.draws))
    return own.key(0)


def _layout(wrapper: Any, timestep: TimeStep) -> native.NativeTypes:
    """The types that hold whatever the hooks return, given timesteps like this one."""
    like = jax.tree.map(lambda x: jax.ShapeDtypeStruct(jnp.shape(x), jnp.result_type(x)), timestep)
    return native.layout_of(wrapper, like, _find_layout)


def _find_layout(wrapper: Any, like: TimeStep) -> native.NativeTypes:
    def start(timestep: TimeStep) -> tuple[Any, TimeStep]:
        result = wrapper.on_reset(jax.random.key(0), wrapper.initial_memory(), timestep)
        return native.validated(wrapper, "on_reset", result, "memory")

    def advance(memory: Any, action: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        key = jax.random.key(0)
        acted, _ = _on_action(wrapper, key, memory, action)
        stepped = wrapper.on_step(key, acted, action, timestep)
        stepped, timestep = native.validated(wrapper, "on_step", stepped, "memory")
        native.require_same_shapes(memory, stepped, "memory", "on_step")
        restarted, _ = wrapper.on_reset(key, stepped, like_zeros())
        native.require_same_shapes(memory, restarted, "memory", "a later on_reset")
        return jax.tree.map(_widest, acted, stepped, restarted), timestep

    def like_zeros() -> TimeStep:
        return jax.tree.map(jnp.zeros_like, like)

    first, action = jax.eval_shape(start, like), action_spec(wrapper.action_space)
    if held_states(first[0]):
        raise TypeError(
            f"The memory of {type(wrapper).__name__} holds the state of an env, whose failures "
            "would be lost. To combine several envs, write a native env."
        )
    return native.widest_layout(
        first, lambda memory: jax.eval_shape(advance, memory, action, like), "memory", "on_step"
    )


def _widest(first: Any, *others: Any) -> Any:
    dtypes = {jnp.asarray(leaf).dtype for leaf in (first, *others)}
    return first if len(dtypes) == 1 else jnp.asarray(first, jnp.result_type(first, *others))
