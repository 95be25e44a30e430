"""What a run config may say. Stored configs must keep their meaning: only add optional keys."""

from typing import Annotated, Any, Literal

import pydantic

Count = Annotated[int, pydantic.Field(ge=1, lt=2**31)]


class WrapperConfig(pydantic.BaseModel):
    name: str
    kwargs: dict[str, Any] = {}


class RolloutConfig(pydantic.BaseModel):
    num_envs: Count | None = None  # The backend decides.
    num_steps: Count = 1000


class RunConfig(pydantic.BaseModel):
    env: Annotated[str, pydantic.Field(min_length=1)]
    kwargs: dict[str, Any] = {}
    action_space: int | str | None = None
    observation_space: int | str | None = None
    step_returns: str | list[str] | None = None
    reset_kwargs: dict[str, Any] = {}
    gymnasium_wrappers: list[WrapperConfig] | None = None
    backend: Literal["auto", "jax", "host"] = "auto"
    capacities: dict[str, Count] = {}
    workers: Annotated[int, pydantic.Field(ge=0)] = 0
    wrappers: list[WrapperConfig] | None = None
    params: dict[str, Any] = {}
    # `jax.random.key` drops higher bits while x64 is off.
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**32)] = 0
    rollout: RolloutConfig = RolloutConfig()
    baseline: bool = True
