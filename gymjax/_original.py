"""The user's Python env on its way to a backend, behind a bridge if it needs one."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from gymjax._bridge.trial import Given, fitted_bridge, is_needless, plain_bridge
from gymjax._bridge.wrapper import Bridge
from gymjax._host.planning import choose_recipe
from gymjax._host.reach import Reach
from gymjax._host.recipe import Recipe
from gymjax._host.trial import without_consequences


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
        except Exception:  # The host's own trial, which is more patient, reports what is wrong.
            return self
        return self if is_needless(bridged.env) else bridged

    def _behind(self, bridge: Bridge) -> "Original":
        factory = self.factory and functools.partial(
            _make_behind, bridge.around(None), self.factory
        )
        return Original(bridge.around(self.env), factory, self.per_lane)


def _make_behind(bridge: Bridge, factory: Callable[[], Any]) -> Bridge:
    return bridge.around(factory())
