"""The user's Python env on its way to a backend, behind a bridge if it needs one."""

import contextlib
import copy
import functools
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gymjax._bridge.results import UnclearForm
from gymjax._bridge.trial import Given, fitted_bridge, is_needless, plain_bridge
from gymjax._bridge.wrapper import Bridge
from gymjax._compiler.program.assumptions.differences import differences
from gymjax._host.planning import choose_recipe
from gymjax._host.randomness.entropy import GENERATORS, is_from_entropy
from gymjax._host.recipe import Recipe, engine_objects
from gymjax._host.trial import without_consequences
from gymjax._objects.clone import Cloner
from gymjax._objects.reach import Reach, held_by

# How often a factory that draws is called, to see what its draws decide.
_CALLS = 32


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
        try:
            recipe = plain.recipe()
        except TypeError as error:
            # The env can still be compiled if it never uses what has no copy.
            with contextlib.suppress(Exception), without_consequences(Reach(plain.env, None)):
                return self._behind(fitted_bridge(_copy_without_engines(plain.env), given))
            raise error from None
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

    def other_lanes(self) -> tuple[list[Any], bool]:
        """Envs from the factory that each differ from this one in some further attribute, and
        whether the factory draws random numbers."""
        others, seen, draws = [], set(), False
        if self.factory is None or not self.per_lane:
            return others, draws
        with without_consequences(Reach(self.env, self.factory)) as trial:
            for seed in range(_CALLS):
                entropy, before = trial.generators.seed(seed).entropy, _global_generators()
                try:
                    other = self.factory()
                except Exception:  # It makes no second env, so there is only this one to run.
                    break
                draws |= _global_generators() != before or _has_drawn(other, entropy.count)
                if not (paths := differences(self.env, other)) <= seen:
                    others.append(other)
                    seen |= paths
                if not draws:
                    break
        return others, draws

    def _behind(self, bridge: Bridge) -> "Original":
        factory = self.factory and functools.partial(
            _make_behind, bridge.around(None), self.factory
        )
        return Original(bridge.around(self.env), factory, self.per_lane)


def _global_generators() -> Any:
    _, words, *rest = np.random.get_state()
    return np.asarray(words).tobytes(), rest, random.getstate()


def _has_drawn(env: Any, seedings: int) -> bool:
    """Whether the constructor, which made that many unseeded generators, has used any of them."""
    held = [getattr(v, "bit_generator", getattr(v, "_bit_generator", v)) for v in _generators(env)]
    unused = {id(source) for source in held if is_from_entropy(source) and _is_unused(source)}
    return seedings > len(unused)


def _generators(env: Any) -> list[Any]:
    return [value for value in held_by(env) if isinstance(value, GENERATORS)]


def _is_unused(source: Any) -> bool:
    if isinstance(source, random.Random):
        *words, position = source.getstate()[1]
        return position == len(words)
    return copy.deepcopy(source).random_raw() == type(source)(source.seed_seq).random_raw()


def _copy_without_engines(env: Any) -> Any:
    survey = Cloner(env)
    survey.copy(env)
    engines = set(map(id, engine_objects(survey)))
    return Cloner(env, lambda value: object() if id(value) in engines else None).copy(env)


def _make_behind(bridge: Bridge, factory: Callable[[], Any]) -> Bridge:
    return bridge.around(factory())
