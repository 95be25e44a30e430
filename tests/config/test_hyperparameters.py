import dataclasses
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pydantic
import pytest
from typing_extensions import TypedDict

import gymjax
from gymjax.config import ConfigError, HyperParameters
from tests.config.schemas import Activation, Doubling, Rollout, Run, RunModel


def test_model_dataclass_and_mapping_give_one_config():
    config = HyperParameters(Run(lr=0.5))
    assert config == HyperParameters(RunModel(lr=0.5)) == HyperParameters({"lr": 0.5}, Run)
    assert config == HyperParameters(config.get_keys()) == HyperParameters(config)
    assert (config.lr, config.hidden, config.rollout.num_steps) == (0.5, (64, 64), 500)
    assert config["rollout"]["num_envs"] == 8
    assert "lr" in config and "rate" not in config and "lr" in dir(config)


def test_read_only_at_every_depth():
    config = HyperParameters({"a": {"b": [{"c": [1]}]}, "tags": {"x"}})
    for section, key in [(config, "a"), (config.a, "b"), (config.a.b[0], "c"), (config, "new")]:
        with pytest.raises(AttributeError, match="replace"):
            setattr(section, key, 0)
        with pytest.raises(AttributeError, match="read-only"):
            delattr(section, key)
        with pytest.raises(TypeError, match="read-only"):
            section[key] = 0
    assert type(config.a.b[0].c) is tuple and type(config.tags) is frozenset


def test_neither_the_source_nor_get_keys_can_alter_it():
    source = {"a": {"b": [{"c": 1}]}}
    config = HyperParameters(source)
    source["a"]["b"][0]["c"] = 2
    config.get_keys()["a"]["b"][0]["c"] = 3
    assert config.get_keys() == {"a": {"b": ({"c": 1},)}}
    assert gymjax.config.replace(config, {}).a.b[0].c == 1


def test_keys_keep_their_order():
    assert list(HyperParameters({"b": 0, 10: 0, "a": 0, 9: 0}).get_keys()) == ["b", 10, "a", 9]


def test_keys_may_have_the_names_of_dict_methods():
    config = HyperParameters({"items": 1, "values": 2, "get_keys": 3})
    assert (config.items, config.values, config["get_keys"]) == (1, 2, 3)


def test_missing_key_names_the_nearest():
    config = HyperParameters(Run())
    with pytest.raises(AttributeError, match="Did you mean 'num_envs'"):
        _ = config.rollout.num_env
    with pytest.raises(KeyError, match="Did you mean 'hidden'"):
        config["hiden"]
    with pytest.raises(TypeError, match="get_keys"):
        dict(config)


@pytest.mark.parametrize("given", ["bfloat16", jnp.bfloat16, jnp.dtype("bfloat16")])
def test_dtype_names_become_dtypes_and_followers_follow(schema, given):
    config = HyperParameters({"dtype": given}, schema)
    assert isinstance(config.dtype, np.dtype) and isinstance(config.param_dtype, np.dtype)
    assert jnp.zeros(1, config.dtype).dtype == config.param_dtype == jnp.bfloat16


def test_dtypes_without_a_schema_go_by_the_key():
    config = HyperParameters({"a_dtype": "b_dtype", "b_dtype": "int8", "name": "int8"})
    assert isinstance(config.a_dtype, np.dtype) and config.a_dtype == np.int8
    assert type(config.name) is str


def test_dtypes_by_annotation():
    @dataclasses.dataclass
    class Precision:
        compute: jax.typing.DTypeLike = "float16"
        stages: tuple[jnp.dtype, ...] = ()
        cache_dtype: Literal["auto", "int8"] = "auto"
        out_dtype: type = jnp.bfloat16

    config = HyperParameters({"stages": ["int4", jnp.float32]}, Precision)
    expected = {"compute": np.dtype("float16"), "cache_dtype": "auto"}
    assert config == HyperParameters({"stages": [jnp.int4, np.float32]}, Precision)
    assert HyperParameters(Precision()).out_dtype == jnp.bfloat16
    assert {key: config[key] for key in expected} == expected
    assert all(isinstance(each, np.dtype) for each in (config.compute, *config.stages))


@pytest.mark.parametrize("given", ["RELU", "relu", 1, Activation.RELU])
def test_enum_names_become_members(schema, given):
    assert HyperParameters({"activation": given}, schema).activation is Activation.RELU


