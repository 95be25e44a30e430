import copy
import dataclasses
import inspect
import pickle
import typing

import attr
import attrs
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gymjax import TimeStep, static, struct


class Falls:
    __slots__ = ()

    @jax.jit
    def fall(self, dt):
        return attrs.evolve(self, height=self.height + self.speed * dt, speed=self.speed - dt)


@struct
class Bare(Falls):
    height: jax.Array
    speed: jax.Array
    name: str = static(default="ball")


@struct
@attr.s
class Classic(Falls):
    height = attr.ib()
    speed = attr.ib()
    name = static(default="ball")


@struct
@attrs.define
class Slotted(Falls):
    height: jax.Array
    speed: jax.Array = attrs.field(converter=lambda speed: speed)
    name: str = static(default="ball")


@struct
@attrs.frozen(kw_only=True)
class KeywordOnly(Falls):
    height: jax.Array
    speed: jax.Array
    name: str = static(default="ball")


@struct
@attrs.define
class Base(Falls):
    height: jax.Array


@struct
class BareChild(Base):
    speed: jax.Array
    name: str = static(default="ball")


@struct
@attrs.define
class AttrsChild(Bare):
    pass


@struct
class FrozenChild(KeywordOnly):
    pass


@pytest.fixture(params=[FrozenChild, Bare, Classic, Slotted, KeywordOnly, BareChild, AttrsChild])
def body(request):
    return request.param(height=jnp.float32(10), speed=jnp.float32(2))


def test_fields_are_leaves_with_key_paths(body):
    leaves = jax.tree_util.tree_leaves_with_path(body)
    assert [(jax.tree_util.keystr(path), leaf) for path, leaf in leaves] == [
        (".height", 10),
        (".speed", 2),
    ]


def test_jitted_method_under_scan_vmap_and_grad(body):
    assert body.fall(1.0) == body.replace(height=12, speed=1)
    last, path = jax.lax.scan(lambda b, dt: (b.fall(dt), b), body, jnp.ones(3))
    assert last == body.replace(height=13, speed=-1)
    np.testing.assert_array_equal(jax.vmap(lambda b: b.fall(1.0))(path).height, [12, 13, 13])
    assert jax.grad(lambda b: b.fall(0.5).height)(body) == body.replace(height=1, speed=0.5)


def test_ahead_of_time_compilation(body):
    abstract = jax.eval_shape(lambda: body)
    compiled = jax.jit(lambda b: b.fall(1.0)).lower(abstract).compile()
    assert compiled(body).height == 12


def test_copies_are_equal_and_frozen(body):
    for duplicate in pickle.loads(pickle.dumps(body)), copy.deepcopy(body), copy.copy(body):
        assert duplicate is not body and duplicate == body
        with pytest.raises(attrs.exceptions.FrozenInstanceError):
            duplicate.height = 0


def test_assignment_points_to_replace(body):
    with pytest.raises(AttributeError, match=r"frozen.*\.replace\(height=\.\.\.\)"):
        body.height = 0
    with pytest.raises(AttributeError, match="frozen"):
        del body.height
    assert body.replace(height=0).height == 0 and body.height == 10


def test_constructor_keeps_its_signature(body):
    assert list(inspect.signature(type(body)).parameters) == ["height", "speed", "name"]


def test_replace_names_the_nearest_field(body):
    with pytest.raises(TypeError, match=r"no field 'hieght'\. Did you mean 'height'"):
        body.replace(hieght=1)


@pytest.mark.parametrize("define", [lambda cls: cls, attrs.define, attrs.frozen])
def test_converters_and_validators_run_once(define):
    validated = []

    def positive(instance, field, value):
        validated.append(value)
        if value <= 0:
            raise ValueError("not positive")

    @struct
    @define
    class Doubled:
        x: float = attrs.field(converter=lambda x: 2 * x, validator=positive)
        y: float = 0.0

    doubled = Doubled(1.0)
    assert jax.jit(lambda d: d.replace(y=d.x))(doubled).y == 2
    batch = jax.vmap(lambda y: doubled.replace(y=y))(jnp.arange(3.0))
    np.testing.assert_array_equal(jax.vmap(lambda d: d)(batch).x, [2, 2, 2])
    assert copy.deepcopy(doubled).x == 2
    assert validated == [2]
    with pytest.raises(ValueError, match="not positive"):
        Doubled(-1.0)


@pytest.mark.parametrize("define", [lambda cls: cls, attrs.define, attr.s(auto_attribs=True)])
def test_private_aliased_and_derived_fields(define):
    @struct
    @define
    class Account:
        _balance: float
        rate: float = attrs.field(alias="interest")
        due: float = attrs.field(init=False)

        def __attrs_post_init__(self):
            self.due = self._balance * self.rate

    account = jax.jit(lambda a: a)(Account(balance=8.0, interest=0.5))
    assert (account._balance, account.rate, account.due) == (8, 0.5, 4)
    assert account.replace(balance=1)._balance == account.replace(_balance=1)._balance == 1
    assert account.replace(interest=1, due=0).rate == 1


