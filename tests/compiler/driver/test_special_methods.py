"""The special methods of immutable values run while compiling, and must not see a change."""

import enum
import random

import pytest

from gymjax import CompileError
from tests.compiler.env_support import Scalar, compiled, play

RATE, BONUS, FIXED = 1.0, {"now": 0}, {"size": 3}


def rate():
    return RATE


class Money(float):
    def __mul__(self, other):
        return float(self) * other * rate()


class Word(str):
    def __len__(self):
        return BONUS["now"]


class Die(enum.Enum):
    FAIR = 6

    def __int__(self):
        return random.randint(1, 6)


class Crate(enum.Enum):
    BIG = 2

    def __len__(self):
        return self.value * FIXED["size"]


class Using(Scalar):
    def __init__(self, value, use):
        self.value, self.use = value, use

    def move(self, action):
        global RATE
        RATE += 1
        BONUS["now"] += 1
        return float(self.use(self.value))


@pytest.mark.parametrize(
    ("value", "use"), [(Money(2), lambda money: money * 2), (Word("a"), len), (Die.FAIR, int)]
)
def test_one_that_sees_a_change_is_refused(value, use):
    with pytest.raises(CompileError, match=r"__` uses something that changes") as caught:
        compiled(Using(value, use))
    assert caught.value.file == __file__


def test_one_that_reads_a_constant_table_compiles():
    assert play(compiled(Using(Crate.BIG, len)), [0, 0])[1].reward.tolist() == [6, 6]
