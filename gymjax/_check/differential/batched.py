"""Showing that the program which users run, batched and with no log, agrees with the recording."""

from collections.abc import Iterator, Sequence

import jax

from gymjax._check.differential.actions import stacked
from gymjax._check.differential.lockstep import Kind, Lockstep
from gymjax._check.differential.recorded import BATCH, Call, Outcome, Recorded
from gymjax._check.differential.rounding import FAILURE, is_tie
from gymjax._check.fields import GROSS_ERROR, Difference, differences

_SAMPLE = BATCH // 2
_REFERENCE = "the program that was compared with the original"


def shipped_difference(run: Lockstep, seed: int) -> str | None:
    """Repeat calls of `run` under vmap, with automatic resets; describe the first difference."""
    recorded = run.recorded
    steps = _spread([call for call in run.calls if call.action is not None], _SAMPLE)
    steps += _spread(run.endings, _SAMPLE // 2)
    if not steps:
        return None
    # Where 32 bits were seen to lose digits, optimised code may lose other ones.
    lost = [f.error for f in run.findings if f.kind is Kind.PRECISION and f.error < GROSS_ERROR]
    tolerance = max(recorded.tolerance, 4 * max(lost, default=0.0))
    for call, found, expected in _outcomes(recorded, steps, seed):
        if found.failure != expected.failure:
            text = f"the failure is {found.failure}, but {_REFERENCE} has {expected.failure}."
            fields, unlike = {}, [Difference(FAILURE, text)]
        elif found.failure:
            continue
        else:
            fields, reference = recorded.fields(found), recorded.fields(expected)
            unlike = differences(fields, reference, tolerance, _REFERENCE)
        if unlike and not is_tie(recorded, call, fields, unlike):
            method = "a reset" if call.action is None else f"a step with action {call.action}"
            return f"Under jit and vmap, in {method}, {unlike[0].text}"
    return None


def _spread(calls: Sequence[Call], count: int) -> list[Call]:
    return list(calls[:: max(1, -(-len(calls) // count))])


def _outcomes(
    recorded: Recorded, steps: list[Call], seed: int
) -> Iterator[tuple[Call, Outcome, Outcome]]:
    """Each call with its shipped outcome and its recorded one."""
    inputs = [(recorded.state_for(call), recorded.narrowed(call.action)) for call in steps]
    states, actions = stacked((inputs * BATCH)[:BATCH])
    results = recorded.start_batch(seed, 0), recorded.step_batch(states, actions)
    for row, step in enumerate(steps):
        start, (state, last, first) = jax.tree.map(lambda leaf, row=row: leaf[row, ...], results)
        call = Call(None, start[0].stream, None, recorded.options is not None)
        yield call, recorded.outcome(*start, is_step=False), recorded(call)
        found, expected = recorded.outcome(state, last, is_step=True), recorded(step)
        if expected.failure or not (last.terminated or last.truncated):
            yield step, found, expected
            continue
        # The state has been reset already, so it is compared after the recorded reset.
        yield step, found._replace(values=expected.values, failure=None), expected
        if expected.outputs["terminated"] or expected.outputs["truncated"]:
            reset = Call(expected.values, state.stream)
            yield reset, recorded.outcome(state, first, is_step=False), recorded(reset)
