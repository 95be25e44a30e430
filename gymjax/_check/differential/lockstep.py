"""Running the compiled env and the original side by side.

The compiled env goes on from its own state, as in a free run, so what it loses stays lost. After
each call that state is compared with the original's, and the floats that agree take the original's
last digits. Each transition therefore starts from a shared state, and chaos never builds up.
"""

import enum
import traceback
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gymjax._check.differential.original import Original
from gymjax._check.differential.recorded import Call, Outcome, Recorded, is_limit
from gymjax._check.differential.replay import WrongDraw
from gymjax._check.differential.rounding import DRAWS, FAILURE, course, is_tie
from gymjax._check.fields import GROSS_ERROR, Difference, Fields, differences, outside_space
from gymjax._compiler.codegen.draw_log import Draw
from gymjax._compiler.errors import Location
from gymjax._core.failure import ENDLESS_LOOP, Failure
from gymjax._core.stream import Stream

# Each lane ends with a reset in mid-episode and these steps, in case no episode ends by itself.
LAST_STEPS = 2


class Kind(enum.Enum):
    """What a finding means."""

    DIFFERENCE = enum.auto()
    TIE = enum.auto()  # The last digits of the inputs decide it.
    PRECISION = enum.auto()  # The same call agrees in 64-bit mode.
    LIMIT = enum.auto()  # The compiled env fails, with a clear error, where the original goes on.
    UNREAD = enum.auto()  # An attribute of the original does not fit the state.
    UNRECORDED = enum.auto()
    SAME_EXCEPTION = enum.auto()
    OUTSIDE = enum.auto()  # The observation is not in its space.


class Finding(NamedTuple):
    """It `is_gross` if an output is wrong by more than some digits or an odd element of many."""

    kind: Kind
    moment: str
    text: str
    error: float = 0.0
    is_gross: bool = False


