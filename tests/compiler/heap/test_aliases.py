"""Views, aliases and containers whose length is only known at run time."""

import numpy as np
import pytest

from gymjax import CompileError
from tests.compiler.env_support import Scalar, compiled, play
from tests.compiler.harness import assert_matches_python


def test_write_through_view_reaches_base():
    def program(grid, i):
        row = grid[i]
        row[0] = 7
        return grid

    grid = np.zeros((2, 2))
    assert_matches_python(program, (grid, 1), (grid, -2), (grid, 2))


def test_objects_change_inside_a_list_of_run_time_length():
    def program(n, k):
        rows = []
        while len(rows) < n:
            rows.append([len(rows), 0])
        for row in reversed(rows):
            row[1] += k
            if row[0] == k:
                rows.remove(row)
        return rows

    assert_matches_python(program, (0, 1), (4, 2), (3, 7))


def test_list_built_by_a_rolled_loop_can_grow_further():
    def program(x):
        values = [x * i + np.sin(x + i) for i in range(2000)]
        values.append(x)
        return len(values), values[-2:]

    assert_matches_python(program, 0.5, 2.0)


def test_large_table_is_read_afresh_on_each_path():
    def program(flag, i):
        rows = [[n, 0] for n in range(70)]
        if flag:
            rows[3][1] = 5
            return rows[i][1]
        return rows[i][1]

    assert_matches_python(program, (True, 3), (False, 3), (True, 4))


class Overlapping(Scalar):
    def __init__(self, view):
        self.grid = np.zeros(4)
        self.view = view(self.grid)

    def move(self, action):
        self.grid[1] += action
        return float(self.view.sum())


def test_a_write_shows_through_a_strided_window():
    original = Overlapping(lambda grid: np.lib.stride_tricks.sliding_window_view(grid, 2))
    assert play(compiled(original), [1, 2])[1].reward.tolist() == [2, 6]


def test_a_write_that_a_view_of_another_dtype_would_miss_is_refused():
    with pytest.raises(CompileError, match="shares its memory"):
        compiled(Overlapping(lambda grid: grid.view(np.uint8)))
