"""Classes, their special methods, and the records that libraries generate."""

import copy
import dataclasses
import enum
import functools
import operator
import types
from collections import namedtuple
from typing import NamedTuple

import attrs
import pytest

from tests.compiler.harness import agrees


class Base:
    limit = 3

    def __init__(self, x):
        self.__hidden = x
        self._level = 0

    @property
    def level(self):
        return self._level

    @level.setter
    def level(self, value):
        self._level = min(value, self.limit)

    def describe(self):
        return self.__hidden

    @classmethod
    def make(cls, x):
        return cls(x + cls.limit)

    @staticmethod
    def twice(x):
        return 2 * x


class Mixin(Base):
    def describe(self):
        return super().describe() + 100


class Child(Base):
    limit = 5

    def __init__(self, x):
        super().__init__(x)
        self.__hidden = -x

    def describe(self):
        return super().describe() * 2 + self.__hidden

    @functools.cached_property
    def first_level(self):
        return self.level


class Both(Child, Mixin):
    pass


@agrees()
def test_inheritance_and_descriptors(a, b):
    thing = (Base, Child, Both)[a % 3].make(b)
    thing.level += a
    child = Child(a)
    if b:
        child.level = child.first_level + 1
    child.level += 1
    kinds = isinstance(thing, Mixin), type(thing).__name__, thing.__class__.limit
    return thing.describe(), thing.level, thing.twice(a), child.first_level, kinds


@agrees()
def test_attributes_by_name(a, b):
    thing = Base(a)
    if a > 1:
        thing.extra = b
    setattr(thing, "limit" if b else "other", 9)
    if a == 5:
        del thing.extra
    found = hasattr(thing, "extra"), getattr(thing, "extra", None), thing.limit, Base.limit
    return found, b == 7 or thing.extra


class Vector:
    __slots__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        if not isinstance(other, Vector):
            return NotImplemented
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, k):
        return Vector(k * self.x, k * self.y)

    def __isub__(self, other):
        self.x -= other.x
        return self

    def __neg__(self):
        return -1 * self

    def __abs__(self):
        return abs(self.x) + abs(self.y)

    def __eq__(self, other):
        return isinstance(other, Vector) and (self.x, self.y) == (other.x, other.y)

    def __hash__(self):
        return hash((self.x, self.y))

    def __lt__(self, other):
        return abs(self) < abs(other)

    def __bool__(self):
        return self.x != 0

    def __len__(self):
        return 2

    def __getitem__(self, i):
        return (self.x, self.y)[i]

    def __iter__(self):
        yield self.x
        yield self.y

    def __call__(self, k):
        return self.x * k


@agrees()
def test_operator_methods(a, b):
    u, v = Vector(a, b), Vector(1, 2)
    alias = w = -(u + 2 * v)
    w -= v
    if a == 9:
        u + 1
    tests = u == v, u != v, u > v, bool(u), 2 in u, u in [v], u in {v}
    return tuple(alias), abs(u), tests, u[a % 2], u(3), list(reversed(u)), tuple(min(u, v))


@agrees()
def test_sorting_objects(a, b):
    vectors = [Vector(a, 0), Vector(0, b), Vector(1, 1)]
    return [(v.x, v.y) for v in sorted(vectors) + sorted(vectors, reverse=True)]


class Forwarding:
    def __init__(self, inner):
        self.inner = inner

    @property
    def broken(self):
        return self.inner.nothing

    def __getattr__(self, name):
        return -1 if name == "broken" else getattr(self.inner, name)


class Countdown:
    def __init__(self, n):
        self.n = n

    def __iter__(self):
        return self

    def __next__(self):
        if self.n <= 0:
            raise StopIteration
        self.n -= 1
        return self.n


@agrees()
def test_getattr_hook_and_own_iterator(a, b):
    outer = Forwarding(Base(a))
    return outer.describe(), hasattr(outer, "nothing"), outer.broken, sum(Countdown(a))


@dataclasses.dataclass(order=True)
class Item:
    weight: int
    tags: list = dataclasses.field(default_factory=list)
    double: int = dataclasses.field(init=False, compare=False)

    def __post_init__(self):
        self.double = 2 * self.weight


@dataclasses.dataclass(frozen=True, slots=True)
class Cell:
    x: int
    y: int = 0


WALLS = {Cell(1, 2): "wall", Cell(3, 3): "door"}


@agrees()
def test_dataclasses(a, b):
    item, cell = Item(a), Cell(a, y=b)
    item.tags.append(b)
    if a == 9:
        cell.x = 0
    moved = dataclasses.replace(cell, x=1)
    plain = dataclasses.astuple(cell), dataclasses.asdict(item)
    return item, item < Item(2), Item(b).tags, moved == cell, WALLS.get(cell), plain


