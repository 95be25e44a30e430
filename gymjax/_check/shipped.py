"""Showing that the program which users run, batched and with no log, agrees with the recording."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from gymjax._check.fields import Difference, differences
from gymjax._check.lockstep import GROSS_ERROR, Kind, Lockstep
from gymjax._check.recorded import Call, Outcome, Recorded
from gymjax._check.rounding import FAILURE, is_tie
from gymjax._core.stream import Stream

_BATCH = 64
_REFERENCE = "the program that was compared with the original"


def shipped_difference(run: Lockstep) -> str | None:
    """Repeat calls of `run` under vmap, with automatic resets; describe the first difference."""
    recorded = run.recorded
    steps = _spread([call for call in run.calls if call.action is not None], _BATCH)
    steps += _spread(run.endings, _BATCH // 2)
    if not steps:
        return None
    # Where 32 bits were seen to lose digits, optimised code may lose other ones.
    lost = [f.error for f in run.findings if f.kind is Kind.PRECISION and f.error < GROSS_ERROR]
    tolerance = max(recorded.tolerance, 4 * max(lost, default=0.0))
    for call, found, expected in _outcomes(recorded, steps):
        if found.failure or expected.failure:
            fields, unlike = {}, _failure_differences(found, expected)
        else:
            fields, reference = recorded.fields(found), recorded.fields(expected)
            unlike = differences(fields, reference, tolerance, _REFERENCE)
        if unlike and not is_tie(recorded, call, fields, unlike):
            method = "a reset" if call.action is None else f"a step with action {call.action}"
            return f"Under jit and vmap, in {method}, {unlike[0].text}"
    return None


def _failure_differences(found: Outcome, expected: Outcome) -> list[Difference]:
    if found.failure == expected.failure:
        return []
    text = f"the failure is {found.failure}, but {_REFERENCE} has {expected.failure}."
    return [Difference(FAILURE, text)]


def _spread(calls: Sequence[Call], count: int) -> list[Call]:
    return list(calls[:: max(1, -(-len(calls) // count))])


def _outcomes(recorded: Recorded, steps: list[Call]) -> Iterator[tuple[Call, Outcome, Outcome]]:
    """Each call with its shipped outcome and its recorded one."""
    env, params = recorded.env, recorded.params

    def lane(state: Any, action: Any) -> tuple:
        start = env._reset(state.stream, params, None, recorded.options)
        return start, env._step_then_reset(state, action, params), state.stream.advance()

    inputs = [(recorded.state_for(call), recorded.narrowed(call.action)) for call in steps]
    batch = jax.tree.map(lambda *leaves: np.stack(leaves), *inputs)
    with jax.enable_x64(recorded.x64):
        results = jax.tree.map(np.asarray, jax.jit(jax.vmap(lane))(*batch))
    for row, step in enumerate(steps):
        start, (state, last, first), stream = jax.tree.map(
            lambda leaf, row=row: leaf[row, ...], results
        )
        call = Call(None, step.stream, None, recorded.options is not None)
        yield call, recorded.outcome(*start, is_step=False), recorded(call)
        yield from _step_outcomes(recorded, step, state, last, first, stream)


def _step_outcomes(
    recorded: Recorded, step: Call, state: Any, last: Any, first: Any, stream: Stream
) -> Iterator[tuple[Call, Outcome, Outcome]]:
    found, expected = recorded.outcome(state, last, is_step=True), recorded(step)
    if expected.failure or not (last.terminated or last.truncated):
        yield step, found, expected
        return
    # The state has been reset already, so it is compared after the recorded reset.
    yield step, found._replace(values=expected.values, failure=None), expected
    if expected.outputs["terminated"] or expected.outputs["truncated"]:
        reset = Call(expected.values, stream)
        yield reset, recorded.outcome(state, first, is_step=False), recorded(reset)
