"""Handing the original the draws that the compiled env made."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gymjax._check.fields import difference
from gymjax._compiler.codegen.draw_log import Draw
from gymjax._compiler.rules.random.draws import DISTRIBUTIONS


class WrongDraw(BaseException):
    """The original asked for another draw than was recorded. No `except Exception` catches it."""


class Replay:
    """Gives out the draws of one call in turn, each only for the same request."""

    def __init__(self, draws: Sequence[Draw], tolerance: float) -> None:
        self._draws = draws
        self._tolerance = tolerance
        self._used = 0

    def __call__(self, name: str, size: Any, *parameters: Any) -> np.ndarray:
        given = [np.asarray(parameter) for parameter in parameters]
        shape = _shape(name, size, given)
        if self._used == len(self._draws):
            raise WrongDraw(
                f"the compiled env makes {_count(self._used)}, but the original goes on to draw "
                f"{_describe(name, given, shape)}."
            )
        draw = self._draws[self._used]
        self._used += 1
        if (draw.name, draw.result.shape) != (name, shape) or not self._agree(draw, given):
            raise WrongDraw(
                f"draw {self._used} is {describe(draw)}, but the original draws "
                f"{_describe(name, given, shape)}.\n{draw.where}"
            )
        # With `precision=32` it was logged in fewer bits than the original computes in.
        return draw.result.astype(DISTRIBUTIONS[name].dtype, copy=False)

    def finish(self) -> None:
        """Raise unless every draw was used."""
        if self._used < len(self._draws):
            draw = self._draws[self._used]
            raise WrongDraw(
                f"the compiled env makes {_count(len(self._draws))}, but the original makes "
                f"{self._used}. The first extra one is {describe(draw)}.\n{draw.where}"
            )

    def _agree(self, draw: Draw, given: list[np.ndarray]) -> bool:
        for recorded, asked in zip(draw.parameters, given, strict=True):
            try:
                pair = np.broadcast_arrays(recorded, asked.astype(recorded.dtype))
            except ValueError:
                return False
            if difference("", pair[0], pair[1], self._tolerance, ""):
                return False
        return True


def describe(draw: Draw) -> str:
    """A draw as a call, without its result."""
    return _describe(draw.name, draw.parameters, draw.result.shape)


def _describe(name: str, parameters: Sequence[np.ndarray], shape: tuple[int, ...]) -> str:
    shown = [np.array2string(each, threshold=8, separator=", ") for each in parameters]
    shown += [f"size={shape}"] if shape else []
    return f"{name}({', '.join(shown)})"


def _count(draws: int) -> str:
    return f"{draws} draw{'s' * (draws != 1)}"


def _shape(name: str, size: Any, parameters: list[np.ndarray]) -> tuple[int, ...]:
    if size is not None:
        return tuple(np.atleast_1d(size).astype(int).tolist())
    if DISTRIBUTIONS[name].takes_whole_arrays:
        return ()
    return np.broadcast_shapes(*(parameter.shape for parameter in parameters))
