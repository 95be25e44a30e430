"""Judging one generated env: its compiled rollouts, in both precisions, against CPython."""

import collections
import sys
import traceback
import warnings
import zlib
from typing import NamedTuple

import numpy as np

import gymjax
from gymjax._check.differential.replay import Replay, WrongDraw
from gymjax._check.fields import differences, output_fields
from gymjax._compiler.rules.random import draws
from gymjax._compiler.rules.random.generators import GENERATOR
from gymjax._core.info import unmasked
from tests.generated import original
from tests.generated.compiled import LANES, STEPS, roll_out
from tests.generated.writer import NUM_ACTIONS

AGREES, RAISES_ALIKE, LIMIT = "agrees", "agrees, and some lanes raise alike", "stops at a limit"
REFUSED, FAULT = "refused", "fault"
_CONTAINERS = (list, collections.deque, dict, set)


class Verdict(NamedTuple):
    """`steps` were compared and found equal, in both precisions together."""

    outcome: str
    detail: str = ""
    steps: int = 0


class Mismatch(Exception):
    """The compiled env did something that is not allowed."""


def judge(source, directory):
    """The verdict on the module `source`, which is written to a file in `directory` meanwhile."""
    with original.imported(source, directory) as module:
        try:
            return _judge(module, source)
        except gymjax.CompileError as error:
            if error.kind != "bug":
                return Verdict(REFUSED, f"{error.cause}\n{error}")
            return Verdict(FAULT, f"{error}\n{_trace_of(error.__cause__)}")
        except Mismatch as mismatch:
            return Verdict(FAULT, str(mismatch))
        except Exception as error:
            return Verdict(FAULT, f"{error!r}\n{_trace_of(error)}")


def _trace_of(error):
    return "".join(traceback.format_exception(error, limit=-8))


def _judge(module, source):
    capacities = module.CAPACITY and {"*": module.CAPACITY}
    # The original runs under this filter too.
    with warnings.catch_warnings(action="ignore"):
        env = gymjax.wrap(module.Generated(), backend="jax", capacities=capacities)
    generator = np.random.default_rng(zlib.crc32(source.encode()))
    seeds = generator.integers(2**32, size=(2, LANES), dtype=np.uint32)
    actions = generator.integers(NUM_ACTIONS, size=(STEPS, LANES), dtype=np.int32)
    # Both precisions draw alike, but for low bits that the grammar never looks at.
    narrow = roll_out(env, seeds, actions, x64=False, record="np_random" in source)
    wide = roll_out(env, seeds, actions, x64=True, record=False)
    endings, steps = {}, 0
    for number in range(LANES):
        lane = _Lane(module, env, number, actions[:, number], narrow.draws)
        for mode, rollout in (("32-bit", narrow), ("64-bit", wide)):
            verdict = lane.compare(rollout, mode)
            endings[verdict.outcome] = verdict.detail
            steps += verdict.steps
    outcome = next(each for each in (LIMIT, RAISES_ALIKE, AGREES) if each in endings)
    return Verdict(outcome, endings[outcome], steps)


