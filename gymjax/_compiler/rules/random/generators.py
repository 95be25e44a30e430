"""Models of the generators. The compiler interprets them, and `check` runs them for real."""

from typing import Any

import numpy as np

from gymjax._compiler.rules.random.draws import draw


def _plain(drawn: np.ndarray, size: Any) -> Any:
    """One draw is a Python number."""
    return drawn.item() if size is None and drawn.ndim == 0 else drawn


class Generator(np.random.Generator):
    """Stands in for every `np.random.Generator` that was not given a fixed seed in the episode."""

    def __init__(self) -> None:
        super().__init__(np.random.PCG64(0))

    def random(self, size: Any = None) -> Any:  # pyright: ignore
        return _plain(draw("random", size), size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:  # pyright: ignore
        return _plain(draw("uniform", size, low, high), size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:  # pyright: ignore
        return _plain(draw("normal", size, loc, scale), size)

    def integers(self, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64) -> Any:  # pyright: ignore
        if high is None:
            low, high = 0, low
        return draw("integers", size, low, high).astype(dtype)[()]

    def choice(self, a: Any, size: Any = None) -> Any:  # pyright: ignore
        a = np.asarray(a)
        return a[draw("integers", size, 0, len(a))[()]]


GENERATOR = Generator()


def stand_in(obj: Any) -> Any:
    """The model for a real generator; None for any other object."""
    return GENERATOR if isinstance(obj, np.random.Generator) else None
