import dataclasses

import pytest

from gymjax.config import ConfigError, HyperParameters
from tests.config.schemas import Rollout, Run, Training, overridden


@pytest.fixture(params=["mapping", "file"])
def override(request, tmp_path):
    def override(*arguments):
        (tmp_path / "run.yaml").write_text("lr: 0.5\nkwargs:\n")
        source = {"lr": 0.5} if request.param == "mapping" else tmp_path / "run.yaml"
        return overridden(source, arguments, Run)

    return override


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["rollout.num_envs=64"], {"rollout": Rollout(64, 500)}),
        (["rollout={num_envs: 1_000}"], {"rollout": Rollout(1000, 500)}),
        (["name=no", "render=yes"], {"name": "no", "render": True}),
        (["name=a=b"], {"name": "a=b"}),
        (["name='a: b'"], {"name": "a: b"}),
        (["seed="], {"seed": None}),
        (["hidden=[1,2]", "hidden.0=3"], {"hidden": [3, 2]}),
        (["lr=1", "lr=1e-3"], {"lr": 0.001}),
        (["kwargs.g=1.6", "kwargs.size.x=2"], {"kwargs": {"g": 1.6, "size": {"x": 2}}}),
        (["dtype=float16"], {"dtype": "float16", "param_dtype": "float16"}),
    ],
)
def test_values_are_read_as_in_a_file(override, arguments, expected):
    assert override(*arguments) == HyperParameters({"lr": 0.5, **expected}, Run)


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("rollout.num_env=1", "rollout.num_env: unknown key. Did you mean 'num_envs'?"),
        ("rolout.num_envs=1", "rolout: unknown key. Did you mean 'rollout'?"),
        ("lr=fast", "lr: should be a valid number"),
        ("lr=[1]", "lr: should be a valid number"),
        ("lr.x=1", "lr: a single value"),
        ("lr", "expected key=value"),
        ("hidden=[1", "invalid YAML"),
        ("name=a: b", "put a mapping in braces"),
        ("name=#1", "YAML finds no value"),
    ],
)
def test_errors_name_the_argument(override, argument, cause):
    with pytest.raises(ConfigError) as caught:
        override(argument)
    assert str(caught.value).startswith(f"argument {argument!r}: {cause}")


def test_an_argument_can_complete_a_file_whose_faults_keep_their_lines(tmp_path):
    schema = dataclasses.make_dataclass("Needs", [("env", str), ("seed", int)])
    (tmp_path / "run.yaml").write_text("\nseed: x\n")
    assert overridden(tmp_path / "run.yaml", ["env=A", "seed=1"], schema).env == "A"
    with pytest.raises(ConfigError, match=r"run\.yaml:2: seed"):
        overridden(tmp_path / "run.yaml", ["env=A"], schema)


def test_switches_a_union_member():
    config = overridden({}, ["optimizer.kind=sgd", "optimizer.nesterov=on"], Training)
    assert config.optimizer.nesterov is True and "beta" not in config.optimizer