class _Lane:
    """One lane of the original, which makes each call when it is first asked for it."""

    def __init__(self, module, env, number, actions, draws):
        self._module, self._env, self._number = module, env, number
        self._actions, self._draws = actions, draws
        self._original = module.Generated()
        self._original.np_random = GENERATOR
        self._calls = {}

    def compare(self, rollout, mode):
        for step in range(-1, STEPS):
            codes, timesteps = rollout.first if step < 0 else rollout.steps
            index = self._number if step < 0 else (step, self._number)
            try:
                ending = self._compare_step(step, int(codes[index]), timesteps, index)
            except (Mismatch, WrongDraw) as error:
                raise Mismatch(
                    f"{error}\nIn {mode} mode, step {step} of lane {self._number}."
                ) from None
            if ending:
                return ending._replace(steps=max(step, 0))
        return Verdict(AGREES, steps=STEPS)

    def _compare_step(self, step, code, timesteps, index):
        """A verdict if the lane ends here."""
        failure = self._env._exception(code, ()) if code else None
        if failure and _is_limit(failure):
            return self._judge_limit(step, failure)
        calls = self._calls_of(step)
        error = calls[-1].error
        if error or failure:
            if type(error).__name__ != type(failure).__name__:
                raise Mismatch(f"Python raises {error!r}, and the compiled env {failure!r}.")
            return Verdict(RAISES_ALIKE, type(error).__name__)
        if not all(call.is_exact for call in calls):
            return Verdict(AGREES)
        info = _lane_of(timesteps.info, index)
        final_obs, final_info = info.pop("final_obs"), info.pop("final_info")
        del info["_final_obs"], info["_final_info"]
        latest = (timesteps.obs[index], unmasked(info))
        if step >= 0:
            middle = [
                p[index] for p in (timesteps.reward, timesteps.terminated, timesteps.truncated)
            ]
            obs, info = (final_obs, unmasked(final_info)) if calls[0].done else latest
            self._require_equal((obs, *middle, info), calls[0])
        if step < 0 or calls[0].done:
            self._require_equal(latest, calls[-1])
        return None

    def _require_equal(self, results, call):
        found = output_fields(self._env.observation_space, results)
        dropped = self._env._program.dropped_info
        expected = {name: field for name, field in call.fields.items() if name not in dropped}
        if unlike := differences(found, expected, tolerance=0):
            raise Mismatch("\n".join(each.text for each in unlike))

    def _calls_of(self, step):
        """The original's step, and its reset if one is due."""
        if step not in self._calls:
            calls = [self._call(step, is_reset=False)] if step >= 0 else []
            if step < 0 or calls[0].done:
                calls.append(self._call(step, is_reset=True))
            self._calls[step] = calls
        return self._calls[step]

    def _call(self, step, is_reset):
        replay = Replay(self._draws(step, self._number, is_reset), tolerance=0)
        token = draws.replay.set(replay)
        try:
            call = original.call(self._original, None if is_reset else self._actions[step])
        finally:
            draws.replay.reset(token)
        if not call.error:
            replay.finish()
        return call

    def _judge_limit(self, step, failure):
        """Python must come near a capacity that is blamed. Temporaries can be twice as long."""
        if "its capacity" in str(failure):
            longest = self._longest_container(step)
            if longest < (self._module.CAPACITY or 64) // 2:
                raise Mismatch(f"No container has more than {longest} items, but: {failure}")
        return Verdict(LIMIT, str(failure))

    def _longest_container(self, last_step):
        again = _Lane(self._module, self._env, self._number, self._actions, self._draws)
        longest = 0

        def measure(frame, event, argument):
            nonlocal longest
            if frame.f_globals is not vars(self._module):
                return None
            longest = max(longest, *map(_length, frame.f_locals.values()), 0)
            return measure

        before = sys.gettrace()
        sys.settrace(measure)
        try:
            for step in range(-1, last_step + 1):
                again._calls_of(step)
        except WrongDraw:
            pass  # A lane that has failed stops drawing.
        finally:
            sys.settrace(before)
        return longest


def _is_limit(failure):
    """The grammar's integers are small and its loops short, so those limits would be faults."""
    return isinstance(failure, NotImplementedError) or "capacities=" in str(failure)


def _length(value):
    """The most items in any container that `value` holds."""
    if isinstance(value, np.ndarray):
        return value.size
    if isinstance(value, _CONTAINERS):
        return max(len(value), *map(_length, value), 0)
    is_own = type(value).__module__.startswith(("generated_", "tests."))
    return max(map(_length, vars(value).values()), default=0) if is_own else 0


def _lane_of(info, index):
    return {k: _lane_of(v, index) if isinstance(v, dict) else v[index] for k, v in info.items()}
