"""`gymjax run --video`."""

import os

import pytest
from PIL import Image, ImageSequence

SMALL = "--num-envs 1 --num-steps 1 --no-baseline"


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["jax", "host"])
def test_every_step_is_filmed_with_what_render_needs(command, tmp_path, backend):
    line = f"run envs.py:Painter {SMALL} --backend {backend} --json --video-steps 99 --video"
    assert command(line, tmp_path / "out.gif").data["video"] == str(tmp_path / "out.gif")
    with Image.open(tmp_path / "out.gif") as video:
        colours = [f.convert("RGB").getpixel((0, 0))[:2] for f in ImageSequence.Iterator(video)]
        assert video.info["duration"] == 100
    # Episodes have four frames and three steps. The trail outgrows the default capacity.
    assert colours == [(80 * (n % 4), 2 * (n - n // 4)) for n in range(100)]


def test_an_env_that_draws_nothing_leaves_an_old_file_alone(command, tmp_path):
    (path := tmp_path / "out.gif").write_text("precious")
    code, _, err = command(f"run envs.py:Corridor {SMALL} --backend host --video", path)
    assert (code, path.read_text()) == (2, "precious")
    assert "Corridor draws no RGB frames" in err


BLINKER = """
import gymnasium as gym, numpy as np

class Blinker(gym.Env):
    metadata = {"render_modes": ["rgb_array"]}
    action_space = observation_space = gym.spaces.Discrete(999)

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return 0, {}

    def step(self, action):
        self.count += 10
        return self.count, 0.0, False, False, {}

    def render(self):
        self.count += 30
        return np.full((2, 2, 3), self.count, np.uint8)
"""


@pytest.mark.longest
def test_an_env_whose_render_changes_it_is_filmed_on_the_host(command, tmp_path):
    (tmp_path / "blinker.py").write_text(BLINKER)
    line = f"run {tmp_path}/blinker.py:Blinker {SMALL} --json --video-steps 2 --video"
    assert command(line, tmp_path / "out.gif").data["backend"] == "jax"
    with Image.open(tmp_path / "out.gif") as video:
        shades = [f.convert("RGB").getpixel((0, 0))[0] for f in ImageSequence.Iterator(video)]
    assert shades == [30, 70, 110]
