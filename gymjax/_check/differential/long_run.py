"""Finding what 32 bits do to an env's running totals, far into a long episode.

Single calls cannot show it, since each loses next to nothing. So the 64-bit program, which was
compared with the original, runs twice side by side: with its totals rounded to 32 bits after every
step, and with exact ones. Both get the same draws and share the rest of the state, so chaos does
not part them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gymjax._check.differential.actions import stacked
from gymjax._check.differential.recorded import QUICK_COMPILE, Call, Recorded
from gymjax._check.differential.totals import running_totals
from gymjax._check.fields import GROSS_ERROR
from gymjax._compiler.codegen.xla.fusion_barriers import fusion_barrier
from gymjax._core.failure import NO_FAILURE
from gymjax._core.state import EnvState
from gymjax._core.stream import Stream
from gymjax._pytree.select import select

# A total may lose this share of the way that it has come.
_DRIFT = 1e-3
_INT32 = np.iinfo(np.int32)


class Departure(NamedTuple):
    """The first of those that were found in `share` of the episodes.

    It `is_silent` unless it is an overflow, which fails the lane, or may be a tie by chance.
    """

    share: float
    text: str
    is_silent: bool


class _Lane(NamedTuple):
    """`state` has the rounded totals. `age` counts the steps of the episode."""

    state: EnvState
    exact: list
    travelled: list
    age: Any
    has_departed: Any


class _Step(NamedTuple):
    """`departs` holds at most once in an episode. The rest tells of each total's worst element."""

    departs: Any
    changes_result: Any
    age: Any
    errors: Any
    rounded: Any
    exact: Any


def long_run_departure(
    precise: Recorded, actions: Sequence[list], num_steps: int, generator: np.random.Generator
) -> Departure | None:
    """Run one lane for each list of `actions`, going round it for `num_steps` steps."""
    totals = running_totals(precise, num_steps)
    if not totals:
        return None
    streams = map(Stream, *generator.integers(2**32, size=(2, len(actions)), dtype=np.uint32))
    has_options = precise.options is not None
    starts = stacked([precise.results(Call(None, each, None, has_options))[0] for each in streams])
    batch = stacked([stacked(own) for own in actions])
    if (run := precise.long_runs.get(num_steps)) is None:
        lanes = _LongRun(precise, totals, num_steps).lanes
        run = precise.long_runs[num_steps] = jax.jit(lanes, compiler_options=QUICK_COMPILE)
    with jax.enable_x64(True):
        steps: _Step = jax.device_get(run(starts, batch))
    if not steps.departs.any():
        return None
    at = np.unravel_index(np.where(steps.departs, steps.age, np.inf).argmin(), steps.age.shape)
    worst = steps.errors[at].argmax()
    name, rounded, exact = precise.names[totals[worst]], steps.rounded[at], steps.exact[at]
    if precise.program.variables[totals[worst]].dtype.kind == "i":
        what = f"{name} is {exact[worst]:.0f}, which 32 bits cannot hold."
    else:
        what = f"{name} has added up to {rounded[worst]:.9g} in place of {exact[worst]:.17g}"
        what += ", which changes what happens." if steps.changes_result[at] else "."
    share = steps.departs.sum() / (steps.age == 1).sum()
    errors = steps.errors[steps.departs].max(1)
    has_drifted = ((errors > _DRIFT) & (errors < np.inf)).any()
    # Chance would not put a tie at the same step of two episodes. An early one may only come from
    # rounding a total and not its copy: the free runs have been there with the real program.
    ages = steps.age[steps.departs][errors < np.inf]
    recurs = np.bincount(ages[ages > len(actions[0])], minlength=1).max() > 1
    text = f"At step {steps.age[at]} of an episode, {what}"
    return Departure(share, text, bool(has_drifted or recurs))


