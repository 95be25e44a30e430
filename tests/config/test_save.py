import datetime
import decimal
import enum
import os
from pathlib import Path

import jax.numpy as jnp
import pydantic
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from gymjax.config import ConfigError, HyperParameters, load, save
from tests.config.schemas import Activation, Doubling, Run, RunModel, Sgd, Training

# As written by format 1. Every later release must read this text as these values.
FORMAT_1 = """\
# gymjax config, format 1
name: "no"
lr: 1.0e-05
render: false
seed: null
hidden: [64, 64]
activation: TANH
dtype: bfloat16
param_dtype: dtype
rollout:
  num_envs: 8
  num_steps: 500
kwargs:
  out: !path runs/a
  precision: !dtype float16
  limits: [-.inf, .nan, -0.0]
  layers:
    - name: "1.10"
      7: {}
"""
FORMAT_1_VALUES = {
    "name": "no",
    "lr": 1e-5,
    "seed": None,
    "dtype": "bfloat16",
    "kwargs": {
        "out": Path("runs/a"),
        "precision": jnp.float16,
        "limits": [float("-inf"), float("nan"), -0.0],
        "layers": [{"name": "1.10", 7: {}}],
    },
}

LOOKALIKES = "no On None null ~ true 1e3 nan 1_000 010 0x1 .inf 1:30 << = - --- *a &a !a # float32"
texts = st.text(max_size=8) | st.sampled_from(LOOKALIKES.split()) | st.text(" \n\t\r\x85'\"\\:#a")
plain = st.none() | st.booleans() | st.integers() | st.floats() | texts
dtypes = st.sampled_from([jnp.bfloat16, jnp.float64, jnp.bool_, jnp.uint4, jnp.float8_e4m3fn])


def trees(leaves):
    return st.recursive(
        leaves,
        lambda inner: (
            st.lists(inner, max_size=3) | st.dictionaries(texts | st.integers(), inner, max_size=3)
        ),
        max_leaves=8,
    )


runs = st.fixed_dictionaries(
    {},
    optional={
        "name": texts,
        "lr": st.floats(),
        "seed": st.none() | st.integers(),
        "hidden": st.lists(st.integers(), max_size=3),
        "activation": st.sampled_from(Activation),
        "dtype": dtypes,
        "param_dtype": dtypes,
        "kwargs": st.dictionaries(texts, trees(plain), max_size=2),
    },
)
quick = settings(max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.yaml"


def assert_round_trip(config, path, schema=None):
    save(config, path)
    first, loaded = path.read_bytes(), load(path, schema)
    assert loaded == config and hash(loaded) == hash(config)
    # repr tells 1 from 1.0 and 0.0 from -0.0 without relying on the config's own equality.
    assert repr(loaded.get_keys()) == repr(config.get_keys())
    save(loaded, path)
    assert path.read_bytes() == first


@pytest.mark.slow
@quick
@given(st.dictionaries(texts, trees(plain | dtypes | st.just(Path("a b/c"))), max_size=3))
def test_any_mapping_round_trips(path, values):
    assert_round_trip(HyperParameters(values), path)


@pytest.mark.slow
@quick
@given(st.sampled_from([Run, RunModel]), runs)
def test_any_typed_config_round_trips(path, schema, values):
    assert_round_trip(HyperParameters(values, schema), path, schema)


@quick
@given(st.sampled_from([(1, 1), (1, 2)]), st.dictionaries(texts, trees(plain), max_size=3))
def test_other_yaml_readers_see_the_same_values(path, version, values):
    save(HyperParameters(values), path)
    reader = YAML(typ="safe", pure=True)
    reader.version = version
    assert HyperParameters(reader.load(path)) == HyperParameters(values)


def test_format_1_is_stable(path, schema):
    config = HyperParameters(FORMAT_1_VALUES, schema)
    path.write_text(FORMAT_1)
    assert load(path, schema) == config
    save(config, path)
    assert path.read_text() == FORMAT_1


def test_richer_field_types_round_trip(path):
    Mode = enum.Flag("Mode", "READ WRITE")
    Crossed = enum.Enum("Crossed", {"A": "B", "B": "A"})

    class Rich(pydantic.BaseModel):
        lambda_: float = pydantic.Field(1, alias="lambda")
        mode: Mode = Mode.READ | Mode.WRITE
        crossed: Crossed = Crossed.A
        rates: dict[Activation, float] = {Activation.RELU: 1}
        tags: frozenset[str] = frozenset({"b", "no"})
        out: Path = Path("2024")
        day: datetime.date = datetime.date(2024, 1, 2)
        budget: datetime.timedelta = datetime.timedelta(hours=1.5)
        price: decimal.Decimal = decimal.Decimal("1.10")
        either: tuple[int | str, ...] = (1, "1")
        training: Training = Training(optimizer=Sgd(), stages=[Sgd()])

    config = HyperParameters(Rich())
    save(config, path)
    assert load(path, Rich) == config


def test_a_transforming_validator_round_trips(path):
    assert_round_trip(HyperParameters({"size": 2}, Doubling), path, Doubling)


def test_defaults_are_written_out(path):
    save(HyperParameters({}, pydantic.create_model("Old", lr=(float, 0.1))), path)
    assert load(path, pydantic.create_model("New", lr=(float, 0.2))).lr == 0.1


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"a": [Activation.RELU]}, r"a\.0: <Activation.RELU: 1> would load as 'RELU'"),
        ({1: "a", "1": "b"}, "duplicate key"),
        (Doubling(size=1), "validating the config again"),
    ],
)
def test_what_would_not_load_back_is_not_saved(path, values, message):
    path.write_text("old: 1")
    with pytest.raises(ConfigError, match=message):
        save(HyperParameters(values), path)
    assert path.read_text() == "old: 1"


def test_makes_parent_folders_and_leaves_nothing_else(tmp_path):
    path = tmp_path / "a" / "b" / "run.yaml"
    save(HyperParameters({"x": 1}), str(path))
    assert list(path.parent.iterdir()) == [path]


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    def disk_full(descriptor):
        raise OSError("No space left on device")

    path.write_text("old: 1")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        save(HyperParameters({"x": 1}), path)
    assert path.read_text() == "old: 1" and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_keeps_links_and_permissions(path):
    path.write_text("old: 1")
    path.chmod(0o640)
    link = path.with_name("latest.yaml")
    link.symlink_to(path)
    save(HyperParameters({"x": 1}), link)
    assert link.is_symlink() and load(path).x == 1 and path.stat().st_mode & 0o777 == 0o640


def test_refuses_unsuitable_arguments(tmp_path, path):
    config = HyperParameters({"x": 1})
    with pytest.raises(ConfigError, match="writes YAML"):
        save(config, tmp_path / "run.json")
    with pytest.raises(OSError, match="not a regular file"):
        save(config, tmp_path)
    with pytest.raises(TypeError, match="Expected a HyperParameters"):
        save(path, config)
