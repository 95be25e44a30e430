import copy
import os
import pickle
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

from gymjax.spaces import contains, register, sample
from gymjax.spaces._pytree import register_gymnasium_spaces
from tests.spaces.strategies import keys, quick_jit


def count_traces(*arguments):
    traces = []
    function = quick_jit(lambda space: traces.append(space))
    for argument in arguments:
        function(argument)
    return len(traces)


def through_jit(space):
    return quick_jit(lambda space: space)(space)


def test_key_paths():
    space = spaces.Dict(z=spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1)]), a=spaces.Text(2))
    paths = [jax.tree_util.keystr(path) for path, _ in jax.tree_util.tree_leaves_with_path(space)]
    assert paths == ["['z'][1].low", "['z'][1].high"]


def test_new_bounds_do_not_recompile():
    bounds = (0, 1e-9), (0, 9e-9), (-np.inf, 2), (-np.inf, np.inf)
    assert count_traces(*(spaces.Box(*ends) for ends in bounds)) == 1
    assert count_traces(spaces.Box(0, 1, dtype=int), spaces.Box(-4, 9, dtype=int)) == 1
    highs = [through_jit(spaces.Box(*ends)).high[0] for ends in bounds]
    assert highs == [np.float32(high) for _, high in bounds]


def test_used_copied_and_returned_spaces_do_not_recompile():
    space = spaces.Dict(a=spaces.Box(-np.inf, 3, (2,), np.int64), b=spaces.MultiDiscrete([2, 3]))
    used = copy.deepcopy(space)
    used.sample(), repr(used)
    assert count_traces(space, used, pickle.loads(pickle.dumps(used)), through_jit(space)) == 1


def test_static_parts_recompile():
    one, two = spaces.Discrete(2), spaces.Discrete(3)
    distinct = [
        *(spaces.Box(0, 1, (2,)), spaces.Box(0, 1, (3,)), spaces.Box(0, 1, (2,), np.float64)),
        *(spaces.Box(-128, 0, (), np.int8), spaces.Box(-np.inf, 0, (), np.int8)),
        *(one, two, spaces.Discrete(2, start=1)),
        *(spaces.MultiDiscrete([2, 3]), spaces.MultiDiscrete([3, 2]), spaces.MultiBinary(2)),
        *(spaces.Dict(a=one, b=two), spaces.Dict(b=two, a=one)),
    ]
    assert count_traces(*distinct, *copy.deepcopy(distinct)) == len(distinct)


def test_a_space_inside_jit():
    def program(box, discrete):
        assert repr(box) == "Box(traced, traced, (2,), float32)"
        with pytest.raises(TypeError, match="bounds of this Box are traced"):
            box.is_bounded()
        return jax.nn.one_hot(1, discrete.n), contains(box, np.ones(box.shape, np.float32))

    hot, inside = quick_jit(program)(spaces.Box(0, 1, (2,)), spaces.Discrete(3))
    assert hot.tolist() == [0, 1, 0] and inside


def test_scan_carries_a_box_and_vmap_takes_the_batch_apart():
    def widen(box, _):
        return jax.tree.map(lambda bound: 2 * bound, box), box

    last, batch = jax.lax.scan(widen, spaces.Box(1, 2, (2,)), length=3)
    assert last == spaces.Box(8, 16, (2,)) and last.contains(last.sample())
    assert batch.shape == (2,) and batch.low.shape == (3, 2)
    samples = quick_jit(jax.vmap(sample))(batch, keys(3))
    assert (np.floor(np.log2(samples)) == [[0], [1], [2]]).all()
    assert jax.tree.map(lambda bound: bound[1], batch) == spaces.Box(2, 4, (2,))
    with pytest.raises(ValueError, match="batch of spaces"):
        sample(batch, keys(3)[0])


def test_a_batch_of_unbounded_integer_boxes_keeps_its_meaning():
    space = spaces.Box(-np.inf, 3, (2,), np.int64)
    batch = jax.vmap(lambda box: box)(jax.vmap(lambda _: space)(jnp.arange(3)))
    member = jax.tree.map(lambda bound: bound[0], batch)
    assert member == space and member.is_bounded("above") and not member.is_bounded("below")


def test_boundedness_follows_mapped_bounds():
    for dtype in np.float32, np.int64:
        clipped = jax.tree.map(lambda b: b.clip(-5, 5), spaces.Box(-np.inf, np.inf, (), dtype))
        assert clipped == spaces.Box(-5, 5, (), dtype) and clipped.is_bounded()


def test_leaves_of_another_kind_are_not_cast():
    assert jax.tree.leaves(jax.tree.map(lambda b: b / 2, spaces.Box(1, 3, (), int))) == [0.5, 1.5]


