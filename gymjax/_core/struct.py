"""attrs classes as frozen pytrees."""

from typing import Any, TypeVar, dataclass_transform

import attrs
import jax

T = TypeVar("T")


def static(**kwargs: Any) -> Any:
    """Declare a field that is not traced."""
    return attrs.field(metadata={"gymjax.static": True}, **kwargs)


@dataclass_transform(frozen_default=True, field_specifiers=(static, attrs.field))
def struct(cls: type[T]) -> type[T]:
    """Make `cls` a frozen pytree with a `replace` method."""
    cls = attrs.frozen(cls, eq=False)
    fields = attrs.fields(cls)
    meta = [f.name for f in fields if f.metadata.get("gymjax.static")]
    jax.tree_util.register_dataclass(cls, [f.name for f in fields if f.name not in meta], meta)
    cls.replace = attrs.evolve  # type: ignore
    return cls
