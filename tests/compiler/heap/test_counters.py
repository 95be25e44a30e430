"""`itertools.count`, which envs keep between steps to number their orders and events."""

import itertools

import numpy as np
import pytest

import gymjax
from tests.compiler.env_support import KEY, Scalar, compiled, play, play_python
from tests.compiler.harness import agrees


@agrees((0, 1), (2, -3), (3, 0))
def test_every_consumer_advances_the_one_counter(a, b):
    ids = itertools.count(a, b)
    first = [next(ids) for _ in range(a)]
    pairs = list(zip(ids, range(a), strict=False)), list(zip(range(a), ids, strict=False))
    some = list(itertools.islice(iter(ids), 2))
    for found in ids:
        if found > 4 or b <= 0:
            break
    return first, pairs, some, found, next(ids, None)


class Tickets(Scalar):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def reset(self, *, seed=None, options=None):
        self.ids = itertools.count(5, 2)
        return super().reset(seed=seed)

    def move(self, action):
        return sum(next(self.ids) for _ in range(action))

    def render(self):
        return np.full((1, 1, 3), next(self.ids), np.uint8)


def test_a_counter_is_state():
    env, original, actions = compiled(Tickets()), Tickets(), [2, 0, 1]
    original.reset()
    state, steps = play(env, actions)
    assert steps.reward.tolist() == play_python(original, actions)[1].tolist() == [12, 0, 9]

    from_python = env.state_from(original, KEY)
    for same in (state, from_python, env.import_state(env.export_state(state))):
        assert env.render(same)[0, 0, 0] == 11


def test_a_counter_from_outside_is_refused_with_a_way_forward():
    class Shared(Scalar):
        ids = itertools.count()

        def move(self, action):
            return next(self.ids)

    with pytest.raises(gymjax.CompileError, match=r"(?s)next\(self.ids\).*Make it in `reset`"):
        compiled(Shared())


def test_a_kept_iterator_is_refused_at_the_line_that_stores_it():
    class Cycling(Tickets):
        def reset(self, *, seed=None, options=None):
            start = super().reset(seed=seed)
            self.ids = itertools.cycle([1, 2])
            return start

    with pytest.raises(gymjax.CompileError, match=r"cycle\(\[1, 2\]\)\n.*iterator cannot be kept"):
        compiled(Cycling())