@attrs.define
class Tank:
    level: float = attrs.field(converter=float)
    _size: int = 5
    log: list = attrs.Factory(list)

    @level.validator
    def _check(self, attribute, value):
        if value < 0:
            raise ValueError("negative")


@attrs.frozen
class Label:
    code: int


@agrees()
def test_attrs(a, b):
    tank = Tank(a, size=b)
    tank.level = b
    if a == 4:
        Label(a).code = 1
    return tank.level, tank._size, tank == Tank(b, b), attrs.evolve(Label(a), code=b).code


Pair = namedtuple("Pair", "left right", defaults=[7])


class Position(NamedTuple):
    x: int
    y: int = 1

    def shifted(self, by):
        return self._replace(x=self.x + by)

    def __add__(self, other):
        return Position(self.x + other[0], self.y + other[1])


@agrees()
def test_named_tuples(a, b):
    pair, position = Pair(a), Position(a, b) if a else Position(b)
    made = Pair._make([b, a])
    return pair, pair._asdict(), made, position.shifted(2) + pair, position == (1, 2), pair[b % 2]


class Move(enum.IntEnum):
    LEFT = 0
    RIGHT = 1
    STAY = 2

    @property
    def opposite(self):
        return Move(1 - self) if self < 2 else self


class Mode(enum.Enum):
    IDLE = "idle"
    BUSY = (1, 2)


class Key(enum.Flag):
    RED = 1
    BLUE = 2


@agrees()
def test_enums(a, b):
    move, mode = Move(b), Mode.IDLE if a > 1 else Mode["BUSY"]
    keys = Key.RED | (Key.BLUE if a else Key.RED)
    return (
        (move, move.name, move.value, move.opposite, move + a, move == a, int(move), bool(move)),
        (mode.value, mode is Mode.IDLE, mode == "idle", mode in (Mode.BUSY,), Key.BLUE in keys),
        ([5, 6, 7][move], {Move.LEFT: 1}.get(a), list(Move)[a % 3], len(Move), max(move, 1)),
    )


@agrees()
def test_copies(a, b):
    inner = [a]
    original = {"x": inner, "y": inner, "thing": Base(b), "part": (1, 2, 3)[: a % 3]}
    shallow, deep = copy.copy(original), copy.deepcopy(original)
    inner.append(b)
    deep["x"].append(5)
    deep["thing"].level = 2
    return shallow["x"], deep["y"], original["thing"].level, deep["part"]


@agrees()
def test_deep_copy_of_a_list_of_run_time_length(a, b):
    things = [Base(i) for i in range(a)]
    copies = copy.deepcopy(things)
    copies[b].level = 2
    return [each.level for each in copies], [each.level for each in things]


SETTINGS = types.SimpleNamespace(speed=2)


@agrees()
def test_simple_namespace(a, b):
    space = types.SimpleNamespace(x=a)
    space.y = space.x * SETTINGS.speed
    return space.y, hasattr(space, "z"), copy.deepcopy(space).x


class Node:
    count = 0

    def __init__(self, value):
        self.value = value


@dataclasses.dataclass
class Job:
    size: int
    scale: dataclasses.InitVar[int] = 2

    def __post_init__(self, scale):
        self.size *= scale


@agrees()
def test_class_attribute(a, b):
    node = Node(a)
    Node.count += a
    node.count += b
    seen = Node.count, node.count, Node(0).count
    Node.count = 0
    return seen


@agrees()
def test_lookup_by_object(a, b):
    x, y = Node(1), Node(2)
    d = {x: 1}
    d[y if a > 1 else x] = b
    return d[x], len(d), y in d


@pytest.mark.slow
@agrees()
def test_sorting_and_changing_records(a, b):
    jobs = [Job(i % 3, b) for i in range(a)] + [Job(1)]
    jobs.sort(key=lambda j: -j.size)
    small = min(jobs, key=operator.attrgetter("size"))
    small.size += 10
    jobs.remove(jobs[0])
    return [j.size for j in jobs], Job(1) in jobs


class Box:
    def __init__(self, v):
        self.v = v

    def bump(self):
        self.v += 1
        return self.v


@agrees()
def test_order_of_evaluation(a, b):
    box = Box(a)
    xs = [0, 0, 0, 0]
    box.v += box.bump()
    xs[box.bump() % 4] = box.bump()
    d = {box.bump() % 2 == 9: box.bump()}
    m = box.bump
    box = Box(b)
    return xs, list(d.values()), m(), box.v


@agrees()
def test_objects_are_found_by_identity(a, b):
    x, y = Box(1), Box(1)
    xs = [x, y if a > 1 else x]
    xs += [x] * (b % 3)
    xs[-1].v = 5
    return xs.count(x), xs.index(xs[-1]), x.v, y.v
