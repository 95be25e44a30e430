"""What a constructor receives from a run config, an override and `--arg`."""

import datetime
import enum
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import gymjax
from gymjax._run.build import _env_part
from gymjax._run.settings import Settings
from gymjax.config import ConfigError, HyperParameters


class Mode(enum.Enum):
    EASY = "easy"
    HARD = "hard"


class Market(gym.Env):
    action_space = observation_space = gym.spaces.Discrete(2)

    def __init__(self, region: "str | None" = None, **others):
        self.prices = list(others.get("prices", {"": 0}).values())

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.prices[0], True, False, {}


class Shop(Market):
    def __init__(
        self,
        ticker: str = "AAPL",
        tickers: list[str] = (),
        weights: dict[str, float] | None = None,
        dtype: str = "float32",
        start: datetime.date | None = None,
        folder=Path("runs"),
        label="a",
        size="auto",
        wind=False,
        cap=5,
        limit=None,
        goal=(0, 0),
        mode=Mode.EASY,
        rules={"name": "x", "strict": True},  # noqa: B006
        **others,
    ):
        super().__init__(**others)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(gym.registry, "Shop-v0", gym.envs.registration.EnvSpec("Shop-v0", Shop))


@pytest.fixture(params=["file", "override"])
def received(request, tmp_path):
    def received(name, text):
        in_file = request.param == "file"
        line = f"  {name}: {text}\n" if in_file else ""
        (path := tmp_path / "run.yaml").write_text(f"env: Shop-v0\nkwargs:\n{line}")
        settings = Settings(path, [] if in_file else [f"kwargs.{name}={text}"])
        return _env_part(settings, False).kwargs[name]

    return received


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        *(("ticker", text, text) for text in ("005930", "7203", "1.10", "no", "true", "1:30")),
        ("ticker", "null", None),
        ("region", "NO", "NO"),
        ("region", "None", None),
        ("tickers", "[005930, ON]", ("005930", "ON")),
        ("weights", "{005930: 1.10, 7203: 2}", {"005930": 1.1, "7203": 2}),
        ("dtype", "int", "int"),
        ("other_dtype", "float16", np.dtype("float16")),
        ("start", "2024-01-02", datetime.date(2024, 1, 2)),
        ("folder", "007", Path("007")),
        ("label", "007", "007"),
        ("label", "off", "off"),
        ("label", "!!int 7", 7),
        ("size", "8", 8),
        ("wind", "no", False),
        ("wind", "On", True),
        ("cap", "None", None),
        ("cap", "inf", np.inf),
        ("cap", "010", 10),
        ("cap", "2.0", 2.0),
        ("cap", "auto", "auto"),
        ("limit", "None", None),
        ("mode", "hard", Mode.HARD),
        ("rules", "{strict: off, name: off}", {"strict": False, "name": "off"}),
        ("prices", "{milk: 1, bread: [2]}", {"milk": 1, "bread": [2]}),
        ("max_episode_steps", "None", None),
    ],
)
def test_the_constructor_decides_what_text_means(received, name, text, expected):
    assert repr(received(name, text)) == repr(expected)


@pytest.mark.parametrize(
    ("name", "text", "fix"),
    [
        ("ticker", "None", "Write null"),
        ("ticker", "[x]", "Put it in quotes"),
        ("label", "7203", "Write !!int 7203"),
        ("limit", "no", "Write false"),
        ("limit", "none", "Write null"),
        ("limit", "005930", "Write 5930"),
        ("unknown", "None", "Write null"),
        ("cap", "off", "Write false"),
        ("cap", "1,5", "expected a number"),
        ("cap", "50%", "expected a number"),
        ("wind", "n", "expected true or false"),
        ("goal", "(1, 2)", "expected a list"),
        ("mode", "hardd", "Did you mean"),
    ],
)
def test_what_the_constructor_does_not_settle_is_refused(received, name, text, fix):
    with pytest.raises(ConfigError, match=rf"(run.yaml:3|argument '.*'): kwargs.{name}: .*{fix}"):
        received(name, text)


def test_an_override_is_not_cut_off_at_a_comment():
    with pytest.raises(ConfigError, match="reads only 'lot' of lot #4"):
        Settings({"env": "Shop-v0"}, ["kwargs.ticker=lot #4"])


def test_a_number_that_was_loaded_without_a_schema_is_not_text(tmp_path):
    (path := tmp_path / "run.yaml").write_text("env: Shop-v0\nkwargs: {ticker: 7203}\n")
    with pytest.raises(ConfigError, match=r"kwargs\.ticker: expected text, but found 7203"):
        gymjax.run(gymjax.config.load(path))


def test_an_override_adds_to_kwargs_that_are_a_config():
    settings = Settings({"env": "Shop-v0", "kwargs": HyperParameters({"cap": 1})}, ["kwargs.a=2"])
    assert _env_part(settings, False).kwargs == {"cap": 1, "a": 2}


def test_the_env_sees_a_mapping_in_its_order(command):
    line = "run Shop-v0 --num-envs 1 --num-steps 2 --no-baseline --backend host --json --arg"
    assert command(line, "prices={milk: 1.0, bread: 2.0}").data["reward_per_step"] == 1


@pytest.mark.longest
def test_a_param_is_a_number_however_it_is_padded(command):
    line = "run envs.py:Corridor --num-envs 1 --num-steps 2 --no-baseline --json --param pay=1.10"
    assert command(line).data["reward_per_step"] == pytest.approx(1.1)
