"""Trials, copies and pickles of an env leave its classes, globals and generators as they were."""

import functools
import glob
import itertools
import logging
import os
import pickle
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from gymnasium import spaces

import gymjax
from gymjax._objects.clone import clone
from gymjax._objects.pickling import dumps, loads
from tests.host.envs import Walk

KEY = jax.random.key(0)
PLUGINS, MADE, RESETS, DAYS, READY = {}, [], 0, None, False


class Starting(Walk):
    """Its first position is what `start` returns."""

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed, options={"start": self.start()})


def first_position(env):
    state, timestep = env.reset(KEY)
    env.raise_if_failed(state)
    return timestep.obs[0]


def test_unpickling_leaves_a_live_class_alone(host):
    class Local(Walk):
        level = 1

        def report(self):
            return {}

    report, pickled = Local.report, pickle.dumps(host(Local()))
    Local.level = 2
    pickle.loads(pickled)
    assert (Local.report, Local.level) == (report, 2)


def test_a_lazy_import_keeps_only_what_it_registers(host, tmp_path, monkeypatch):
    (tmp_path / "lazy_plugin.py").write_text(f"from {__name__} import PLUGINS\nPLUGINS['a'] = 5")
    monkeypatch.syspath_prepend(tmp_path)

    class Lazy(Starting):
        def start(self):
            global RESETS
            import lazy_plugin  # noqa: F401

            RESETS += 1
            return PLUGINS["a"] + RESETS

    assert first_position(host(Lazy())) == 6
    del sys.modules["lazy_plugin"]


@pytest.mark.parametrize("days", [iter(range(3, 99)), (day for day in range(3, 99))])
def test_shared_iterators_are_not_advanced(host, monkeypatch, days):
    monkeypatch.setitem(globals(), "DAYS", days)
    tickets = itertools.count(100).__next__

    class Counting(Starting):
        levels = itertools.cycle(range(10, 90))

        def start(self):
            return next(DAYS) + next(self.levels) + tickets()

    assert first_position(host(Counting())) == 113


class Numbered(Walk):
    made = 0

    def __init__(self, stride=1.0):
        super().__init__()
        Numbered.made += 1
        MADE.append(stride)
        self.stride = 2 * stride


def test_params_for_leaves_counters_alone():
    env = gymjax.wrap(Numbered(), backend="jax")
    assert env.params_for(stride=2.0).stride == 4
    assert (Numbered.made, MADE) == (1, [1.0])


class Geared(Walk):
    gear = 1.0

    def __init__(self, ratio=1.0):
        super().__init__()
        Geared.gear = 2 * ratio

    def report(self):
        return {"speed": self.gear * self.position}


def test_params_for_refuses_an_argument_that_goes_to_the_class():
    env = gymjax.wrap(Geared(), backend="jax")
    with pytest.raises(ValueError, match="changes `gear`"):
        env.params_for(ratio=3.0)
    assert Geared.gear == 2


def test_a_handler_is_added_once(host, tmp_path):
    logger = logging.getLogger("once")

    class Logging(Starting):
        def start(self):
            global READY
            if not READY:
                logger.addHandler(logging.FileHandler(tmp_path / "log"))
                READY = True
            logger.warning("reset")
            return 0

    first_position(host(Logging()))
    (handler,) = logger.handlers
    logger.removeHandler(handler)
    handler.close()
    assert (tmp_path / "log").read_text() == "reset\n"


@pytest.mark.parametrize("base", [np.random.Generator, np.random.RandomState])
@pytest.mark.parametrize("copy", [clone, lambda value: loads(dumps(value))])
def test_a_subclass_of_a_generator_is_copied(base, copy):
    class Own(base):
        def __reduce__(self):
            return Own, ("PCG64",)  # As with the old gym's, NumPy cannot rebuild it from this.

    generator = Own(np.random.PCG64(1))
    generator.label = generator.normal()
    twin = copy(generator)
    assert (type(twin), twin.label, twin.normal()) == (Own, generator.label, generator.normal())


def test_a_reset_may_move_the_bounds_of_observations(host):
    class Moving(Starting):
        def start(self):
            self.observation_space = spaces.Box(0, 9 + np.random.random(), (3,))
            return 4

    assert first_position(host(Moving())) == 4


def test_a_trial_finds_the_files_that_it_wrote(host, tmp_path):
    class Searching(Starting):
        def start(self):
            (tmp_path / "new.txt").write_text("3")
            (found,) = glob.glob(f"{tmp_path}/*.txt")
            assert list(tmp_path.glob("*.txt")) == [Path(found)]
            assert sorted(next(os.walk(tmp_path))[2]) == ["new.txt", "old"]
            return int(Path(found).read_text())

    (tmp_path / "old").touch()
    env = host(Searching())
    assert os.listdir(tmp_path) == ["old"]
    assert first_position(env) == 3


def test_a_cached_function_writes_its_file_for_real(host, tmp_path):
    @functools.cache
    def table():
        (tmp_path / "table").write_text("7")
        return tmp_path / "table"

    class Reading(Starting):
        def start(self):
            return int(table().read_text())

    assert first_position(host(Reading())) == 7


def test_a_long_seed_in_the_source_is_kept(host):
    class Seeded(Starting):
        def __init__(self):
            super().__init__()
            self.generator = np.random.default_rng(0x5EED0123456789ABCDEF0123456789AB)

        def start(self):
            return self.generator.random()

    assert first_position(host(Seeded())) == np.float32(Seeded().start())


@pytest.mark.parametrize("last", [None, np.zeros(2)])
def test_wrap_raises_for_an_observation_that_it_cannot_store(host, last):
    class Ending(Walk):
        def observe(self):
            return last if self.steps == self.length else super().observe()

    with pytest.raises((TypeError, ValueError), match="its step gave an observation"):
        host(Ending())
