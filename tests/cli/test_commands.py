import inspect
import io
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from gymjax._check.report import Report
from gymjax._cli import arguments
from gymjax._cli.terminal import Terminal
from tests.cli import envs

SMALL = "--num-envs 4 --num-steps 10"


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"envs.py:{first + next(i for i, line in enumerate(lines) if text in line)}"


@pytest.mark.slow
def test_the_first_command_in_a_new_process(tmp_path):
    finished = subprocess.run(
        [sys.executable, "-m", "gymjax", "run", "CartPole-v1", "--num-steps", "1"],
        env=os.environ | {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"},
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    assert (finished.returncode, finished.stderr) == (0, "")
    assert "CartPole-v1 in JAX" in finished.stdout
    assert "4,096 envs x 1 step of" in finished.stdout
    assert "No episode ended: more steps may let them.\nreward per step: 1\n" in finished.stdout
    assert re.search(r"^speed-up +[\d,.]+ +times$", finished.stdout, re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["jax", "host", "host --workers 2"])
def test_statistics_and_timings(command, backend):
    data = command(f"run envs.py:Corridor --arg pay=0.5 {SMALL} --json --backend {backend}").data
    assert data["backend"] == backend.split()[0]
    assert (data["episodes"], data["terminated"], data["truncated"]) == (12, 12, 0)
    assert data["episode_return"] == {"mean": 1.5, "std": 0, "min": 1.5, "max": 1.5}
    assert data["episode_length"] == {"mean": 3, "std": 0, "min": 3, "max": 3}
    assert data["reward_per_step"] == 0.5
    assert data["steps_per_second"] == 40 / data["run_seconds"]
    assert data["speedup"] == data["steps_per_second"] / data["gymnasium_steps_per_second"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*reward returned by")
@pytest.mark.parametrize("backend", ["jax", "host"])
def test_dict_spaces_and_vector_rewards(command, backend):
    code, out, err = command(f"run envs.py:Market {SMALL} --backend {backend}")
    assert (code, err) == (0, "")
    assert "20 episodes ended: 0 terminated, 20 truncated" in out
    assert re.search(r"^return\[0\] .* 0 +2\nreturn\[1\] +-4 +0 +-4 +-4$", out, re.MULTILINE)
    assert "speed-up" in out


def test_json_stays_valid_when_the_env_prints_or_pays_infinity(command):
    finished = command(f"run envs.py:Chatty {SMALL} --backend host --json --no-baseline")
    assert finished.data["speedup"] is None
    assert finished.data["episode_return"]["max"] is None
    assert "welcome" in finished.err


@pytest.mark.filterwarnings("default")
def test_results_stand_when_gymnasium_cannot_batch_the_env(command):
    finished = command("run envs.py:Unbatchable --num-envs 32 --num-steps 3 --backend host --json")
    assert (finished.data["episodes"], finished.data["speedup"]) == (32, None)
    assert "warning: No speed-up is given, because SyncVectorEnv fails" in finished.err


@pytest.mark.filterwarnings("default")
def test_falling_back_to_the_host_is_one_warning(command):
    finished = command("run envs.py:Clocked --num-steps 3 --json")
    assert (finished.data["backend"], finished.data["num_envs"]) == ("host", 16)
    assert finished.err.count("gymjax: warning: Clocked runs on the host") == 1


def test_an_id_that_a_module_in_the_working_directory_registers(command, tmp_path, monkeypatch):
    (tmp_path / "hallways.py").write_text(
        "import gymnasium\ngymnasium.register('Hall-v0', 'tests.cli.envs:Corridor')\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gymnasium.envs.registration.registry", registry := {})
    monkeypatch.setattr("gymnasium.registry", registry)
    line = f"run hallways:Hall-v0 --arg max_episode_steps=2 {SMALL} --backend host --json"
    assert command(line).data["truncated"] == 20


@pytest.mark.parametrize("name", ["tests.cli.envs:Corridor", "envs.py:long_corridor"])
def test_other_ways_to_name_an_env(command, name):
    data = command(f"explain {name} --json").data
    assert (data["env"], data["backend"]) == (name, "jax")
    assert "position" in data["text"]


def test_a_file_with_the_name_of_a_loaded_module(command, tmp_path):
    (tmp_path / "json.py").write_text(Path(envs.__file__).read_text())
    assert "position" in command("explain", f"{tmp_path / 'json.py'}:Corridor").out
    assert sys.modules["json"] is json


@pytest.mark.slow
def test_check_passes_and_fails(command):
    code, out, _ = command("check envs.py:Corridor --num-envs 2 --num-steps 5")
    assert (code, out.splitlines()[0][-4:]) == (0, ": ok")
    code, out, _ = command("check envs.py:Leaky --num-envs 2 --num-steps 5 --backend host --json")
    report = json.loads(out)
    assert (code, report["ok"]) == (1, False)
    assert "instances share something" in report["problems"][0]


def test_check_receives_the_options(command, monkeypatch):
    def check(env, params, **sizes):
        return Report(f"{params.pay} {sizes}")

    monkeypatch.setattr("gymjax._cli.commands.check", check)
    out = command("check envs.py:Corridor --param pay=4.0 --seed 9 --num-steps 5").out
    assert out == "4.0 {'seed': 9, 'num_steps': 5}: ok\n"


@pytest.mark.filterwarnings("default")
def test_params_that_a_command_cannot_apply_are_not_dropped_silently(command):
    code, out, err = command("explain stored_run.yaml")
    assert code == 0
    assert "TimeLimit(4)" in out
    assert "stored_run.yaml:18: params: explain lists the env's own values" in err


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("run CartPol-v1", "Similar ids: CartPole-v1"),
        ("run CartPole-v9", "v1"),
        ("run nowhere:Thing-v0", "No module named 'nowhere'"),
        ("run nowhere.py:Thing", "There is no file"),
        ("run nowhere.yaml", "nowhere.yaml: No such file"),
        ("run envs.py", "Name the env's class too"),
        ("run envs.py:Coridor", "Did you mean 'Corridor'?"),
        ("run envs.py:Corridor --arg lenght=2", "--arg lenght=2: kwargs.lenght: Corridor takes no"),
        ("run FrozenLake-v1 --arg is_slippery='no'", "expected true or false"),
        ("run Pendulum-v1 --arg g=1,62", "expected a number such as 1.5"),
        ("run envs.py:Corridor --arg length", "expected NAME=VALUE"),
        ("run envs.py:Corridor --arg length=0", line_of(envs.Corridor, "raise ValueError")),
        ("run envs.py:Corridor --param pai=2", "Did you mean 'pay'?"),
        ("run envs.py:Corridor --param pay=[1,2]", "--param pay=[1,2]: params.pay: Expected"),
        ("run envs.py:Corridor --capacity queue=9", "--capacity queue=9: capacities: This env has"),
        ("run CartPole-v1 --num-envs 0", "--num-envs 0: rollout.num_envs: should be greater"),
        ("run CartPole-v1 --seed 4294967296", "--seed 4294967296: seed: should be less"),
        ("run CartPole-v1 --backend gpu", "Choose from: auto, jax, host"),
        ("run CartPole-v1 --backend jax --workers 2", "only host envs have workers"),
        ("run CartPole-v1 --json rollout.num_env=2", "Did you mean 'num_envs'?"),
        ("run CartPole-v1 64", "expected key=value"),
        ("run CartPole-v1 --envs 64", "unknown option --envs"),
        ("check CartPole-v1 --num-steps 0", "expected a positive whole number"),
        ("run", "ENV"),
        ("rnu CartPole-v1", "Did you mean `gymjax run CartPole-v1`?"),
        ("CartPole-v1 --seed 1", "Did you mean `gymjax run CartPole-v1 --seed 1`?"),
        ("run CartPole-v1 --num_envs 4", "Did you mean --num-envs?"),
        ("run CartPole-v1 --video out.mp4", "ends in .gif"),
        ("run CartPole-v1 --video nowhere/out.gif", "cannot write nowhere/out.gif"),
        ("run CartPole-v1 --video-steps 5", "needs --video"),
    ],
)
def test_a_mistake_gets_a_message(command, line, expected):
    code, out, err = command(line)
    assert (code, out) == (2, "")
    assert expected in err
    assert "Traceback" not in err


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("class Maze: ...", "it needs the methods reset and step"),
        ("", "It has no class with reset and step"),
        ("raise SystemExit(0)", "exits when it is imported"),
    ],
)
def test_a_file_without_the_env(command, tmp_path, source, expected):
    (tmp_path / "maze.py").write_text(source)
    code, _, err = command("run", f"{tmp_path / 'maze.py'}:Maze")
    assert code == 2
    assert expected in err