def test_constructor_cannot_set_what_jax_would_lose():
    @struct
    class Cached:
        x: float

        def __attrs_post_init__(self):
            self.twice = 2 * self.x

    with pytest.raises(AttributeError, match="'twice' is not a field of Cached"):
        Cached(1.0)


def test_handwritten_constructors_may_chain():
    @struct
    class Parent:
        x: float

    @struct
    class Child(Parent):
        y: float

        def __init__(self, both):
            super().__init__(both)
            self.y = both

    assert jax.tree.leaves(Child(3.0)) == [3, 3]


def test_unfrozen_class_is_registered_in_place_and_stays_mutable():
    @attrs.define
    class Counter:
        count: int = attrs.field(converter=abs)

    earlier = Counter(1)
    assert struct(Counter, frozen=False) is Counter
    earlier.count = -4
    result = jax.jit(lambda c: c.replace(count=c.count + jnp.arange(2)))(earlier)
    assert result == Counter(np.array([4, 5]))
    result.count = 0
    with pytest.raises(TypeError, match="unhashable"):
        hash(result)


def test_classes_with_no_field_or_one():
    @struct
    class Empty:
        pass

    @struct(frozen=False)
    class One:
        pair: tuple

    assert jax.jit(lambda x: x)((Empty(), One((1, 2)))) == (Empty(), One((1, 2)))


def test_generic_struct():
    Item = typing.TypeVar("Item")

    @struct
    class Holder(typing.Generic[Item]):
        item: Item

    assert jax.tree.leaves(Holder[int](1)) == [1]


def test_equality_compares_shapes_values_and_structure():
    def step(obs):
        return TimeStep({"obs": obs, "key": jax.random.key(0)}, reward=np.nan)

    assert step(jnp.ones(2)) == step(np.ones(2))
    assert step(jnp.ones(2)) != step(jnp.array([1.0, 2.0]))
    assert step(jnp.ones(2)) != step(jnp.ones(1))
    assert step(jnp.ones(2)) != step((1.0, 1.0))
    assert step(jax.random.key(1)) != step(jax.random.key(2))
    assert Bare(1, 2, "a") != Bare(1, 2, "b")
    assert Bare(1, 2) != AttrsChild(1, 2)
    with pytest.raises(TypeError, match="traced"):
        jax.jit(lambda a, b: a == b)(Bare(1, 2), Bare(1, 2))


def test_equality_honours_field_options_and_a_handwritten_method():
    @struct
    class Noted:
        x: float = attrs.field(eq=abs)
        note: float = attrs.field(eq=False)

    @struct
    @attrs.define
    class Agreeable:
        x: float

        def __eq__(self, other):
            return True

    assert TimeStep([Noted(1, 2)]) == TimeStep([Noted(-1, 3)]) != TimeStep([Noted(2, 3)])
    assert hash(TimeStep([Noted(1, 2)])) == hash(TimeStep([Noted(-1, 3)]))
    assert Agreeable(1) == Agreeable(2)


def test_hashable_unless_it_holds_arrays():
    assert len({Bare(1.0, float("nan")), Bare(1.0, float("nan")), Bare(2.0, 0.0)}) == 2
    with pytest.raises(TypeError, match="holds arrays"):
        hash(Bare(jnp.ones(2), 0.0))


def test_a_field_or_method_named_replace_is_kept():
    @struct
    class Draw:
        replace: bool

    @struct
    class Own:
        def replace(self):
            return "mine"

    assert Draw(True).replace is True and Own().replace() == "mine"


@pytest.mark.parametrize("define", [lambda cls: cls, attrs.define])
def test_undecorated_subclass_is_refused(define):
    @define
    class Forgotten(Bare):
        pass

    with pytest.raises(TypeError, match=r"Forgotten.*@gymjax\.struct"):
        Forgotten(1, 2)


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (attrs.frozen(cache_hash=True), "cache_hash"),
        (attrs.frozen(cache_hash=True, slots=False), "cache_hash"),
        (dataclasses.dataclass, "dataclass"),
        (lambda cls: cls(), "decorates a class"),
    ],
)
def test_unsuitable_classes_are_refused(define, message):
    class Point:
        x: int = 0

    with pytest.raises(TypeError, match=message):
        struct(define(Point))


def test_frozenness_cannot_be_taken_back():
    assert struct(Bare) is Bare
    with pytest.raises(TypeError, match="already a struct"):
        struct(Bare, frozen=False)
    with pytest.raises(TypeError, match="inherits from a frozen"):
        struct(type("Loose", (Bare,), {}), frozen=False)


def test_unannotated_field_does_not_hide_the_annotated_ones():
    class Mixed:
        x: float
        size = static(default=3)

    with pytest.raises(attrs.exceptions.UnannotatedAttributeError, match="size"):
        struct(Mixed)