class _LongRun:
    def __init__(self, precise: Recorded, totals: list[int], num_steps: int) -> None:
        self._env, self._params = precise.env, precise.params
        self._totals, self._num_steps = totals, num_steps

    def lanes(self, states: EnvState, actions: Any) -> _Step:
        """The result has the axes (lane, step)."""
        starts = jax.vmap(self._start)(states)

        def step(lanes: _Lane, turn: Any) -> tuple[_Lane, _Step]:
            action = jax.tree.map(lambda each: each[:, turn % each.shape[1]], actions)
            lanes, found = jax.vmap(self._compared)(lanes, self._step_both(lanes, action))
            return jax.vmap(_restarted_if_failed)(lanes, starts), found

        found = lax.scan(step, starts, jnp.arange(self._num_steps))[1]
        return jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), found)

    def _start(self, state: EnvState) -> _Lane:
        exact = self._totals_of(state)
        travelled = [jnp.zeros(total.shape) for total in exact]
        return _Lane(self._rounded(state), exact, travelled, jnp.int32(0), jnp.asarray(False))

    def _step_both(self, lanes: _Lane, action: Any) -> tuple:
        """States and timesteps with the axes (lane, side), where the exact side is the second."""
        # One flat batch: under a second vmap, the reset would run at every step.
        batch = jax.tree.map(
            lambda *sides: jnp.concatenate(sides),
            (lanes.state, action),
            (self._with_totals(lanes.state, lanes.exact), action),
        )
        step = jax.vmap(lambda state, own: self._env._step_then_reset(state, own, self._params))
        state, last, _ = step(*batch)
        # XLA would compile the code of an output again for each comparison that reads it.
        results = state, jax.tree.map(fusion_barrier, last)
        return jax.tree.map(lambda leaf: jnp.stack(jnp.split(leaf, 2), axis=1), results)

    def _compared(self, lane: _Lane, results: tuple) -> tuple[_Lane, _Step]:
        (state, last), (twin, _) = (jax.tree.map(lambda x, i=i: x[i], results) for i in (0, 1))
        parted = jnp.any(jnp.array([_differs(*leaf) for leaf in jax.tree.leaves(results)]))

        rounded = self._totals_of(lane.state)
        errors = list(map(_error, rounded, lane.exact, lane.travelled))
        is_wrong = parted | jnp.any(jnp.array([error.max() > _DRIFT for error in errors]))
        worst = [error.argmax() for error in errors]

        def at_worst(values: list) -> Any:
            return jnp.array([v.ravel()[i] for v, i in zip(values, worst, strict=True)], float)

        shown = map(at_worst, (errors, rounded, lane.exact))
        found = _Step(is_wrong & ~lane.has_departed, parted, lane.age + 1, *shown)

        exact = select(parted, self._totals_of(state), self._totals_of(twin))
        travelled = jax.tree.map(
            lambda way, old, new: way + abs(new - old), lane.travelled, lane.exact, exact
        )
        going_on = (lane.age + 1, lane.has_departed | is_wrong)
        age, has_departed = select(last.done, (jnp.int32(0), jnp.asarray(False)), going_on)
        return _Lane(self._rounded(state), exact, travelled, age, has_departed), found

    def _totals_of(self, state: EnvState) -> list:
        return [state.data.leaves[position] for position in self._totals]

    def _with_totals(self, state: EnvState, totals: list) -> EnvState:
        new = dict(zip(self._totals, totals, strict=True))
        leaves = [new.get(position) for position in range(len(state.data.leaves))]
        return EnvState(state.data.updated(leaves), state.stream, state.failure)

    def _rounded(self, state: EnvState) -> EnvState:
        totals = [
            lax.reduce_precision(total, 8, 23) if total.dtype.kind == "f" else total
            for total in self._totals_of(state)
        ]
        return self._with_totals(state, totals)


def _restarted_if_failed(lane: _Lane, start: _Lane) -> _Lane:
    """A failure is for good, and the comparison with the original reports it."""
    again = start._replace(state=EnvState(start.state.data, lane.state.stream, start.state.failure))
    return select(lane.state.failure != NO_FAILURE, again, lane)


def _error(rounded: Any, exact: Any, travelled: Any) -> Any:
    if exact.dtype.kind == "i":
        return jnp.where((exact < _INT32.min) | (exact > _INT32.max), np.inf, 0.0)
    return jnp.nan_to_num(abs(rounded - exact) / jnp.maximum(travelled, 1.0))


def _differs(first: Any, second: Any) -> Any:
    if first.dtype.kind != "f":
        return jnp.any(first != second)
    return jnp.any(abs(first - second) > GROSS_ERROR * jnp.maximum(abs(second), 1.0))
