"""The same settings, declared once as dataclasses and once as pydantic models."""

import dataclasses
import enum
from typing import Any, Literal

import jax.numpy as jnp
import pydantic

from gymjax.config import HyperParameters
from gymjax.config._changes import apply_overrides
from gymjax.config._files import read_file


class Activation(enum.Enum):
    RELU = enum.auto()
    TANH = enum.auto()


@dataclasses.dataclass
class Rollout:
    num_envs: int = 8
    num_steps: int = 100


@dataclasses.dataclass
class Run:
    name: str = "run"
    lr: float = 0.1
    render: bool = False
    seed: int | None = 0
    hidden: list[int] = dataclasses.field(default_factory=lambda: [64, 64])
    activation: Activation = Activation.TANH
    dtype: jnp.dtype = jnp.float32
    param_dtype: jnp.dtype = "dtype"
    rollout: Rollout = dataclasses.field(default_factory=lambda: Rollout(num_steps=500))
    kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)


class RolloutModel(pydantic.BaseModel):
    num_envs: int = 8
    num_steps: int = 100


class RunModel(pydantic.BaseModel):
    name: str = "run"
    lr: float = 0.1
    render: bool = False
    seed: int | None = 0
    hidden: list[int] = [64, 64]
    activation: Activation = Activation.TANH
    dtype: str = "float32"
    param_dtype: str = "dtype"
    rollout: RolloutModel = RolloutModel(num_steps=500)
    kwargs: dict[str, Any] = {}


class Adam(pydantic.BaseModel):
    kind: Literal["adam"] = "adam"
    lr: float = 0.001
    beta: float = 0.9


class Sgd(pydantic.BaseModel):
    kind: Literal["sgd"] = "sgd"
    lr: float = 0.1
    nesterov: bool = False


class Training(pydantic.BaseModel):
    optimizer: Adam | Sgd = pydantic.Field(Adam(), discriminator="kind")
    stages: list[Adam | Sgd] = []


class Doubling(pydantic.BaseModel):
    """Its validator changes a value each time it runs."""

    size: int
    other: int = 0

    @pydantic.field_validator("size")
    @classmethod
    def double(cls, size):
        return 2 * size


def overridden(source, arguments, schema):
    inputs = source if isinstance(source, dict) else read_file(source)
    return HyperParameters(apply_overrides(inputs, arguments, schema), schema)
