import collections
import copy
import dataclasses
import enum
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

from gymjax import static, struct


@struct
class Tagged:
    x: float
    tag: object = static(metadata={"unit": "none"})


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: object


@dataclasses.dataclass
class Mutable:
    value: object


Mode = enum.IntEnum("Mode", "FAST")
Pair = collections.namedtuple("Pair", "left right")


def distinct_values():
    """Fresh objects, of which Python's == confuses several and separates others from a copy."""
    return [
        *(1, 1.0, True, np.float32(1), np.int32(1), Mode.FAST, 1j, None, "1", abs),
        *(0.0, -0.0, float("nan")),
        *((1, 2), (1.0, 2), [1, 2], Pair(1, 2), Pair([1], 2), {1}, {1.0}),
        *({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        *(np.zeros(2), np.zeros((2, 1)), np.zeros(2, int), jnp.zeros(2), jax.random.key(0)),
        *(Frozen(1), Frozen(1.0), Mutable([1]), Tagged(np.ones(2), 1)),
        *(spaces.Box(0, 1e-9), spaces.Box(0, 9e-9), spaces.Discrete(2)),
    ]


def counted_identity():
    traces = []
    return jax.jit(lambda tagged: traces.append(1) or tagged), traces


def test_each_distinct_value_compiles_once():
    identity, traces = counted_identity()
    for tag in distinct_values() + distinct_values() + copy.deepcopy(distinct_values()):
        assert repr(identity(Tagged(1.0, tag)).tag) == repr(tag)
    assert len(traces) == len(distinct_values())


def test_new_values_of_ordinary_fields_do_not_recompile():
    identity, traces = counted_identity()
    for x in 1.0, 2.0:
        identity(pickle.loads(pickle.dumps(Tagged(x, ("a", float("nan"))))))
    assert len(traces) == 1


@pytest.mark.parametrize(
    ("make", "inner"),
    [
        (lambda: [1], lambda tag: tag),
        (lambda: ({"a": [1]},), lambda tag: tag[0]["a"]),
        (lambda: np.ones(1), lambda tag: tag),
        (lambda: Mutable([1]), lambda tag: tag.value),
        (lambda: Frozen([1]), lambda tag: tag.value),
        (lambda: spaces.Box(1, 9), lambda tag: tag.low),
    ],
)
def test_mutation_never_gives_a_stale_result(make, inner):
    read = jax.jit(lambda tagged: tagged.replace(x=inner(tagged.tag)[0]))
    tagged = Tagged(0.0, make())
    first = read(tagged)
    inner(tagged.tag)[0] = 5
    inner(first.tag)[0] = 7
    assert read(tagged).x == 5
    again = read(Tagged(0.0, make()))
    assert again.x == inner(again.tag)[0] == 1


def test_objects_compared_by_identity_keep_it():
    marker = object()
    assert jax.jit(lambda tagged: tagged)(Tagged(0.0, [marker])).tag[0] is marker


def test_using_a_static_space_does_not_recompile():
    identity, traces = counted_identity()
    tagged = Tagged(0.0, spaces.Dict(a=spaces.Box(0, 1)))
    identity(tagged)
    tagged.tag.sample(), repr(tagged)
    identity(tagged)
    assert len(traces) == 1


def test_bad_values_name_the_field():
    with pytest.raises(TypeError, match=r"Tagged\.tag cannot be static.*bytearray"):
        jax.tree.leaves(Tagged(0.0, [bytearray()]))
    with pytest.raises(TypeError, match=r"Tagged\.tag cannot be static.*traced"):
        jax.jit(lambda x: Tagged(x, x))(1.0)
