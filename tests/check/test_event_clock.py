import gymjax
from tests.compiler.env_support import Scalar, compiled


class Events(Scalar):
    """The clock jumps to a time that is kept beside it, and is then compared with that time."""

    def reset(self, *, seed=None, options=None):
        self.due, self.count = 0.0, 0
        return super().reset(seed=seed)

    def step(self, action):
        arrived = self.x >= self.due
        self.due, self.count = self.x + 0.7, self.count + 1
        self.x = self.due
        return [self.x], float(arrived), self.count == 8, False, {}


def test_a_total_that_equals_its_copy_is_no_problem():
    report = gymjax.check(compiled(Events()), num_steps=20, num_envs=2)
    assert report.ok, report
