"""A larger grid, table or list makes the program no longer than in proportion."""

import numpy as np
import pytest

import gymjax
from gymjax._compiler import ir
from gymjax._compiler.driver.state_inference import STEP
from gymjax._compiler.ir import ops
from tests.compiler.env_support import compiled, play, play_python
from tests.limits import growing


def program_length(env):
    """The nodes of a step. To JAX it is one operation, however long."""
    function = env._program.entry(STEP, frozenset()).routine.function
    return len(ir.live_nodes(function.roots, ops.CHECKS))


@pytest.mark.parametrize("make", [growing.ArrayGrid, growing.WrittenList, growing.Slots])
def test_the_program_does_not_grow_with_an_array_or_a_list(make):
    small, large = (program_length(compiled(make(size))) for size in (100, 1000))
    assert large < 1.2 * small


def test_loops_over_a_hundred_items_are_not_written_out():
    looped, plain = (compiled(make(100)) for make in (growing.ScannedList, growing.WrittenList))
    assert program_length(looped) < program_length(plain) + 1500


def test_a_grid_of_lists_costs_a_few_operations_for_each_row():
    python, actions = growing.ListGrid(400), np.array([0, 1, 2, 3] * 4 + [1, 1, 0])
    env = compiled(python)
    assert program_length(env) < program_length(compiled(growing.ArrayGrid(400))) + 20 * 15
    python.reset()
    steps = play(env, actions)[1]
    np.testing.assert_equal(
        (np.asarray(steps.obs), np.asarray(steps.reward)), play_python(python, actions)
    )


def test_the_state_of_a_grid_of_lists_is_the_originals():
    report = gymjax.check(compiled(growing.TextGrid(17 * 17)), num_steps=5, num_envs=1)
    assert (report.problems, report.warnings) == ([], [])
