"""Comparing a compiled env with its original, and putting what was found into words."""

import os
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from gymjax._check.differential.actions import lane_actions
from gymjax._check.differential.batched import shipped_difference
from gymjax._check.differential.lockstep import LAST_STEPS, Finding, Kind, Lockstep
from gymjax._check.differential.long_run import long_run_departure
from gymjax._check.differential.recorded import Recorded, recorded_for
from gymjax._check.free_runs.comparison import FALSE_ALARMS, compare_free_runs
from gymjax._check.report import Report
from gymjax._compiler.program.env import CompiledEnv
from gymjax._compiler.program.explain import name_of
from gymjax._core.failure import ENDLESS_LOOP
from gymjax._process.dry_run import dry_run

_NEEDS_X64 = 'This env needs 64-bit mode, jax.config.update("jax_enable_x64", True).'
# The long run has this many steps for each one that is compared with the original.
_LONG_RUN = 100
# Rounding that changes more than this share of the calls is no longer an odd tie.
_OFTEN = 0.05
# Nor is it if it changes an output in more calls than chance would: these, and some per operation.
_ODD_TIES, _TIES_PER_OPERATION = 2, 1e-5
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
    """Compare `env` with its original: call by call, and then in free runs."""
    report, generator = Report(name_of(env._original)), np.random.default_rng(seed)
    precise = recorded_for(env, params, options, x64=True)
    runs = [Lockstep(precise, None)]
    if jax.dtypes.canonicalize_dtype(float) != np.float64:
        runs.append(Lockstep(recorded_for(env, params, options, x64=False), precise))
    with dry_run():
        for run in runs:
            _run_in_lockstep(run, num_steps, num_envs, generator)
            _report_findings(run, report, is_users_mode=run is runs[-1])
            if report.ok and not run.compared_steps:
                report.problems.append(f"In {_mode(run)} mode, not one step could be compared.")
            if not report.ok:
                return report
        if difference := shipped_difference(runs[-1], int(generator.integers(2**31))):
            report.problems.append(difference)
            return report
        modes = " and ".join(_mode(run) for run in runs)
        calls, ends = sum(len(run.calls) for run in runs), sum(len(run.endings) for run in runs)
        report.notes.append(
            f"Compared {calls} steps and resets with the original, in {modes} mode. "
            f"{ends} episodes ended."
        )
        _report_branches(runs, report)
        _report_free_runs([run.recorded for run in runs], num_steps, num_envs, seed, report)
    if report.ok and len(runs) > 1:
        _report_long_run(precise, num_steps, generator, report)
    if dropped := precise.program.dropped_info:
        report.notes.append(f"Left out, and so not compared: {', '.join(dropped)}.")
    return report


def _run_in_lockstep(run: Lockstep, num_steps: int, num_envs: int, generator: Any) -> None:
    for lane in range(num_envs):
        actions = lane_actions(run.recorded, num_steps + LAST_STEPS, lane, generator)
        if not lane:
            run.recorded.compile(actions[0])
        run.run_lane(lane, actions, generator)


def _report_free_runs(
    modes: list[Recorded], num_steps: int, num_envs: int, seed: int, report: Report
) -> None:
    """The last of the `modes` is the user's. The first tells whether 32 bits are to blame."""
    if any(ENDLESS_LOOP in text for text in report.warnings):
        report.notes.append("Free runs were not compared, since the original might never end one.")
        return
    found = compare_free_runs(modes[-1], num_steps, num_envs, seed)
    if found.differences:
        lines = ["In free runs, the compiled env is unlike the original.", *found.differences]
        if (
            len(modes) > 1
            and not compare_free_runs(modes[0], num_steps, num_envs, seed).differences
        ):
            lines[0] = f"{_NEEDS_X64} {lines[0]}"
        report.problems.append("\n".join(lines))
    report.warnings += [f"The free runs are incomplete. {text}" for text in found.obstacles]
    if found.notes:
        opening = f"Compared free runs, with a chance of a false alarm below {FALSE_ALARMS:.2%}:"
        report.notes.append("\n".join([opening, *found.notes]))


def _report_long_run(precise: Recorded, num_steps: int, generator: Any, report: Report) -> None:
    actions = [lane_actions(precise, num_steps, lane, generator) for lane in range(2)]
    departure = long_run_departure(precise, actions, _LONG_RUN * num_steps, generator)
    if not departure or departure.share <= _OFTEN:
        return
    often = f"A running total goes wrong in {departure.share:.0%} of episodes."
    if departure.is_silent:
        report.problems.append(f"{_NEEDS_X64} {often}\n{departure.text}")
    elif not any(text.startswith(_NEEDS_X64) for text in report.warnings):
        report.warnings.append(f"{_NEEDS_X64} {often}\n{departure.text}")


def _mode(run: Lockstep) -> str:
    return "64-bit" if run.recorded.x64 else "32-bit"


def _report_findings(run: Lockstep, report: Report, is_users_mode: bool) -> None:
    found = {kind: [each for each in run.findings if each.kind is kind] for kind in Kind}
    for finding in found[Kind.DIFFERENCE]:
        lines = [f"In {_mode(run)} mode, at {finding.moment}: {finding.text}"]
        lines += [
            f"The original has changed `{name}`, which is not in the state." for name in run.lost
        ]
        report.problems.append("\n".join(lines))
    inexact = found[Kind.PRECISION] + found[Kind.TIE]
    gross = [finding for finding in inexact if finding.is_gross]
    by_chance = _ODD_TIES + _TIES_PER_OPERATION * run.recorded.step_cost * len(run.calls)
    opening = f"{_NEEDS_X64} It departs from the original"
    if is_users_mode and len(gross) > min(by_chance, _OFTEN * len(run.calls)) and len(gross) > 1:
        opening = _OPENINGS[Kind.TIE] if run.recorded.x64 else f"{opening} by over 1%"
        report.problems.append(_summary(opening, gross, run))
        found[Kind.TIE] = []
    elif not run.recorded.x64 and (found[Kind.PRECISION] or len(inexact) > _OFTEN * len(run.calls)):
        report.warnings.append(_summary(opening, inexact, run))
        found[Kind.TIE] = []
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
    branches = [branch for run in runs for branch in run.branches.items()]
    reached = {where[:2] for where, taken in branches if taken}
    missed = {where[:2]: where for where, _ in sorted(branches) if where[:2] not in reached}
    if not missed:
        return
    lines = [f"Never reached {len(missed)} of {len(missed) + len(reached)} run-time branches:"]
    for where in list(missed.values())[:_LISTED_BRANCHES]:
        lines.append(f"{os.path.basename(where.file)}:{where.line}: {where.text}")
    if len(missed) > _LISTED_BRANCHES:
        lines.append(f"and {len(missed) - _LISTED_BRANCHES} more")
    report.notes.append("\n".join(lines))
