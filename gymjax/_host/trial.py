"""Running an env for a purpose of ours, and leaving the user's world as it was."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gymjax._host.instance import Instance
from gymjax._host.randomness.generators import Generators
from gymjax._host.recipe import Recipe
from gymjax._objects.reach import Reach
from gymjax._objects.restoring import restoring
from gymjax._process.quiet import quietly


class Trial(NamedTuple):
    """The generators in force, and whether an exception may be the trial's own doing."""

    generators: Generators
    may_have_caused: Callable[[BaseException], bool]

    def attempt(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(*arguments)`, or None if it raises what the trial may have caused."""
        try:
            return function(*arguments)
        except Exception as error:
            if not self.may_have_caused(error):
                raise


@contextlib.contextmanager
def without_consequences(reach: Reach, aliases: Sequence[Any] = ()) -> Iterator[Trial]:
    """Afterwards, files, generators, globals and class attributes are as they were."""
    generators = Generators(reach, aliases, eager=True)
    with quietly(), np.errstate(), restoring(reach) as run, generators:
        generators.seed(0)
        yield Trial(generators, run.may_have_caused)


def reach_of_instances(recipe: Recipe) -> Reach:
    """For a process that has no env at hand to look at, and so builds a spare one."""
    reach = Reach(getattr(recipe, "template", None), recipe.factory)
    with without_consequences(reach, recipe.shared) as trial:
        if spare := trial.attempt(Instance.build, recipe, trial.generators, 0):
            reach = Reach(spare.env, recipe.factory)
            spare.dispose()
    return reach