def test_defaults_get_their_declared_types():
    class Sloppy(pydantic.BaseModel):
        lr: float = 1
        activation: Activation = "RELU"
        out: Path = "runs"
        tags: set[str] = ["a"]
        rollout: Rollout = {"num_envs": 2}

    expected = {
        "lr": 1.0,
        "activation": Activation.RELU,
        "out": Path("runs"),
        "tags": {"a"},
        "rollout": Rollout(2),
    }
    assert HyperParameters(Sloppy()) == HyperParameters({}, Sloppy) == HyperParameters(expected)


def test_other_pydantic_features():
    class Size(NamedTuple):
        rows: int
        label: str

    class Limits(TypedDict):
        low: float

    class Rich(pydantic.BaseModel, extra="allow"):
        lambda_: Annotated[float, pydantic.Field(alias="lambda")]
        size: Size
        limits: Limits
        layers: pydantic.RootModel[list[Activation]]

        @pydantic.computed_field
        @property
        def cells(self) -> int:
            return self.size.rows**2

    given = {"lambda": 1, "size": [3, "s"], "limits": {"low": 0}, "layers": ["RELU"], "more": [1]}
    config = HyperParameters(given, Rich)
    assert (config.lambda_, config.size, config.cells, config.more) == (1.0, (3, "s"), 9, (1,))
    assert config.layers == (Activation.RELU,) and type(config.limits.low) is float


def test_strict_models_accept_names_and_lists():
    class Strict(pydantic.BaseModel, strict=True):
        shape: tuple[int, int]
        activation: Activation

    assert HyperParameters({"shape": [1, 2], "activation": "RELU"}, Strict).shape == (1, 2)


def test_validators_do_not_apply_twice():
    assert HyperParameters(Doubling(size=2)).size == 4
    assert HyperParameters({"size": 2}, Doubling).size == 4


def test_numpy_scalars_become_python_numbers():
    given = {"n": np.int32(3), "x": np.float64(0.5), "on": np.True_}
    assert HyperParameters(given) == HyperParameters({"n": 3, "x": 0.5, "on": True})


def self_containing():
    values = {}
    values["me"] = values
    return values


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (Run(rollout=Rollout(num_envs="many")), "rollout.num_envs: should be a valid integer"),
        (RunModel.model_construct(hidden=[1.5]), "hidden.0: should be a valid integer"),
        (Run(seed=True), "seed: expected a number, but found true"),
        ({"opt": Rollout(num_envs="many")}, "num_envs: should be a valid integer"),
        ({"dtype": "flaot32"}, "dtype: 'flaot32' is not a JAX dtype. Did you mean 'float32'"),
        ({"dtype": np.dtype("O")}, "not a JAX dtype"),
        ({"a_dtype": "b_dtype", "b_dtype": "a_dtype"}, "a_dtype -> b_dtype -> a_dtype"),
        ({"a": {"w": np.zeros(2)}}, r"a.w: .*tolist"),
        ({"f": print}, "f: a config holds only plain data"),
        ({(1, 2): 0}, "a key must be a single value"),
        (self_containing(), "contain itself"),
    ],
)
def test_bad_values_are_refused_by_key(values, message):
    with pytest.raises(ConfigError, match=message):
        HyperParameters(values)


def test_traced_values_are_refused():
    with pytest.raises(ConfigError, match=r"lr: .*traced"):
        jax.eval_shape(lambda lr: HyperParameters({"lr": lr}), 0.1)


def test_misuse_is_a_type_error():
    with pytest.raises(TypeError, match="For its defaults"):
        HyperParameters(Run)
    with pytest.raises(TypeError, match="schema must be"):
        HyperParameters({}, Run())
    with pytest.raises(TypeError, match="cannot be subclassed"):
        type("Mine", (HyperParameters,), {})


@pytest.mark.slow
def test_new_process_imports_lazily_and_unpickles_to_an_equal_hash():
    program = (
        "import pickle, sys, gymjax\n"
        "assert 'pydantic' not in sys.modules and 'ruamel.yaml' not in sys.modules\n"
        "fresh = gymjax.config.HyperParameters({'a': {'b': 'text'}})\n"
        "assert pickle.load(sys.stdin.buffer) in {fresh}"
    )
    pickled = pickle.dumps(HyperParameters({"a": {"b": "text"}}))
    subprocess.run([sys.executable, "-c", program], input=pickled, check=True)