def test_the_name_of_a_capacity_can_have_dots():
    sizes = {"book.levels['bid']": 4, "market.py:62#2": 8, "*": 16}
    options = [f"--capacity={name}={size}" for name, size in sizes.items()]
    settings = arguments.settings_of(arguments.parse(["run", "Market-v0", *options]))
    assert settings.values["capacities"] == sizes


def test_help_is_a_command_too(command):
    assert command("help check") == command("check --help")


def test_a_file_that_does_not_parse(command, tmp_path):
    (tmp_path / "broken.py").write_text("\nclass Maze(\n")
    code, _, err = command("run", f"{tmp_path / 'broken.py'}:Maze")
    assert code == 2
    assert 'broken.py", line 2' in err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Clocked --backend jax", ["CompileError: ", line_of(envs.Clocked, "time.time()")]),
        ("Trapdoor", ["AssertionError: fell through", line_of(envs.Trapdoor, "assert"), "lane 0"]),
        ("Trapdoor --backend host", ["AssertionError: fell through", "assert self.position < 2"]),
        ("Queue --arg length=9 --capacity waiting=4", ["waiting", "capacit"]),
    ],
)
def test_an_env_that_fails_gets_its_line(command, line, expected):
    code, out, err = command(f"run envs.py:{line} {SMALL}")
    assert (code, out) == (1, "")
    assert [text for text in expected if text not in err] == []
    assert "gymjax/_cli" not in err


