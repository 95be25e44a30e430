import dataclasses
import itertools

import jax.numpy as jnp
import pydantic
import pytest

from gymjax.config import ConfigError, HyperParameters, load, replace, save
from tests.config.schemas import Doubling, Rollout, Sgd, Training


@pytest.mark.parametrize("changes", [{"rollout.num_envs": 64}, {"rollout": {"num_envs": "64"}}])
def test_changes_one_key_and_keeps_its_neighbours(schema, changes):
    for config in (HyperParameters(schema()), HyperParameters({}, schema)):
        assert replace(config, changes).rollout.get_keys() == {"num_envs": 64, "num_steps": 500}
        assert config.rollout.num_envs == 8


def test_several_changes_to_one_section(schema):
    changes = {"rollout.num_envs": 1, "rollout": {"num_steps": 2}, "hidden.-1": 3, "kwargs.g": 4}
    config = replace(HyperParameters({}, schema), changes)
    assert config.rollout == HyperParameters(Rollout(1, 2))
    assert (config.hidden, config.kwargs.g) == ((64, 3), 4)


def test_an_instance_or_config_takes_the_sections_place(schema):
    config = HyperParameters({"kwargs": {"a": 1}}, schema)
    changed = replace(config, {"rollout": Rollout(1), "kwargs": HyperParameters({"b": 2})})
    assert changed.rollout.num_steps == 100 and changed.kwargs.get_keys() == {"b": 2}


def test_a_section_keeps_its_own_schema(schema):
    rollout = HyperParameters({}, schema).rollout
    assert replace(rollout, {"num_envs": "3"}) == HyperParameters(Rollout(3, 500))


def test_a_dtype_follows_until_it_is_set(schema, tmp_path):
    save(HyperParameters({}, schema), tmp_path / "run.yaml")
    for config in (HyperParameters(schema()), load(tmp_path / "run.yaml", schema)):
        assert replace(config, {"dtype": "float16"}).param_dtype == jnp.float16
        fixed = replace(config, {"param_dtype": jnp.float32})
        assert replace(fixed, {"dtype": "float16"}).param_dtype == jnp.float32


@dataclasses.dataclass
class DerivedDataclass:
    envs: int = 2
    batch: int = dataclasses.field(init=False)

    def __post_init__(self):
        self.batch = 10 * self.envs


class DerivedModel(pydantic.BaseModel):
    envs: int = 2
    batch: int = pydantic.Field(default_factory=lambda data: 10 * data["envs"])


@pytest.mark.parametrize("derived", [DerivedDataclass, DerivedModel])
def test_derived_values_are_derived_again(derived, tmp_path):
    for config in (HyperParameters(derived()), HyperParameters({}, derived)):
        changed = replace(config, {"envs": 3})
        assert (config.batch, changed.batch) == (20, 30)
        save(changed, tmp_path / "run.yaml")
        assert load(tmp_path / "run.yaml", derived) == changed


def test_a_computed_value_cannot_be_set():
    with pytest.raises(ConfigError, match="batch: DerivedDataclass computes this value"):
        replace(HyperParameters(DerivedDataclass()), {"batch": 1})


def test_a_default_that_differs_each_time_is_kept():
    class Seeded(pydantic.BaseModel):
        seed: int = pydantic.Field(default_factory=itertools.count().__next__)
        lr: float = 0.1

    class Outer(pydantic.BaseModel):
        runs: list[Seeded]

    config = HyperParameters({"runs": [{}, {}]}, Outer)
    changed = replace(config, {"runs.0.lr": 0.5})
    assert [run.seed for run in changed.runs] == [run.seed for run in config.runs]


def test_a_transforming_validator_never_silently_applies_twice():
    assert replace(HyperParameters({"size": 2}, Doubling), {"other": 1}).size == 4
    with pytest.raises(ConfigError, match="size: validating the config again changes this from 4"):
        replace(HyperParameters(Doubling(size=2)), {"other": 1})


@pytest.mark.parametrize("order", [list, reversed])
def test_switching_union_member_keeps_shared_keys(order):
    config = HyperParameters({"optimizer": {"kind": "adam", "lr": 0.5, "beta": 0.1}}, Training)
    changes = dict(order([("optimizer.kind", "sgd"), ("optimizer.nesterov", True)]))
    assert replace(config, changes).optimizer == HyperParameters(Sgd(lr=0.5, nesterov=True))


def test_existing_keys_with_dots_and_numbers_are_found():
    config = HyperParameters({"params": {"inner.g": 1, 3: "a"}})
    changed = replace(config, {"params.inner.g": 2, "params.3": "b"})
    assert changed.params.get_keys() == {"inner.g": 2, 3: "b"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rollout.num_env": 1}, "rollout.num_env: unknown key. Did you mean 'num_envs'"),
        ({"rolout": {"num_envs": 1}}, "rolout: unknown key. Did you mean 'rollout'"),
        ({"lr.x": 1}, "lr: a single value"),
        ({"hidden.2": 1}, "hidden.2: not an index of this list, which has 2 items"),
        ({"rollout.": 1}, "empty part"),
        ({"dtype": "half32"}, "not a JAX dtype"),
    ],
)
def test_bad_changes_are_refused_with_or_without_a_schema(schema, changes, message):
    typed = HyperParameters({}, schema)
    for config in (typed, HyperParameters(typed.get_keys())):
        with pytest.raises(ConfigError, match=message):
            replace(config, changes)


def test_the_copy_is_validated(schema):
    with pytest.raises(ConfigError, match=r"rollout\.num_envs: should be a valid integer"):
        replace(HyperParameters(schema()), {"rollout.num_envs": 1.5})