class Lockstep:
    """Compares `recorded` with the original. In 32-bit mode, `precise` is its 64-bit twin."""

    def __init__(self, recorded: Recorded, precise: Recorded | None) -> None:
        self.recorded = recorded
        self._precise = precise
        self.findings: list[Finding] = []
        self.calls: list[Call] = []
        self.endings: list[Call] = []
        self.compared_steps = 0
        # Whether any call took each branch.
        self.branches: dict[Location, bool] = {}
        # After a difference: attributes that the original changed and the state does not hold.
        self.lost: list[str] = []
        # What the present original has been through.
        self._history: list[tuple[Call, list[Draw]]] = []

    @property
    def differs(self) -> bool:
        """Whether a real difference was found."""
        return any(finding.kind is Kind.DIFFERENCE for finding in self.findings[-1:])

    def run_lane(self, lane: int, actions: Sequence[Any], generator: np.random.Generator) -> None:
        """Take `actions` in turn. After an exception, start again with a new original."""
        step = 0
        while step < len(actions) and not self.differs:
            original, self._history = Original(self.recorded), []
            with original.running():
                step = self._run_from(original, lane, step, actions, generator)
            if self.differs and self._agrees_on_wider_draws():
                self.findings[-1] = self.findings[-1]._replace(kind=Kind.PRECISION)
            elif self.differs:
                self.lost = original.changed_constants()

    def _run_from(
        self, original: Original, lane: int, start: int, actions: Sequence, generator: Any
    ) -> int:
        """Run a new `original` for as long as it can be followed. Returns the next step."""
        values, resets, must_reset = None, 0, True
        for step in range(start, len(actions)):
            if must_reset or step == len(actions) - LAST_STEPS:
                # Automatic resets pass no options, so every third reset goes without.
                with_options = self.recorded.options is not None and resets % 3 != 2
                call = Call(values, _random_stream(generator), None, with_options)
                moment = f"the reset before step {step + 1} of lane {lane}"
                values, _ = self._compare(original, call, moment)
                if values is None:
                    return step + 1
                resets += 1
            call = Call(values, _random_stream(generator), actions[step])
            moment = f"step {step + 1} of lane {lane}, with action {actions[step]}"
            values, must_reset = self._compare(original, call, moment)
            if values is None:
                return step + 1
            self.endings += [call] * must_reset
        return len(actions)

    def _compare(self, original: Original, call: Call, moment: str) -> tuple[list | None, bool]:
        """Make one call on both sides. Returns the next state, and whether the episode ended."""
        self.calls.append(call)
        outcome = self.recorded(call)
        for where, taken in (outcome.branches or {}).items():
            self.branches[where] = taken or self.branches.get(where, False)
        if outcome.failure and outcome.failure.message.startswith(ENDLESS_LOOP):
            self.findings.append(Finding(Kind.LIMIT, moment, _describe_failure(outcome.failure)))
            return None, False
        if outcome.draws is None:
            self.findings.append(Finding(Kind.UNRECORDED, moment, "it makes too many draws."))
            return None, False
        self._history.append((call, outcome.draws))
        result = original(call, outcome.draws)
        if outcome.failure or isinstance(result, BaseException):
            self.findings.append(self._judge_abrupt_end(call, outcome, result, moment))
            return None, False
        values, misfits = original.reader.read(outcome.values)
        self.findings += [Finding(Kind.UNREAD, moment, f"{misfit}.") for misfit in misfits]
        self.compared_steps += call.action is not None
        expected = result | self.recorded.state_fields(values)
        if unlike := self._differences(outcome, expected):
            self.findings.append(self._judge(call, expected, unlike, moment))
            # Attributes that could not be read would stay on the other side of a tie.
            if self.differs or misfits:
                return None, False
        elif outside := outside_space(self.recorded.env.observation_space, result):
            self.findings.append(Finding(Kind.OUTSIDE, moment, outside))
        return values, bool(result.get("terminated") or result.get("truncated"))

    def _differences(self, outcome: Outcome, expected: Fields) -> list[Difference]:
        return differences(self.recorded.fields(outcome), expected, self.recorded.tolerance)

    def _judge(
        self, call: Call, expected: Fields, unlike: list[Difference], moment: str
    ) -> Finding:
        text = "\n".join(each.text for each in unlike[:4])
        text += f"\n{len(unlike) - 4} more fields differ." if len(unlike) > 4 else ""
        if is_tie(self.recorded, call, expected, unlike):
            kind = Kind.TIE
        elif self._agrees_in_64_bits(call, expected, unlike):
            kind = Kind.PRECISION
        else:
            kind = Kind.DIFFERENCE
        outputs = (each for each in unlike if each.field not in self.recorded.names)
        is_gross = any(each.extent > GROSS_ERROR for each in outputs)
        return Finding(kind, moment, text, max(each.error for each in unlike), is_gross)

    def _agrees_in_64_bits(self, call: Call, expected: Fields, unlike: list[Difference]) -> bool:
        # Integers alone have no rounding to blame: beyond their range they must fail.
        if self._precise is None or not self.recorded.rounding_types:
            return False
        precise, own = self._precise(call), self.recorded(call)
        if unlike[0].field in (DRAWS, FAILURE):
            return course(precise) != course(own)
        if precise.failure:
            return False
        # A draw has more digits in 64 bits, so a few elements of a large array fall otherwise.
        moved = {each.field for each in self._differences(precise, self.recorded.fields(own))}
        are_few = all(each.extent <= GROSS_ERROR and each.field in moved for each in unlike)
        return (are_few and _has_floats(own.draws)) or not self._differences(precise, expected)

    def _agrees_on_wider_draws(self) -> bool:
        """Whether the last call agrees in 64-bit mode, if the original gets those draws too."""
        *earlier, (call, draws) = self._history
        if self._precise is None or not _has_floats(draws):
            return False
        precise, original = self._precise(call), Original(self.recorded)
        if precise.failure or precise.draws is None:
            return False
        with original.running():
            for each, drawn in earlier:
                if isinstance(original(each, drawn), WrongDraw):
                    return False
            result = original(call, precise.draws)
            if isinstance(result, BaseException):
                return False
            values, _ = original.reader.read(precise.values)
        return not self._differences(precise, result | self.recorded.state_fields(values))

    def _judge_abrupt_end(self, call: Call, outcome: Outcome, result: Any, moment: str) -> Finding:
        """Judge a call in which a side failed, or the draws went wrong."""
        failure = outcome.failure
        if failure and isinstance(result, Exception) and isinstance(result, failure.kind):
            return Finding(Kind.SAME_EXCEPTION, moment, _describe_exception(result))
        if failure and is_limit(failure):
            is_narrow = self._precise is not None and self._precise(call).failure != failure
            kind = Kind.PRECISION if is_narrow else Kind.LIMIT
            return Finding(kind, moment, _describe_failure(failure))
        if isinstance(result, WrongDraw) and not failure:
            return self._judge(call, {}, [Difference(DRAWS, str(result))], moment)
        ours = f"fails with {_describe_failure(failure)}" if failure else "does not fail,"
        raised = isinstance(result, Exception)
        theirs = f"raises {_describe_exception(result)}" if raised else "raises nothing there."
        text = f"the compiled env {ours}\nbut the original {theirs}"
        return self._judge(call, {}, [Difference(FAILURE, text)], moment)


def _random_stream(generator: np.random.Generator) -> Stream:
    return Stream(*generator.integers(2**32, size=2, dtype=np.uint32))


def _has_floats(draws: list[Draw] | None) -> bool:
    return any(draw.result.dtype.kind == "f" for draw in draws or ())


def _describe_failure(failure: Failure) -> str:
    return f"{failure.kind.__name__}: {failure.exception()}"


def _describe_exception(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error}\n{frame.filename}:{frame.lineno}, in {frame.name}"
