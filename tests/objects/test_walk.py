import collections
import functools
import json
import sys
import types

import attrs
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

import gymjax
from gymjax._objects.origin import Origin, origin_of
from gymjax._objects.variables import MISSING, Undo, attributes_of
from gymjax._objects.walk import items_of, reachable, references


class Slotted:
    __slots__ = ("unset", "value")

    def __init__(self, value):
        self.value = value


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (json, Origin.STANDARD),
        (np.random.Generator, Origin.LIBRARY),
        (attrs.define, Origin.TOOL),
        (gym.spaces.Box, Origin.GYMNASIUM),
        (gym.make, Origin.GYMNASIUM),
        (gym.wrappers.TimeLimit, Origin.WRAPPER),
        (gymjax.wrap, Origin.GYMJAX),
        (CartPoleEnv, Origin.INSTALLED),
        (Slotted, Origin.USER),
    ],
)
def test_origins(code, expected):
    assert origin_of(code) is expected


def test_a_file_named_like_a_standard_module_is_the_users(monkeypatch):
    module = types.ModuleType("turtle")
    module.__file__ = "/project/turtle.py"
    monkeypatch.setitem(sys.modules, "turtle", module)
    assert origin_of(module) is Origin.USER


def test_the_walk_goes_through_containers_slots_and_closures():
    hidden = {1}
    root = np.array([Slotted(functools.partial(print, end=lambda: hidden))])
    for with_attributes in (True, False):
        found = reachable([root], functools.partial(references, with_attributes=with_attributes))
        assert any(each is hidden for each in found) == with_attributes


def test_an_ordered_dict_gives_its_own_order():
    ordered = collections.OrderedDict(a=1, b=2)
    ordered.move_to_end("a")
    assert items_of(ordered) == [("b", 2), ("a", 1)]


def test_undo_puts_back_what_was_set_and_what_was_not():
    slotted, cell, items = Slotted(1), types.CellType(), [1]
    with Undo() as undo:
        undo.bind(slotted, "value", MISSING)
        undo.bind(slotted, "unset", 2)
        undo.bind(cell, "name", 3)
        undo.preserve_contents(items)
        items.append(4)
        assert (attributes_of(slotted), cell.cell_contents) == ({"unset": 2}, 3)
    assert (attributes_of(slotted), cell, items) == ({"value": 1}, types.CellType(), [1])
