"""The pure functions behind the Gymnasium adapters: one jitted call for a step or a reset."""

import functools
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gymjax._core.actions import conform_action
from gymjax._core.env import Env
from gymjax._core.failure import NO_FAILURE
from gymjax._core.immutable import Immutable
from gymjax._core.select import select
from gymjax._core.state import EnvState
from gymjax._core.stream import Stream
from gymjax._core.timestep import TimeStep
from gymjax.adapters._transfer import Flat, Packed
from gymjax.wrappers import _cycle
from gymjax.wrappers._base import Wrapper

# The part of a lane's stream that gives the key of a reset without a seed.
_UNSEEDED_DOMAIN = 0xFFFFFFFF
_SITTING_OUT = np.int32(1)
_LOOPS_BECOME_KERNELS = jax.__version_info__ >= (0, 12)


class Lane(NamedTuple):
    """An env's state, and whether its last step ended the episode."""

    state: EnvState
    finished: jax.Array


class Programs(Immutable):
    """For one env, or with `batched` for many. `mode` is that of AutoReset, or None.

    Lanes come and go as `Flat`. Each function returns them, and a `Packed` pair: their timestep,
    and whether any of them has failed. Seeds are given as the two words of a key.
    """

    def __init__(self, env: Env, params: Any, mode: str | None, batched: bool) -> None:
        self.env, self.params, self.mode, self.batched = env, params, mode, batched

    def __deepcopy__(self, memo: dict) -> "Programs":
        return self

    @cached_property
    def step(self) -> Callable:
        """`step(lanes, actions)`, which takes over the memory of `lanes`."""
        step = self._over_lanes(self._step)
        if _LOOPS_BECOME_KERNELS and jax.default_backend() == "cpu":
            step = _in_a_loop_of_one_turn(step)
        return jax.jit(step, donate_argnums=0)

    @cached_property
    def start(self) -> Callable:
        """`start(seeds, options=...)` is the first reset."""
        return self._with_options(self._start)

    @cached_property
    def restart(self) -> Callable:
        """`restart(lanes, mask, seeds, seeded, options=...)` is a later reset."""
        return self._with_options(self._restart)

    @cached_property
    def go_on(self) -> Callable:
        """`go_on(lanes, mask)` is a later reset without seed or options, like an automatic one."""
        return jax.jit(self._over_lanes(self._go_on))

    def _step(self, lane: Lane, action: Any) -> tuple[Lane, TimeStep]:
        state, action = lane.state, conform_action(self.env.action_space, action)
        if self.mode is None:
            state, timestep = self.env._step(state, action, self.params)
        else:
            state = state.push(lane.finished) if self.mode == _cycle.NEXT_STEP else state
            state, timestep = _cycle.step(self.env, self.mode, state, action, self.params)
        return Lane(_cycle.episodic_state(self.mode, state), timestep.done), timestep

    def _start(self, seed: jax.Array, options: Any = None) -> tuple[Lane, TimeStep]:
        state, first = self.env.reset(_key(seed), self.params, options=options)
        return Lane(state, jnp.asarray(False)), first

    def _restart(
        self, lane: Lane, mask: Any, seed: jax.Array, seeded: Any, options: Any = None
    ) -> tuple[Lane, TimeStep]:
        stream = select(seeded, self.env._stream_for(_key(seed)), self._next_stream(lane))
        # No backend acts on a failed lane, so this spares the live envs outside the mask.
        old = attrs.evolve(lane.state, failure=jnp.where(mask, NO_FAILURE, _SITTING_OUT))
        state, first = self.env._reset(stream, self.params, old, options)
        return Lane(_kept(self.env, mask, state, lane.state), lane.finished & ~mask), first

    def _go_on(self, lane: Lane, mask: Any) -> tuple[Lane, TimeStep]:
        stream = select(mask, self._next_stream(lane), lane.state.stream)
        old = attrs.evolve(lane.state, stream=stream)
        state, first = self.env._reset_where(mask, old, self.params)
        return Lane(state, lane.finished & ~mask), first

    def _next_stream(self, lane: Lane) -> Stream:
        # A reset does not advance the stream, so two in a row would start alike.
        return self.env._stream_for(lane.state.stream.key(_UNSEEDED_DOMAIN))

    def _with_options(self, function: Callable) -> Callable:
        jitted = jax.jit(self._over_lanes(function))

        def call(*arguments: Any, options: Any) -> Any:
            if options is None:
                return jitted(*arguments)
            # Options may differ at every call, and jit would compile for each.
            with_options = functools.partial(function, options=options)
            lanes, outputs = self._over_lanes(with_options)(*arguments)
            # Without jit a leaf may be another leaf, or the env's own array, and `step` deletes it.
            return jax.tree.map(jnp.copy, lanes), outputs

        return call

    def _over_lanes(self, function: Callable) -> Callable:
        def call(*arguments: Any) -> tuple[Flat, Packed]:
            trees = [given.tree() if isinstance(given, Flat) else given for given in arguments]
            lanes, timestep = (jax.vmap(function) if self.batched else function)(*trees)
            failed = jnp.any(lanes.state.failure != NO_FAILURE)
            return Flat.of(lanes), Packed.of((timestep, failed))

        return call


@functools.lru_cache(maxsize=32)
def shared(programs: Programs) -> Programs:
    """An equal object that was in use lately, if there is one, so that nothing compiles again."""
    return programs


def _in_a_loop_of_one_turn(step: Callable) -> Callable:
    """The same `step`. XLA makes one kernel of a small loop, where it would otherwise hand dozens
    of tiny ones to its threads: for 4,096 CartPoles that took as long as the work itself.
    """
    step = jax.jit(step)  # So that it is traced once.

    def call(lanes: Flat, actions: Any) -> tuple[Flat, Packed]:
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(step, lanes, actions)[1])
        start = lax.optimization_barrier(np.int32(0)), lanes, blank
        return lax.while_loop(
            lambda carry: carry[0] < 1,
            lambda carry: (carry[0] + 1, *step(carry[1], actions)),
            start,
        )[1:]

    return call


def _kept(env: Env, mask: Any, new: EnvState, old: EnvState) -> EnvState:
    """`new` where `mask` holds. Each wrapper has its say, as lanes may share its statistics."""
    if not isinstance(env, Wrapper):
        return select(mask, new, old)
    (new, changed), (old, unchanged) = env._pop(new), env._pop(old)
    return env._push(_kept(env.env, mask, new, old), env._keep_where(mask, changed, unchanged))


def _key(words: jax.Array) -> jax.Array:
    return jax.random.wrap_key_data(words, impl="threefry2x32")
