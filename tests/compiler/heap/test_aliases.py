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
