"""The three commands."""

import argparse
import contextlib
import warnings
from collections.abc import Callable
from typing import Any

import attrs

from gymjax._check import check
from gymjax._run.build import build_env, build_params
from gymjax._run.run import Progress, execute
from gymjax._run.settings import Settings


@attrs.frozen
class Output:
    """A command's result, as text and as the data for `--json`."""

    text: str
    data: dict[str, Any]
    ok: bool = True


def _run(settings: Settings, namespace: argparse.Namespace, progress: Progress) -> Output:
    result = execute(settings, progress)
    return Output(str(result), attrs.asdict(result))


def _check(settings: Settings, namespace: argparse.Namespace, progress: Progress) -> Output:
    sizes = {name: size for name in ("num_envs", "num_steps") if (size := vars(namespace)[name])}
    progress("compiling", None)
    with contextlib.closing(build_env(settings).env) as env:
        params = build_params(settings, env)
        progress("checking", None)
        report = check(env, params=params, seed=settings.values["seed"], **sizes)
    data = {"env": settings.values["env"], "backend": env.backend, "ok": report.ok}
    findings = {"problems": report.problems, "warnings": report.warnings, "notes": report.notes}
    return Output(str(report), data | findings, report.ok)


def _explain(settings: Settings, namespace: argparse.Namespace, progress: Progress) -> Output:
    if settings.values["params"]:
        cause = "explain lists the env's own values, not these."
        warnings.warn(str(settings.error(("params",), cause)), stacklevel=1)
    progress("compiling", None)
    with contextlib.closing(build_env(settings).env) as env:
        text = env.explain()
    return Output(text, {"env": settings.values["env"], "backend": env.backend, "text": text})


COMMANDS: dict[str, Callable[[Settings, argparse.Namespace, Progress], Output]] = {
    "run": _run,
    "check": _check,
    "explain": _explain,
}
