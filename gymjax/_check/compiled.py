"""Comparing a compiled env with its original, and putting what was found into words."""

import os
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from gymjax._check.lockstep import GROSS_ERROR, LAST_STEPS, Finding, Kind, Lockstep
from gymjax._check.long_run import long_run_departure
from gymjax._check.recorded import Recorded
from gymjax._check.report import Report
from gymjax._check.shipped import shipped_difference
from gymjax._compiler.errors import Location
from gymjax._compiler.program.env import CompiledEnv
from gymjax._core.clone import clone

_NEEDS_X64 = 'This env needs 64-bit mode, jax.config.update("jax_enable_x64", True).'
# The long run has this many steps for each one that is compared with the original.
_LONG_RUN = 100
# Rounding that changes more than this share of the calls is no longer an odd tie.
_OFTEN = 0.05
_LISTED_BRANCHES = 10
_OPENINGS = {
    Kind.LIMIT: "The compiled env stops at a limit of its own",
    Kind.UNREAD: "Part of the state could not be compared",
    Kind.UNRECORDED: "The original could not be replayed",
    Kind.TIE: "Rounding decides the result, as at a threshold,",
    Kind.OUTSIDE: "The observation is outside its space, as is the original's,",
}


def check_compiled(
    env: CompiledEnv, num_steps: int, num_envs: int, seed: int, params: Any, options: Any
) -> Report:
    """Compare `env` with its original in 64-bit mode, and then in the mode that JAX is in."""
    report = Report(env._name)
    precise = Recorded(env, params, options, x64=True)
    runs = [Lockstep(precise, None)]
    if jax.dtypes.canonicalize_dtype(float) != np.float64:
        runs.append(Lockstep(Recorded(env, params, options, x64=False), precise))
    generator = np.random.default_rng(seed)
    for run in runs:
        for lane in range(num_envs):
            run.run_lane(lane, _actions(run.recorded, num_steps, lane, generator), generator)
        _report_findings(run, report)
        if report.ok and not run.compared_steps:
            report.problems.append(f"In {_mode(run)} mode, not one step could be compared.")
        if not report.ok:
            return report
    if difference := shipped_difference(runs[-1]):
        report.problems.append(difference)
        return report
    if len(runs) > 1 and not any(text.startswith(_NEEDS_X64) for text in report.warnings):
        actions = [_actions(precise, num_steps, lane, generator) for lane in range(num_envs)[:2]]
        departure = long_run_departure(precise, actions, _LONG_RUN * num_steps, generator)
        if departure and departure.share > _OFTEN:
            often = f"A running total goes wrong in {departure.share:.0%} of episodes."
            report.warnings.append(f"{_NEEDS_X64} {often}\n{departure.text}")
    modes = " and ".join(_mode(run) for run in runs)
    calls, episodes = sum(len(run.calls) for run in runs), sum(len(run.endings) for run in runs)
    report.notes.insert(
        0,
        f"Compared {calls} steps and resets with the original, in {modes} mode. "
        f"{episodes} episodes ended.",
    )
    _report_branches(runs, report)
    if dropped := precise.program.dropped_info:
        report.notes.append(f"Left out, and so not compared: {', '.join(dropped)}.")
    return report


def _actions(recorded: Recorded, num_steps: int, lane: int, generator: Any) -> list[Any]:
    """Random actions. Odd lanes hold each one for a while, which takes an env further."""
    space = clone(recorded.env.action_space)
    space.seed(int(generator.integers(2**31)))
    actions = [space.sample()]
    while len(actions) < num_steps + LAST_STEPS:
        holds = lane % 2 and generator.random() < 0.9
        actions.append(actions[-1] if holds else space.sample())
    # The original gets exactly the numbers that the compiled env does.
    return jax.tree.map(
        lambda own, narrow: narrow.astype(np.asarray(own).dtype)[() if np.isscalar(own) else ...],
        actions,
        recorded.narrowed(actions),
    )


def _mode(run: Lockstep) -> str:
    return "64-bit" if run.recorded.x64 else "32-bit"


def _report_findings(run: Lockstep, report: Report) -> None:
    found = {kind: [each for each in run.findings if each.kind is kind] for kind in Kind}
    for finding in found[Kind.DIFFERENCE]:
        lines = [f"In {_mode(run)} mode, at {finding.moment}: {finding.text}"]
        lines += [
            f"The original has changed `{name}`, which is not in the state." for name in run.lost
        ]
        report.problems.append("\n".join(lines))
    inexact = found[Kind.PRECISION]
    if not run.recorded.x64 and (inexact or len(found[Kind.TIE]) > _OFTEN * len(run.calls)):
        gross = sum(finding.error > GROSS_ERROR for finding in inexact)
        inexact, found[Kind.TIE] = inexact + found[Kind.TIE], []
        texts = report.problems if gross > _OFTEN * len(run.calls) else report.warnings
        opening = f"{_NEEDS_X64} It departs from the original"
        texts.append(_summary(opening, inexact, run))
    for kind, opening in _OPENINGS.items():
        if found[kind] and not any(text.startswith(opening) for text in report.warnings):
            report.warnings.append(_summary(opening, found[kind], run))
    raised = found[Kind.SAME_EXCEPTION]
    if raised and run.recorded.x64:
        opening = "The original raises, and the compiled env fails alike,"
        report.warnings.append(_summary(opening, raised, run))


def _summary(opening: str, findings: Sequence[Finding], run: Lockstep) -> str:
    count, first = len({finding.moment for finding in findings}), findings[0]
    return (
        f"{opening} in {count} of {len(run.calls)} calls in {_mode(run)} mode.\n"
        f"At {first.moment}: {first.text}"
    )


def _report_branches(runs: Sequence[Lockstep], report: Report) -> None:
    branches = [branch for run in runs for branch in run.recorded.branches.items()]
    reached = {where[:2] for where, taken in branches if taken}
    missed = {where[:2]: where for where, _ in sorted(branches) if where[:2] not in reached}
    if not missed:
        return
    lines = [f"Never reached {len(missed)} of {len(missed) + len(reached)} run-time branches:"]
    lines += [_show_line(where) for where in list(missed.values())[:_LISTED_BRANCHES]]
    if len(missed) > _LISTED_BRANCHES:
        lines.append(f"and {len(missed) - _LISTED_BRANCHES} more")
    report.notes.append("\n".join(lines))


def _show_line(where: Location) -> str:
    return f"{os.path.basename(where.file)}:{where.line}: {where.text}"
