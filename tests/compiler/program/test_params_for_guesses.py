"""`params_for` gives what the constructor would, or raises."""

import numpy as np
import pytest

from tests.compiler.env_support import Scalar, compiled


class Pushed(Scalar):
    def move(self, action):
        return self.force + self.mass


class Hidden(Pushed):
    def __init__(self, mass=0.0, gain=1.0):
        self.mass, self.force = float(mass), 0.0
        self.prepare(gain)

    def prepare(self, factor):
        self.force = self.mass * factor


class Summed(Pushed):
    def __init__(self, mass=2.0, gain=2.0):
        self.mass, self.force = 1.0, mass + gain


class Clipped(Pushed):
    def __init__(self, mass=1.0, gain=1.0):
        self.mass = mass
        self.force = min(mass, gain)


class Configured(Pushed):
    def __init__(self, mass=0.0, gain=None):
        self.mass = mass
        self.prepare(gain or {})

    def prepare(self, settings):
        self.force = self.mass * settings.get("gain", 1.0)


@pytest.mark.parametrize(
    ("cls", "arguments"),
    [
        (Hidden, {"gain": 5.0}),
        (Summed, {"mass": 1.0, "gain": 3.0}),
        (Clipped, {"gain": 5.0}),
        (Configured, {"gain": {"gain": 5.0}}),
    ],
)
def test_an_argument_whose_default_happens_to_give_the_same_env(cls, arguments):
    env = compiled(cls(**arguments))
    with pytest.raises(ValueError, match="may depend on gain"):
        env.params_for(mass=3.0)
    arguments = arguments | {"mass": 3.0}
    assert env.params_for(**arguments).force == cls(**arguments).force


def test_the_constructor_changes_nothing_outside(tmp_path):
    class Logging(Pushed):
        def __init__(self, mass=1.0, name=None):
            self.mass = mass
            self.force, self.name = 2 * mass, name or "log"
            (tmp_path / self.name).write_text(str(mass))
            np.random.seed(0)

    env = compiled(Logging())
    np.random.rand()
    before = np.random.get_state()
    assert env.params_for(mass=3.0).force == 6
    assert (tmp_path / "log").read_text() == "1.0"
    np.testing.assert_equal(np.random.get_state(), before)


def test_which_differences_between_instances_an_output_needs():
    class Drawn(Pushed):
        def __init__(self, force=1.0, title="a", spent=0):
            self.force, self.config, self.spent = force, {"mass": 1.0, "title": title}, spent

        def move(self, action):
            self.spent += 1
            return self.force + self.config["mass"] + self.spent

    env = compiled(Drawn())
    assert env._needed_differences([Drawn(), Drawn(title="b")]) == []
    assert env._needed_differences([Drawn(), Drawn(force=2.0)]) == ["force"]
    assert env._needed_differences([Drawn(spent=3)]) == ["spent"]
