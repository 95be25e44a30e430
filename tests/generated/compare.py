"""Judging one generated env: its rollout by each code generator, against CPython."""

import functools
import itertools
import time
import traceback
import zlib
from typing import NamedTuple

import numpy as np

import gymjax
from gymjax._compiler.codegen.llvm import handler
from gymjax._compiler.rules.ndarray.casting import TOO_WIDE
from tests.generated import compiled, original
from tests.generated.compiled import LANES, STEPS
from tests.generated.probe import Extremes, probed
from tests.generated.rounding import LIBERAL, STRICT, Rounding
from tests.generated.writer import NUM_ACTIONS

KERNEL, XLA = "kernel", "xla"
GENERATORS = (KERNEL, XLA) if handler.IS_SUPPORTED else (XLA,)
AGREES, RAISES_ALIKE, LIMIT = "agrees", "agrees, and some lanes raise alike", "stops at a limit"
REFUSED, FAULT = "refused", "fault"
# How far XLA may be from a run that takes its liberties, in units of `eps`.
_TOLERANCE = 4
_ATTEMPTS = 300


class Verdict(NamedTuple):
    """`steps` were compared and found equal.

    Of XLA's lanes, so many were `rounded` otherwise than Python's. In so many more, the `ties`,
    that has changed an integer, a flag or an exception.
    """

    outcome: str
    detail: str = ""
    steps: int = 0
    rounded: int = 0
    ties: int = 0
    seconds: float = 0


def judge(source, directory, generators=GENERATORS, quick=False):
    """The verdicts on the module `source`, which is written to a file in `directory` meanwhile.

    With `quick`, the program of the XLA generator is not optimised. The kernel's always is.
    """
    verdicts = {}
    with original.imported(source, directory) as module:
        trial = _Trial(source, module)
        for generator in generators:
            start = time.process_time()
            verdict = _guarded(trial.verdict, generator, quick and generator == XLA)
            verdicts[generator] = verdict._replace(seconds=round(time.process_time() - start, 2))
    return verdicts


def _guarded(function, *arguments):
    try:
        return function(*arguments)
    except gymjax.CompileError as error:
        if error.kind != "bug":
            return Verdict(REFUSED, f"{error.cause}\n{error}")
        return Verdict(FAULT, f"{error}\n{_trace_of(error.__cause__)}")
    except Exception as error:
        return Verdict(FAULT, f"{error!r}\n{_trace_of(error)}")


def _trace_of(error):
    return "".join(traceback.format_exception(error, limit=-8))