def test_more_envs_than_fit_in_memory(command, monkeypatch):
    monkeypatch.setattr("gymjax._run.loop._memory_size", lambda: 10_000)
    code, _, err = command("run envs.py:Corridor --num-envs 1000")
    assert code == 1
    assert "1,000 envs need at least" in err


def test_a_traceback_on_request(command):
    assert "Traceback" in command("run envs.py:Corridor --arg length=0 --traceback").err


def test_ctrl_c(command):
    assert command("run envs.py:Interrupted") == (130, "", "gymjax: error: interrupted\n")


@pytest.mark.parametrize("name", ["run", "check", "explain"])
def test_the_examples_in_the_help_are_valid(command, name):
    code, out, _ = command(f"{name} --help")
    examples = out.partition("examples:\n")[2].splitlines()
    assert code == 0
    assert examples
    for example in examples:
        namespace = arguments.parse(shlex.split(example)[1:])
        namespace.env = "CartPole-v1"
        arguments.settings_of(namespace)


class Screen(io.StringIO):
    def isatty(self):
        return True


def test_a_terminal_shows_progress_and_is_left_clean(command, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Screen())
    assert command(f"run envs.py:Corridor {SMALL} --backend host").code == 0
    drawn = screen.getvalue().split("\r")
    assert f"running [{'#' * 24}] 100%" in drawn
    assert drawn[-2:] == [" " * len("timing Gymnasium..."), ""]


def test_a_warning_does_not_land_in_the_progress_line():
    terminal = Terminal(screen := Screen())
    terminal.progress("compiling")
    terminal.show_warning("\x1b[33mWARN: careful\x1b[0m")
    assert screen.getvalue().split("\r")[-3:] == ["gymjax: warning: careful\n", "", "compiling..."]


def test_the_graph_in_the_manual_is_what_explain_prints(command, tmp_path):
    page = (Path(__file__).parents[2] / "docs/compiler.md").read_text()
    source, graph = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)[:2]
    (tmp_path / "shop.py").write_text(source)
    assert command("explain --graph", f"{tmp_path / 'shop.py'}:Shop").out.endswith(graph)


def test_a_host_env_has_no_graph(command):
    code, out, _ = command("explain envs.py:Corridor --backend host --graph")
    assert code == 1 and "Only an env that is compiled from Python has a graph" in out
