"""The commands on envs of gym and dm_env, and on plain classes."""

import numpy as np
import pytest
from gymnasium import spaces

from gymjax._cli import arguments
from gymjax._run.interface import given_by
from tests.bridge.envs import Plain

ENVS = "tests.bridge.envs"
SMALL = "--num-envs 2 --num-steps 6 --backend host --json"
BARE = """
class Bare:
    def reset(self, level: str):
        self.pay = float(len(level))
        return 0.0

    def step(self, action):
        return self.pay, 1.0, True
"""


@pytest.mark.parametrize(
    "env",
    [pytest.param(env, marks=pytest.mark.longest) for env in ("FourValues", "OldGym", "DeepMind")],
)
def test_each_runs_beside_its_baseline(command, env):
    data = command(f"run {ENVS}:{env} {SMALL}").data
    assert data["episodes"] == 2 and data["speedup"] > 0


@pytest.mark.longest
def test_a_plain_class_is_compiled_and_filmed(command, tmp_path):
    env = f"{ENVS}:Plain --action-space Discrete(3) --backend jax --num-envs 2 --num-steps 6"
    assert command(f"run {env} --json --video-steps 2 --video", tmp_path / "a.gif").data["speedup"]
    assert (tmp_path / "a.gif").read_bytes().startswith(b"GIF")


def test_errors_lead_to_the_options(command, tmp_path):
    (path := tmp_path / "bare.py").write_text(BARE)
    line = f"run {path}:Bare {SMALL}"
    for advice, option in [("--reset-arg", "level=007"), ("--action-space", "2")]:
        code, _, err = command(line)
        assert code == 2 and advice in err
        line += f" {advice} {option}"
    assert command(line, "--step-returns", "reward, obs, done").data["reward_per_step"] == 3
    assert "need an env with its interface" in command(line, "gymnasium_wrappers=[name: A]").err


def space_of(text):
    settings = arguments.settings_of(arguments.parse(["run", "E", "--action-space", text]))
    return given_by(settings, Plain()).action_space


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("4", spaces.Discrete(4)),
        ("gym.spaces.Discrete(3, start=-1)", spaces.Discrete(3, start=-1)),
        ("Box(-inf, np.inf, (2,))", spaces.Box(-np.inf, np.inf, (2,))),
        (
            "Box([0, 1], [2, 3], dtype=uint8)",
            spaces.Box(np.uint8([0, 1]), np.uint8([2, 3]), None, np.uint8),
        ),
        ("Dict({'a': MultiDiscrete([3, 3])})", spaces.Dict(a=spaces.MultiDiscrete([3, 3]))),
    ],
)
def test_spaces_are_written_as_in_python(text, expected):
    assert space_of(text) == expected


@pytest.mark.parametrize(
    "text", ["Discrete(", "Discrete(0)", "[1]", "print(1)", "Discrete(len([1]))"]
)
def test_nothing_else_is_evaluated(text):
    with pytest.raises(ValueError, match=r"^--action-space .*: expected a space such as"):
        space_of(text)
