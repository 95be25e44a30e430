"""What a type annotation expects: its alternatives, fields and item types.

A record is a class with named fields: a pydantic model, a dataclass or a TypedDict.
"""

import dataclasses
import functools
import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Literal, get_args, get_origin

import pydantic
from pydantic.fields import FieldInfo

from gymjax.config._errors import ConfigError

_QUALIFIERS = (typing.Annotated, typing.Final, typing.Required, typing.NotRequired)


@dataclasses.dataclass(frozen=True)
class Field:
    annotation: Any
    aliases: tuple[str, ...] = ()
    settable: bool = True
    init_only: bool = False
    required: bool = False
    default: Callable[[], Any] = lambda: None
    default_reads_other_fields: bool = False


def options(annotation: Any) -> tuple[Any, ...]:
    """The alternatives that `annotation` allows, without unions, aliases or qualifiers."""
    origin = get_origin(annotation)
    if origin in _QUALIFIERS:
        return options(get_args(annotation)[0])
    if origin in (typing.Union, types.UnionType):
        return tuple(option for member in get_args(annotation) for option in options(member))
    if isinstance(annotation, typing.NewType):
        return options(annotation.__supertype__)
    if type(origin or annotation).__name__ == "TypeAliasType":
        return options(annotation.__value__)
    if is_subclass(annotation, pydantic.RootModel):
        return options(annotation.model_fields["root"].annotation)
    if annotation is object or isinstance(annotation, typing.TypeVar | typing.ForwardRef | str):
        return (Any,)
    return (types.NoneType if annotation is None else annotation,)


def class_of(option: Any) -> Any:
    """`list` for `list[int]`."""
    return get_origin(option) or option


def is_subclass(option: Any, classes: Any) -> bool:
    return isinstance(class_of(option), type) and issubclass(class_of(option), classes)


def literals(annotation: Any) -> list[Any]:
    choices = [option for option in options(annotation) if get_origin(option) is Literal]
    return [value for choice in choices for value in get_args(choice)]


def is_record(option: Any) -> bool:
    cls = class_of(option)
    return isinstance(cls, type) and (
        issubclass(cls, pydantic.BaseModel)
        or dataclasses.is_dataclass(cls)
        or hasattr(cls, "__required_keys__")
    )


def is_record_instance(value: Any) -> bool:
    return is_record(type(value))


def records(annotation: Any) -> list[Any]:
    return [option for option in options(annotation) if is_record(option)]


def extra_keys(record: Any) -> str:
    """The record's pydantic policy for keys it does not declare: allow, forbid or ignore."""
    cls = class_of(record)
    config = getattr(cls, "model_config", None) or getattr(cls, "__pydantic_config__", {})
    return config.get("extra") or "ignore"


def fields_of(layout: Any) -> Mapping[str, Field]:
    """The declared fields of a record. Any other layout has none."""
    return _fields_of_class(class_of(layout)) if is_record(layout) else {}


@functools.lru_cache(maxsize=256)
def _fields_of_class(cls: Any) -> dict[str, Field]:
    if hasattr(cls, "__pydantic_fields__"):
        if issubclass(cls, pydantic.BaseModel):
            cls.model_rebuild(raise_errors=False)
        fields = {name: _from_pydantic(info) for name, info in cls.__pydantic_fields__.items()}
        computed = cls.__pydantic_decorators__.computed_fields
        return fields | dict.fromkeys(computed, Field(Any, settable=False))
    try:
        hints = typing.get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
    except NameError as error:
        raise ConfigError(
            f"The annotations of {cls.__name__} cannot be resolved: {error}. "
            "Define the classes that they name at the top level of a module."
        ) from None
    if not dataclasses.is_dataclass(cls):
        required = cls.__required_keys__
        return {name: Field(hint, required=name in required) for name, hint in hints.items()}
    fields = {f.name: _from_dataclass(f, hints[f.name]) for f in dataclasses.fields(cls)}
    for name, hint in hints.items():
        if isinstance(hint, dataclasses.InitVar):
            fields[name] = Field(hint.type, init_only=True)
    return fields


