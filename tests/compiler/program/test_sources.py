"""Envs from scripts, function bodies and notebooks; pickles; and the examples."""

import ast
import linecache
import pickle
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import gymjax
from tests.compiler.env_support import Scalar, compiled, made, play

EXAMPLES = Path(__file__).parents[3] / "examples"
SOURCE = """\
import gymnasium as gym
import numpy as np

class Tally(gym.Env):
    observation_space = gym.spaces.Box(0, 99, (1,))
    action_space = gym.spaces.Discrete(3)

    def __init__(self):
        self.rate = 2.0
        self.double = 2 * self.rate

    def reset(self, *, seed=None, options=None):
        self.total = 0.0
        return np.float32([0]), {}

    def step(self, action):
        self.total += self.rate * action
        return np.float32([self.total]), self.double / int(action), False, False, {}
"""


def run_cell(text, name, scope, monkeypatch):
    """As IPython does: the text is only in linecache, and each statement is compiled alone."""
    monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
    for statement in ast.parse(text).body:
        exec(compile(ast.Module([statement], []), name, "exec"), scope)


@pytest.mark.parametrize("name", ["<ipython-input-1-5e1f>", "/ipykernel_7/2718281828.py"])
def test_an_env_from_a_notebook_cell(name, monkeypatch):
    scope = {"__name__": "__main__"}
    run_cell(SOURCE, name, scope, monkeypatch)
    env = compiled(scope["Tally"]())
    state, steps = play(env, [1, 2, 0], env.params_for(rate=3.0))
    assert steps.obs[:2, 0].tolist() == [3, 9]
    assert steps.reward[:2].tolist() == [6, 3]
    assert name in env.explain()
    with pytest.raises(ZeroDivisionError, match=re.escape("self.double / int(action)")):
        env.raise_if_failed(state)


def test_an_env_without_source_is_refused():
    scope = {"__name__": "__main__"}
    exec(SOURCE, scope)
    with pytest.raises(gymjax.CompileError, match="has no source code"):
        compiled(scope["Tally"]())


def test_an_env_from_a_function_body_sees_its_closure():
    def build(gain):
        class Local(Scalar):
            def move(self, action):
                return gain * action

        return Local()

    assert [play(compiled(build(gain)), [2])[1].reward for gain in (3, 5)] == [6, 10]


@pytest.mark.slow
def test_a_new_process_runs_a_scripts_env_and_continues_a_pickled_one(tmp_path):
    env = made("CartPole-v1")
    state, _ = play(env, [0, 1])
    params = env.params_for(length=1.0)
    (tmp_path / "saved").write_bytes(pickle.dumps((env, state, params)))
    (tmp_path / "script.py").write_text(
        SOURCE
        + """
import pickle, jax, gymjax
own = gymjax.wrap(Tally(), backend="jax")
print(own.step(own.reset(jax.random.key(0))[0], 2)[1].obs.tolist())
env, state, params = pickle.loads(open("saved", "rb").read())
print(env.step(state, 1, params)[1].obs.tolist())
"""
    )
    ran = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=200
    )
    assert ran.returncode == 0, ran.stderr
    own, continued = map(ast.literal_eval, ran.stdout.splitlines())
    assert own == [4]
    assert continued == pytest.approx(env.step(state, 1, params)[1].obs.tolist(), rel=1e-5)


def numbers_printed_by(example, capsys):
    runpy.run_path(str(EXAMPLES / example), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    return [[float(n) for n in re.findall(r"-?\d+\.?\d*", line)] for line in lines]


def test_the_inventory_example_finds_a_level_between_the_extremes(capsys):
    *_, (best,) = numbers_printed_by("inventory.py", capsys)
    assert 15 <= best <= 30


@pytest.mark.slow
def test_the_randomisation_example_shows_that_long_poles_fall_slowly(capsys):
    rows = numbers_printed_by("domain_randomisation.py", capsys)
    assert rows[-1][-1] > 1.5 * rows[0][-1]


def test_the_gravity_example_recovers_the_true_value(capsys):
    *_, (fitted, true) = numbers_printed_by("fit_gravity.py", capsys)
    assert fitted == pytest.approx(true, abs=0.01)
