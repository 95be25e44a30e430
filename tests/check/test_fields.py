"""Few numbers and many are compared by different code, to the same tolerance."""

import numpy as np
import pytest

from gymjax._check.fields import difference


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize(
    ("found", "expected", "differs"),
    [
        (5e-10, 0.0, False),
        (2e-9, 0.0, True),
        (1e6 + 5e-4, 1e6, False),
        (1e6 + 2e-3, 1e6, True),
        (np.nan, np.nan, False),
        (np.nan, 1.0, True),
        (1.0, np.nan, True),
        (np.inf, np.inf, False),
        (1.0, np.inf, True),
        (np.inf, -np.inf, True),
    ],
)
def test_floats(size, found, expected, differs):
    unlike = difference("x", np.full(size, found), np.full(size, expected), 1e-9, "the original")
    assert (unlike is not None) == differs