def _from_pydantic(info: FieldInfo) -> Field:
    names = getattr(info.validation_alias, "choices", [info.validation_alias])
    reads_others = bool(info.default_factory_takes_validated_data)
    has_own_default = not (info.is_required() or reads_others)
    return Field(
        info.annotation,
        aliases=tuple(name for name in names if isinstance(name, str)),
        settable=info.init is not False,
        init_only=bool(info.init_var),
        required=info.is_required(),
        default=lambda: info.get_default(call_default_factory=True) if has_own_default else None,
        default_reads_other_fields=reads_others,
    )


def _from_dataclass(field: dataclasses.Field[Any], annotation: Any) -> Field:
    default: Any = field.default if isinstance(field.default, FieldInfo) else field
    info = FieldInfo.from_annotated_attribute(annotation, default)
    return dataclasses.replace(_from_pydantic(info), annotation=annotation, settable=field.init)


def field_name(layout: Any, key: Any) -> str | None:
    """The field that `key` stands for, by name or by alias."""
    fields = fields_of(layout)
    if key in fields:
        return str(key)
    return next((name for name, field in fields.items() if key in field.aliases), None)


def layout_for(annotation: Any, section: Mapping[Any, Any]) -> Any:
    """The record or mapping type within `annotation` that suits `section` best, or else `Any`."""
    allowed = options(annotation)
    best = min(records(annotation), key=lambda record: _misfit(record, section), default=None)
    mappings = [o for o in allowed if o is Any or (not is_record(o) and is_subclass(o, Mapping))]
    if best is not None and not (mappings and any(_misfit(best, section))):
        return best
    return mappings[0] if mappings else Any


def _misfit(record: Any, section: Mapping[Any, Any]) -> tuple[int, int, int]:
    names = [field_name(record, key) for key in section]
    missing = sum(field.required and name not in names for name, field in fields_of(record).items())
    return wrong_tags(record, section), names.count(None), missing


def wrong_tags(record: Any, section: Mapping[Any, Any]) -> int:
    """How many values contradict a `Literal` field, which is how union members are told apart."""
    count = 0
    for key, value in section.items():
        annotation = child_annotation(record, field_name(record, key))
        if all(get_origin(option) is Literal for option in options(annotation)):
            count += _spellings([value]).isdisjoint(_spellings(literals(annotation)))
    return count


def _spellings(values: Iterable[Any]) -> set[str]:
    # Text from a file has no type yet, so tags are compared as they would be written.
    forms = [(v, getattr(v, "name", v), getattr(v, "value", v)) for v in values]
    return {str(form).lower() for each in forms for form in each}


def key_annotation(layout: Any) -> Any:
    return str if is_record(layout) else (*get_args(layout), Any)[0]


def child_annotation(layout: Any, key: Any) -> Any:
    if is_record(layout):
        field = fields_of(layout).get(key)
        return field.annotation if field else Any
    arguments = get_args(layout)
    return arguments[1] if len(arguments) == 2 else Any


def sequence_layout(annotation: Any, length: int) -> tuple[type, list[Any]]:
    """The container that `annotation` wants for `length` items, and each item's annotation."""
    containers, candidates = [], []
    for option in options(annotation):
        is_other = is_record(option) or is_subclass(option, (str, bytes, Mapping))
        is_sequence = option is Any or (is_subclass(option, Collection) and not is_other)
        if is_sequence and len(items := _item_annotations(option, length)) == length:
            containers.append(class_of(option))
            candidates.append(items)
    if not candidates:
        return list, [Any] * length
    container = containers[0] if containers[0] in (tuple, set, frozenset) else list
    return container, [union(each) for each in zip(*candidates, strict=True)]


def _item_annotations(option: Any, length: int) -> list[Any]:
    arguments = get_args(option) or (Any, ...)
    if hasattr(option, "_fields"):
        hints = typing.get_type_hints(option)
        return [hints.get(name, Any) for name in option._fields][:length]
    if class_of(option) is tuple and arguments[-1] is not ...:
        return list(arguments)
    return [arguments[0]] * length


def union(annotations: tuple[Any, ...]) -> Any:
    return typing.Union[annotations]  # noqa: UP007  # pyright: ignore[reportInvalidTypeArguments]
