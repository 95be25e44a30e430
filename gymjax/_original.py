"""The user's Python env on its way to a backend, behind a bridge if it needs one."""

import functools
import random
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gymjax._bridge.results import UnclearForm
from gymjax._bridge.trial import Given, fitted_bridge, is_needless, plain_bridge
from gymjax._bridge.wrapper import Bridge
from gymjax._compiler.program.differences import differences
from gymjax._host.planning import choose_recipe
from gymjax._host.recipe import Recipe
from gymjax._host.trial import without_consequences
from gymjax._reach.reach import Reach

# How often a factory that draws is called, to see what its draws decide: at least, and at most
# within so many seconds.
_LEAST_CALLS, _MOST_CALLS, _SECONDS = 16, 512, 1.0


class Original(NamedTuple):
    """`env`, and the `factory` that made it. With `per_lane`, that must make each lane's env."""

    env: Any
    factory: Callable[[], Any] | None
    per_lane: bool

    def recipe(self) -> Recipe:
        return choose_recipe(self.env, self.factory, must_call=self.per_lane)

    def bridged(self, given: Given) -> "Original":
        """Behind the bridge that a trial of a spare instance calls for."""
        plain = self._behind(plain_bridge(self.env, given))
        recipe = plain.recipe()
        with without_consequences(Reach(plain.env, recipe.factory), recipe.shared) as trial:
            spare: Any = recipe.build(trial.generators.seed(0).entropy)
            return self._behind(fitted_bridge(spare, given))

    def bridged_if_needed(self) -> "Original":
        """For an env that looks like one of Gymnasium's, and has not been tried yet."""
        if isinstance(self.env, Bridge):
            return self
        try:
            bridged = self.bridged(Given())
        except UnclearForm:
            raise
        except Exception:  # The host's own trial, which is more patient, reports what is wrong.
            return self
        return self if is_needless(bridged.env) else bridged

    def other_lanes(self) -> list[Any]:
        """Envs from the factory that differ from this one, each in some further attribute."""
        if self.factory is None or not self.per_lane:
            return []
        others, seen, deadline = [], set(), time.monotonic() + _SECONDS
        with without_consequences(Reach(self.env, self.factory)) as trial:
            for seed in range(_MOST_CALLS):
                entropy, before = trial.generators.seed(seed).entropy, _global_generators()
                other = self.factory()
                has_drawn = entropy.count or _global_generators() != before
                if not (paths := differences(self.env, other)) <= seen:
                    others.append(other)
                    seen |= paths
                if not has_drawn or (seed >= _LEAST_CALLS and time.monotonic() > deadline):
                    break
        return others

    def _behind(self, bridge: Bridge) -> "Original":
        factory = self.factory and functools.partial(
            _make_behind, bridge.around(None), self.factory
        )
        return Original(bridge.around(self.env), factory, self.per_lane)


def _global_generators() -> Any:
    _, words, *rest = np.random.get_state()
    return np.asarray(words).tobytes(), rest, random.getstate()


def _make_behind(bridge: Bridge, factory: Callable[[], Any]) -> Bridge:
    return bridge.around(factory())
