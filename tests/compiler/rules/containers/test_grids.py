"""Lists of lists, large enough to share a table, that are written at run-time positions."""

from tests.compiler.harness import agrees

PLACES = (0, 0), (3, 16), (8, 5), (-1, -2), (2, 2), (9, 0), (0, 17)


def numbered():
    return [[17 * row + column for column in range(17)] for row in range(9)]


@agrees(*PLACES)
def test_writes_reach_every_name_of_a_row(a, b):
    grid = numbered()
    first, chosen = grid[0], grid[a]
    grid[a][b] = 0.5
    chosen[1] = "wall" if b > 2 else None
    first[0] += 100
    if b % 2:
        grid[b % 9][a] = (a, b)
    return grid[a][b], grid[a][0], grid[2][1], first, chosen is grid[0], grid[a][-1]


@agrees(*PLACES)
def test_a_row_that_is_there_twice_and_rows_out_of_order(a, b):
    grid = numbered()
    grid = [grid[4], *grid]
    grid[a][b] = -1
    return grid[0], grid[5][b], grid[a + 1][b]


@agrees(*PLACES)
def test_a_write_that_fails_changes_nothing(a, b):
    grid = numbered()
    try:
        grid[a % 9][b] += 1000
    except IndexError:
        grid[a % 9][0] = -1
    return [sum(row) for row in grid]


@agrees(*PLACES)
def test_objects_in_a_grid_keep_their_identity(a, b):
    grid, box = numbered(), [0]
    grid[a][3] = box
    box[0] = 7
    return grid[b % 9][3]