class _Trial:
    """The generators share the front end's work, and Python's run on the first one's draws."""

    def __init__(self, source, module):
        self._source, self._module = source, module
        generator = np.random.default_rng(zlib.crc32(source.encode()))
        self._seeds = generator.integers(2**32, size=(2, LANES), dtype=np.uint32)
        self._actions = generator.integers(NUM_ACTIONS, size=(STEPS, LANES), dtype=np.int32)
        self._env, self._refusal, self._expected = None, None, {}
        self._rounding = Rounding()

    def verdict(self, generator, quick):
        rollout = compiled.Rollout(self._wrapped(generator), self._seeds, self._actions, quick)
        lanes = []
        for lane in range(LANES):
            found = [rollout.step(number, lane) for number in range(STEPS + 1)]
            run = functools.partial(self._run, rollout, lane)
            if lane not in self._expected:
                self._expected[lane] = list(run(self._module.Generated))
            verdict = self._follow(found, self._expected[lane], _same_bits)
            if verdict.outcome == FAULT and generator == XLA:
                verdict = self._explained(found, run, self._expected[lane])
            if verdict.outcome == LIMIT and not verdict.ties:
                verdict = self._justified(verdict, run)
            if verdict.outcome == FAULT:
                return Verdict(FAULT, f"{verdict.detail}\nIn step {verdict.steps} of lane {lane}.")
            lanes.append(verdict)
        worst = max(lanes, key=lambda each: (AGREES, RAISES_ALIKE, LIMIT).index(each.outcome))
        return Verdict(*worst[:2], *map(sum, zip(*(each[2:] for each in lanes), strict=True)))

    def _wrapped(self, generator):
        if self._refusal:
            raise self._refusal
        try:
            self._env = self._env or compiled.wrap(self._module)
        except gymjax.CompileError as error:
            self._refusal = error
            raise
        return compiled.without_kernel(self._module, self._env) if generator == XLA else self._env

    def _run(self, rollout, lane, make_env):
        def draws(number, is_reset):
            return rollout.draws(number, lane, is_reset) if "np_random" in self._source else []

        return original.steps(make_env, self._actions[:, lane], draws)

    def _follow(self, found, expected, agree):
        """The verdict on one lane, with the number of the step at which it ends."""
        dropped = self._env._program.dropped_info
        for number, (ours, theirs) in enumerate(zip(found, expected, strict=False)):
            if _is_limit(ours.error):
                return Verdict(LIMIT, str(ours.error), number)
            if type(ours.error).__name__ != type(theirs.error).__name__:
                text = f"Python raises {theirs.error!r}, and the compiled env {ours.error!r}."
                return Verdict(FAULT, text, number)
            if ours.error:
                return Verdict(RAISES_ALIKE, type(ours.error).__name__, number)
            for name in {**theirs.fields, **ours.fields}:
                pair = ours.fields.get(name), theirs.fields.get(name)
                if name not in dropped and (text := _difference(name, *pair, agree)):
                    return Verdict(FAULT, text, number)
        return Verdict(AGREES, steps=STEPS)

    @functools.cached_property
    def _rounding_env(self):
        return probed(self._source, self._rounding)

    def _explained(self, found, run, expected):
        """Search for a way of rounding, with a seed for each step, in which Python gets `found`."""
        rounding = self._rounding

        def attempt(seeds):
            def seeded():
                steps = run(self._rounding_env)
                for seed in seeds:
                    rounding.choose_by(seed)
                    yield next(steps)

            rounding.restart()
            return self._follow(found, seeded(), lambda *x: _near(*x, rounding.had_choice))

        seeds = [STRICT] * len(found)
        best = attempt(seeds)
        if not (had_choice := rounding.had_choice):
            # Then XLA's draws must be the kernel's too.
            best = self._follow(found, expected, functools.partial(_near, had_choice=False))
        for seed in range(LIBERAL, _ATTEMPTS):
            if best.outcome != FAULT or not had_choice:
                break
            # An earlier step may have come near enough by a wrong choice.
            kept = max(best.steps - (0, 0, 1, 0, STEPS)[seed % 5], 0) if seed > LIBERAL else 0
            tried = seeds[:kept] + [seed] * (len(found) - kept)
            verdict = attempt(tried)
            if verdict.outcome != FAULT or verdict.steps > best.steps:
                best, seeds = verdict, tried
        is_tie = self._follow(found, expected, _same_course).outcome == FAULT
        return best._replace(rounded=int(not is_tie), ties=int(is_tie))

    def _justified(self, verdict, run):
        """Python must come near the limit that is blamed. Temporaries can be twice as long."""
        extremes = Extremes()
        list(itertools.islice(run(probed(self._source, extremes)), verdict.steps + 1))
        if TOO_WIDE in verdict.detail and not extremes.is_too_wide:
            cause = "Every integer fits in 64 bits"
        elif "its capacity" in verdict.detail and (
            extremes.longest < (self._module.CAPACITY or 64) // 2
        ):
            cause = f"No container has more than {extremes.longest} items"
        else:
            return verdict
        return verdict._replace(outcome=FAULT, detail=f"{cause}, but: {verdict.detail}")


def _is_limit(failure):
    """The grammar's loops are short, so that limit would be a fault."""
    is_named = any(words in str(failure) for words in ("capacities=", TOO_WIDE))
    return is_named or isinstance(failure, NotImplementedError)


def _difference(name, found, expected, agree):
    if found is None or expected is None or found.shape != expected.shape:
        return f"{name} is {found}, but the original has {expected}."
    if (alike := agree(name, found, expected)).all():
        return None
    index = np.unravel_index(alike.argmin(), alike.shape)
    where = f"{name}{[int(i) for i in index] or ''}"
    return f"{where} is {found[index]!s}, but the original has {expected[index]!s}."


def _as_given_out(expected, found):
    with np.errstate(all="ignore"):
        return expected.astype(found.dtype) if found.dtype.kind == "f" else expected


def _same_bits(name, found, expected):
    """But all NaNs count as one."""
    expected = _as_given_out(expected, found)
    is_equal = (found == expected) & (np.signbit(found) == np.signbit(expected))
    return is_equal | (np.isnan(found) & np.isnan(expected))


def _near(name, found, expected, had_choice):
    """Without a choice of rounding, XLA may only flush an output or drop the sign of a zero."""
    if not _is_continuous(name, found):
        return found == expected
    limits = np.finfo(found.dtype)
    relative = _TOLERANCE * limits.eps * had_choice
    with np.errstate(all="ignore"):
        return np.isclose(found, _as_given_out(expected, found), relative, limits.tiny, True)


def _same_course(name, found, expected):
    return (found == expected) | _is_continuous(name, found)


def _is_continuous(name, found):
    """An observation holds checksums, which are whole numbers."""
    return found.dtype.kind == "f" and not name.endswith("obs")
