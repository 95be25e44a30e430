"""Nothing that an env says can drive the terminal."""

import json
import re
import subprocess
import sys

import pytest

from gymjax._cli import main

LOUD = """
import ctypes, os, sys, warnings
import gymnasium as gym

TITLE = "\\x1b]0;title\\x07\\x9b2J\\r\\u202e"

class Loud(gym.Env):
    action_space = observation_space = gym.spaces.Discrete(2)

    def __init__(self, then=None):
        print("print", TITLE)
        print("stderr", TITLE, file=sys.stderr)
        sys.stdout.buffer.write(b"buffer \\x1b[2J\\xff\\n")
        os.write(1, b"descriptor \\x1b[2J\\n")
        ctypes.CDLL(None).puts(b"libc \\x1b[2J")
        warnings.warn(f"warning {TITLE}")
        if then == "exit":
            sys.exit(f"exit {TITLE}")
        if then == "raise":
            raise ValueError(f"message {TITLE}")  # source \x1b[2J

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, True, False, {}

Loud.__name__ = f"Name {TITLE}"
"""
ACTIVE = re.compile("[\x1b\x07\x9b\r\u202e]")
ALWAYS = ["print", "stderr", "buffer", "descriptor", "libc", "warning"]


@pytest.fixture
def loud(tmp_path):
    (path := tmp_path / "loud.py").write_text(LOUD)
    return f"{path}:Loud"


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize(
    ("line", "code", "more"),
    [
        ("explain --backend host", 0, ["Name"]),
        ("explain --arg then=raise --traceback", 2, ["message", "source"]),
        ("explain --arg then=exit", 1, ["exit"]),
    ],
)
def test_controls_are_spelt_out(loud, capfd, line, code, more):
    assert main([*line.split(), loud]) == code
    shown = "".join(capfd.readouterr())
    assert not ACTIVE.search(shown)
    assert [word for word in ALWAYS + more if f"{word} \\x1b" not in shown] == []


@pytest.mark.longest
def test_workers_reach_neither_the_terminal_nor_the_result(loud):
    line = "-m gymjax run --backend host --workers 2 --num-envs 2 --num-steps 2 --json"
    done = subprocess.run([sys.executable, *line.split(), loud], capture_output=True, check=True)
    assert json.loads(done.stdout)["episodes"] == 4
    assert not ACTIVE.search(done.stderr.decode()) and b"libc \\x1b" in done.stderr
