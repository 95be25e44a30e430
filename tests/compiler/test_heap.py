"""Views, aliases and containers whose length is only known at run time."""

import numpy as np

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
