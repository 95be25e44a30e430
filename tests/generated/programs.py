"""Series of generated envs, each of which does something."""

import itertools
import random

import numpy as np

from tests.generated import original
from tests.generated.writer import NUM_ACTIONS, write_env

_TRIAL_LANES, _TRIAL_STEPS = 3, 8


def program(seed, number, size):
    """The source of one program in the series that `seed` and `size` name."""
    choices = random.Random(f"{seed}/{size}/{number}")
    return next(filter(_is_lively, (write_env(choices, size) for _ in itertools.count())))


def _is_lively(source):
    """Whether, in a short trial, most steps complete and the state varies with the actions."""
    make_env, generator = original.env_class(source, "<trial>", {}), np.random.default_rng(0)
    courses = []
    for actions in generator.integers(NUM_ACTIONS, size=(_TRIAL_LANES, _TRIAL_STEPS)):
        try:
            _, *steps = original.steps(make_env, actions, generator)
        except Exception:  # The constructor has raised.
            return False
        courses.append(tuple(step.fields["obs"][1:].tobytes() for step in steps if not step.error))
    completed = sum(map(len, courses))
    return completed >= 0.7 * _TRIAL_LANES * _TRIAL_STEPS and len(set(courses)) == _TRIAL_LANES
