"""`check` names what was planted: each env here is compiled, and then given another original."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import gymjax
from gymjax._compiler.program.env import CompiledEnv


class Walk(gym.Env):
    observation_space = spaces.Dict(x=spaces.Box(-np.inf, np.inf, (2,), np.float64))
    action_space = spaces.Discrete(2)

    def __init__(self):
        self.gain = 2.0
        self.visits = 0
        self.bonus = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.steps = np.zeros(2), 0
        self.welcome()
        return {"x": self.x}, {}

    def step(self, action):
        self.x[1] += self.noise()
        self.count()
        reward = self.gain * self.x[1] + self.bonus + (self.visits > 1000)
        return {"x": self.x}, reward, self.ended(), False, self.info(action)

    def welcome(self):
        self.visits += 1

    def noise(self):
        return self.np_random.uniform(-1.0, 1.0)

    def count(self):
        self.steps += 1

    def ended(self):
        return self.steps >= 4

    def info(self, action):
        return {"mood": "fine", "sub": {"late": self.steps} if action else {}}


@pytest.fixture(scope="module")
def walk():
    return gymjax.wrap(Walk(), backend="jax")


@pytest.fixture
def check_against(walk):
    def run(**methods):
        walk._original.__class__ = type("Walk", (Walk,), methods)
        return gymjax.check(walk, num_steps=12, num_envs=1)

    yield run
    walk._original.__class__ = Walk


def the_problem(report):
    assert not report.ok
    (problem,) = report.problems
    return problem


@pytest.mark.slow
def test_the_true_original_passes_under_wrappers_too(walk):
    report = gymjax.check(gymjax.wrappers.AutoReset(walk), num_steps=12, num_envs=2)
    assert (report.problems, report.warnings) == ([], [])
    assert report.notes[0].startswith("Compared 36 steps and resets")
    assert "info['mood']" in str(report)
    assert "inside AutoReset" in str(report)


def test_a_constant_that_is_wrong_in_its_seventh_digit(check_against):
    problem = the_problem(check_against(noise=lambda self: Walk.noise(self) + 1e-7))
    assert problem.startswith("At step 1 of lane 0")
    ours, theirs = (
        problem.splitlines()[0].split("obs['x'][1] is ")[1].split(", but the original has ")
    )
    assert float(theirs.rstrip(".")) - float(ours) == pytest.approx(1e-7)
    assert "the attribute `x[1]` is" in problem


def test_a_lost_write_that_no_output_shows_yet(check_against):
    def count(self):
        self.steps += 1
        self.visits += self.steps == 3

    problem = the_problem(check_against(count=count))
    assert "At step 3 of lane 0" in problem
    assert "the attribute `visits` is 1, but the original has 2." in problem


def test_a_lost_write_to_what_was_taken_for_a_constant(check_against):
    def count(self):
        self.steps += 1
        self.bonus += self.steps == 2

    problem = the_problem(check_against(count=count))
    assert "At step 2 of lane 0" in problem
    assert "reward is" in problem
    assert "The original has changed `bonus`" in problem


def test_state_that_should_not_survive_a_reset(check_against):
    problem = the_problem(check_against(welcome=lambda self: setattr(self, "visits", 1)))
    assert "the reset before step 5" in problem
    assert "`visits` is 2, but the original has 1" in problem


def swallowed(self):
    try:
        return self.np_random.uniform(-1.0, 2.0)
    except Exception:
        return 0.0


@pytest.mark.parametrize(
    ("noise", "text"),
    [
        (lambda self: self.np_random.normal(-1.0, 1.0), "the original draws normal(-1., 1.)"),
        (swallowed, "draw 1 is uniform(-1., 1.), but the original draws uniform(-1., 2.)"),
        (lambda self: self.np_random.uniform(-1.0, 1.0, 1)[0], "uniform(-1., 1., size=(1,))"),
        (lambda self: 0.0, "makes 1 draw, but the original makes 0"),
        (lambda self: Walk.noise(self) + 0 * np.random.rand(), "goes on to draw random()"),
    ],
    ids=["method", "arguments", "size", "fewer", "more"],
)
def test_a_wrong_draw(check_against, noise, text):
    assert text in the_problem(check_against(noise=noise))


def test_a_wrong_flag(check_against):
    problem = the_problem(check_against(ended=lambda self: self.steps > 4))
    assert "step 4 of lane 0" in problem
    assert "terminated is True, but the original has False" in problem


@pytest.mark.parametrize(
    ("info", "text"),
    [
        (lambda self, action: {}, "but the original has no such entry"),
        (lambda self, action: {"sub": {"late": self.steps}}, "info['sub']['late'] is no such"),
        (lambda self, action: {"sub": {"late": -1} if action else {}}, "the original has -1"),
    ],
    ids=["absent", "present", "value"],
)
def test_wrong_info(check_against, info, text):
    assert text in the_problem(check_against(info=info))


def test_an_exception_that_was_not_recorded(check_against):
    problem = the_problem(check_against(ended=lambda self: 1 // (2 - self.steps) > 1))
    assert "step 2 of lane 0" in problem
    assert "does not fail" in problem
    assert "raises ZeroDivisionError" in problem


def test_a_failure_where_the_original_has_none():
    class Fragile(Walk):
        def ended(self):
            assert self.steps < 2
            return False

    env = gymjax.wrap(Fragile(), backend="jax")
    env._original.__class__ = Walk
    problem = the_problem(gymjax.check(env, num_steps=4, num_envs=1))
    assert "fails with AssertionError" in problem
    assert "the original raises nothing" in problem


def test_a_shipped_program_unlike_the_recording_one(monkeypatch):
    walk, step = gymjax.wrap(Walk(), backend="jax"), CompiledEnv._step_then_reset

    def biased(*arguments):
        state, last, first = step(*arguments)
        return state, last.replace(reward=last.reward + 0.01), first

    monkeypatch.setattr(CompiledEnv, "_step_then_reset", biased)
    problem = the_problem(gymjax.check(walk, num_steps=6, num_envs=1))
    assert problem.startswith("Under jit and vmap, in a step")
    assert "reward is" in problem


def test_a_strict_comparison_is_not_excused_as_a_tie():
    class Quarters(Walk):
        def noise(self):
            return 0.25

        def ended(self):
            return self.x[1] >= 0.75

    env = gymjax.wrap(Quarters(), backend="jax")
    env._original.__class__ = type("Strict", (Quarters,), {"ended": lambda self: self.x[1] > 0.75})
    problem = the_problem(gymjax.check(env, num_steps=4, num_envs=1))
    assert problem.startswith("At step 3 of lane 0")
    assert "terminated is True" in problem


def test_params_and_options_are_for_compiled_envs():
    env = gymjax.make("CartPole-v1", backend="host")
    with pytest.raises(ValueError, match="this env runs on the host"):
        gymjax.check(env, options={"low": 0.0})