def test_placeholders_and_ahead_of_time_compilation():
    space = spaces.Sequence(spaces.Box(-np.inf, 3, (2,), np.int64), stack=True)
    abstract = jax.eval_shape(lambda space: space, space)
    assert jax.jit(lambda space: space).lower(abstract).compile()(space) == space
    named = jax.tree.map(lambda _: "box", space, is_leaf=lambda x: isinstance(x, spaces.Box))
    assert jax.tree.leaves(named) == ["box", "box"]


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-np.inf, np.inf, (2,), np.int64),
        spaces.Box(-(2**31), 2**63 - 1, (), np.int64),
        spaces.Box(0, 2**64 - 1, (2,), np.uint64),
        spaces.Box(np.finfo("f8").min, float(np.finfo("f4").max), (2,), np.float64),
    ],
    ids=repr,
)
def test_a_dtypes_extremes_saturate_inside_jit_and_come_back(space):
    result, low, high = quick_jit(lambda box: (box, box.low, box.high))(space)
    info = (np.finfo if space.dtype.kind == "f" else np.iinfo)(low.dtype)
    assert (np.asarray(low) == info.min).all() and (np.asarray(high) == info.max).all()
    for name in "low", "high", "bounded_below", "bounded_above":
        np.testing.assert_array_equal(getattr(result, name), getattr(space, name), strict=True)


@pytest.mark.parametrize("space", [spaces.Box(0, 2**40, (), int), spaces.Box(0, 1e300, (), float)])
def test_other_bounds_beyond_32_bits_need_64_bit_mode(space):
    with pytest.raises(OverflowError, match=r"Box\.high reaches.*jax_enable_x64"):
        jax.tree.leaves(space)
    with pytest.raises(OverflowError, match=r"Box\.high reaches.*jax_enable_x64"):
        through_jit(space)
    with jax.enable_x64(True):
        assert through_jit(space).high == space.high


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(2**40, start=-(2**35)),
        spaces.Text(5, charset="abc"),
        spaces.Graph(spaces.Box(0, 1, (2,)), spaces.Discrete(3)),
        spaces.Sequence(spaces.Box(0, 1)),
        spaces.Dict([(1, spaces.Discrete(2)), ("a", spaces.Box(0, 1))]),
    ],
    ids=repr,
)
def test_other_spaces_come_back_usable(space):
    result = through_jit(space)
    assert result == space and space.contains(result.sample())
    assert vars(result).keys() == vars(space).keys()


def test_register_covers_a_subclass_with_its_own_attributes():
    class Angles(spaces.Box):
        def __init__(self, limit, unit):
            super().__init__(-limit, limit, (2,))
            self.unit = unit

    assert jax.tree_util.all_leaves([Angles(1, "rad")])
    assert register(Angles) is register(Angles) is Angles
    result = through_jit(Angles(2, "deg"))
    assert (type(result), result.unit, result.high.tolist()) == (Angles, "deg", [2, 2])
    assert count_traces(Angles(1, "rad"), Angles(2, "rad"), Angles(1, "deg")) == 2
    with pytest.raises(TypeError, match=r"'unit'.* of Angles must be static"):
        jax.tree.leaves(Angles(1, bytearray()))


def test_register_refuses_what_it_cannot_rebuild():
    with pytest.raises(TypeError, match=r"subclass of gymnasium\.Space"):
        register(spaces.Discrete(2))
    with pytest.raises(TypeError, match="__slots__"):
        register(type("Slotted", (spaces.Box,), {"__slots__": ("unit",)}))


def test_a_misspelt_switch_is_refused(monkeypatch):
    monkeypatch.setenv("GYMJAX_REGISTER_SPACES", "never")
    with pytest.raises(ValueError, match="must be 0 or 1"):
        register_gymnasium_spaces()


FRESH_PROCESS = """
import os, jax
from gymnasium import spaces
classes = [kind for kind in vars(spaces).values() if isinstance(kind, type)]
before = [dict(vars(kind)) for kind in classes]
jax.tree_util.register_pytree_node(spaces.Discrete, lambda d: (["theirs"], d), lambda d, _: d)

import gymjax
box = spaces.Box(0, 1)
assert jax.tree.leaves(box)[0] is box
assert gymjax.tree_map(lambda leaf: leaf.shape, spaces.Tuple([box])) == ((1,),)
assert jax.eval_shape(lambda: gymjax.spaces.sample(box, jax.random.key(0))).shape == (1,)

del os.environ["GYMJAX_REGISTER_SPACES"]
gymjax.spaces._pytree.register_gymnasium_spaces()
assert jax.tree.leaves([box, spaces.Discrete(2)]) == [0, 1, "theirs"]
assert [dict(vars(kind)) for kind in classes] == before
"""


def test_opt_out_then_registration_beside_another_librarys_leaves_the_classes_alone():
    environment = {**os.environ, "GYMJAX_REGISTER_SPACES": "0"}
    subprocess.run([sys.executable, "-c", FRESH_PROCESS], env=environment, check=True)
