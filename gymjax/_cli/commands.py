"""The three commands."""

import argparse
import contextlib
import warnings
from collections.abc import Callable
from typing import Any

import attrs

from gymjax._check import check
from gymjax._run.build import build_env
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
    _warn_of_params(settings)
    progress("compiling", None)
    with contextlib.closing(build_env(settings).env) as env:
        progress("checking", None)
        report = check(env, seed=settings.values["seed"], **sizes)
    data = {"env": settings.values["env"], "backend": env.backend, "ok": report.ok}
    findings = {"problems": report.problems, "warnings": report.warnings, "notes": report.notes}
    return Output(str(report), data | findings, report.ok)


def _explain(settings: Settings, namespace: argparse.Namespace, progress: Progress) -> Output:
    _warn_of_params(settings)
    progress("compiling", None)
    with contextlib.closing(build_env(settings).env) as env:
        text = env.explain()
    return Output(text, {"env": settings.values["env"], "backend": env.backend, "text": text})


def _warn_of_params(settings: Settings) -> None:
    if settings.values["params"]:
        cause = "only `gymjax run` applies these. This is about the env with its own values."
        warnings.warn(str(settings.error(("params",), cause)), stacklevel=1)


COMMANDS: dict[str, Callable[[Settings, argparse.Namespace, Progress], Output]] = {
    "run": _run,
    "check": _check,
    "explain": _explain,
}
