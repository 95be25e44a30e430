import collections
import types

import chex
import numpy as np
import pytest
from gymnasium import spaces

from gymjax import map_up_to, static, struct, tree_map

BOX, DISCRETE = spaces.Box(0, 1, (2,)), spaces.Discrete(3)
NESTED = spaces.Dict(z=spaces.Tuple([BOX, DISCRETE]), a=spaces.Dict(b=DISCRETE))
Pair = collections.namedtuple("Pair", "left right")


@struct
class Named:
    _item: object
    name: str = static(default="")


@chex.dataclass
class Chex:
    item: object


def test_every_space_but_dict_and_tuple_is_one_leaf():
    leaves = [BOX, DISCRETE, spaces.MultiDiscrete([2]), spaces.MultiBinary(2), spaces.Text(2)]
    leaves += [spaces.Sequence(BOX), spaces.Graph(BOX, None), spaces.OneOf([BOX])]
    assert tree_map(id, spaces.Tuple(leaves)) == tuple(map(id, leaves))


def test_each_container_is_a_space_if_all_its_results_are():
    result = tree_map(lambda leaf: 0 if leaf is BOX else BOX, NESTED)
    assert result == {"z": (0, BOX), "a": spaces.Dict(b=BOX)}
    assert type(result) is dict and list(result) == ["z", "a"]
    assert NESTED["a"]["b"] is DISCRETE
    assert list(tree_map(lambda leaf: BOX, NESTED).spaces) == ["z", "a"]


def test_an_empty_container_follows_the_one_around_it():
    space = spaces.Dict(a=spaces.Tuple([]), b=DISCRETE)
    assert tree_map(lambda leaf: leaf, space) == space
    assert tree_map(lambda leaf: leaf.n, space) == {"a": (), "b": 3}


def test_values_match_by_key_and_reach_the_function_whole():
    values = types.MappingProxyType({"a": {"b": None}, "z": [[0.5, 0.5], {"deep": 1}]})
    assert tree_map(lambda _, value, other: (value, other.shape), NESTED, values, NESTED) == {
        "z": (([0.5, 0.5], (2,)), ({"deep": 1}, ())),
        "a": {"b": (None, ())},
    }


def test_ordinary_containers_keep_their_types():
    def tree(leaf):
        ordered = collections.OrderedDict(z=leaf, a=[leaf])
        return {1: Pair(leaf, None), "a": ordered, None: Named(leaf, "n"), 2: Chex(item=leaf)}

    assert repr(tree_map(lambda leaf, x: int(leaf.n) + x, tree(DISCRETE), tree(1))) == repr(tree(4))


def test_map_up_to_stops_at_the_leaves_of_the_shallow_tree():
    assert map_up_to([None, (0, 0)], np.sum, [[1, 2], ([3], [4, 5])]) == [3, (3, 9)]
    assert map_up_to(BOX, len, {"a": 1}) == 1
    lists = {"z": ([1], [2, 3]), "a": {"b": []}}
    assert map_up_to(NESTED, lambda a, b: len(a + b), lists, lists) == {"z": (2, 4), "a": {"b": 0}}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"z": (0, 0), "a": {"b": 0, "c": 0}}, r"\['a'\]: expected keys \['b'\], got \['b', 'c'\]"),
        ({"z": (0, 0)}, r": expected keys \['z', 'a'\], got \['z'\]"),
        ({"z": (0, 0, 0), "a": {"b": 0}}, r"\['z'\]: expected 2 items, got 3"),
        ({"z": "ab", "a": {"b": 0}}, r"\['z'\]: expected a tuple or list of 2 items, got str"),
        ({"z": (0, 0), "a": 0}, r"\['a'\]: expected a mapping"),
    ],
)
def test_a_mismatch_gives_its_path_before_anything_is_mapped(values, message):
    with pytest.raises(ValueError, match=r"trees\[1\]" + message):
        tree_map(pytest.fail, NESTED, values)
    with pytest.raises(ValueError, match=r"trees\[0\]" + message):
        map_up_to(NESTED, pytest.fail, values)


def test_a_mismatch_in_a_struct():
    with pytest.raises(ValueError, match=r"trees\[1\]\._item: expected 1 items"):
        tree_map(max, Named([1]), Named([]))
    with pytest.raises(ValueError, match=r"trees\[1\]\[0\]: expected .*'a'.*, got .*'b'"):
        tree_map(max, [Named(1, "a")], [Named(1, "b")])


def test_misplaced_arguments():
    with pytest.raises(TypeError, match="needs a function"):
        tree_map(NESTED, len)
    with pytest.raises(TypeError, match="at least one tree"):
        map_up_to(NESTED, len)
