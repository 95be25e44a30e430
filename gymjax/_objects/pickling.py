"""Pickling a live Python env with the attributes that it really has."""

import dataclasses
import functools
import io
import pickle
import weakref
from typing import Any

import cloudpickle
import numpy as np
from gymnasium.utils import EzPickle

from gymjax._objects.clone import reduce_generator
from gymjax._objects.views import base_of, placement, view_at

# cloudpickle loads a class that the process has already by overwriting its methods with copies.
_LIVE_CLASSES: weakref.WeakSet[type] = weakref.WeakSet()
# Where the names are now that envs pickled by an earlier release refer to.
_MOVED = {
    "gymjax._core.pickling": "gymjax._objects.pickling",
    "gymjax._core.views": "gymjax._objects.views",
    "gymjax._host.fields": "gymjax._host.columns.fields",
    "gymjax._host.layout": "gymjax._host.columns.schema",
}
_RENAMED = {("gymjax._host.layout", "Layout"): "ColumnSchema"}


def dumps(env: Any, pickler: "type[EnvPickler] | None" = None) -> bytes:
    """`env` as bytes for `loads`. Lambdas, local classes and NumPy views survive.

    An `EzPickle` env keeps its present attributes. If some of them do not pickle, as with a C
    engine, loading runs the constructor to get those, and puts the others back over its result.
    """
    file = io.BytesIO()
    (pickler or EnvPickler)(file).dump(env)
    return file.getvalue()


def loads(data: bytes) -> Any:
    """The env that `dumps` stored."""
    return _EnvUnpickler(io.BytesIO(data)).load()


def construct_again(kind: type, args: tuple, kwargs: dict) -> Any:
    """A new `EzPickle` object, from the arguments that one recorded."""
    return kind(*args, **kwargs)


class EnvPickler(cloudpickle.Pickler):
    """What `dumps` pickles with."""

    def __init__(self, file: io.BytesIO, assumed: tuple = ()) -> None:
        super().__init__(file)
        # The objects whose attributes are being tried one by one, and count as picklable.
        self._assumed = assumed

    def reducer_override(self, obj: Any) -> Any:
        if any(obj is other for other in self._assumed):
            return object, ()
        if obj is dataclasses.MISSING:
            # The fields of a class that is pickled by value compare with this by identity.
            return getattr, (dataclasses, "MISSING")
        if isinstance(obj, EzPickle) and type(obj).__getstate__ is EzPickle.__getstate__:
            return self._reduce_attributes(obj)  # Plain pickle would replace them with new ones.
        if type(obj) is np.ndarray and (base := base_of(obj)) is not None and base.flags.forc:
            return view_at, (base, *placement(obj, base))
        recipe: Any = reduce_generator(obj) or super().reducer_override(obj)
        if isinstance(obj, type) and recipe is not NotImplemented and len(recipe) > 2:
            # A state knows its classes by their qualified names, which cloudpickle leaves out.
            recipe[2][0]["__qualname__"] = obj.__qualname__
            _LIVE_CLASSES.add(obj)
        return recipe

    def _reduce_attributes(self, obj: EzPickle) -> tuple:
        kept = {name: value for name, value in vars(obj).items() if self._can_pickle(value, obj)}
        if len(kept) == len(vars(obj)):
            maker = _blank, (type(obj),)
        else:
            maker = construct_again, (type(obj), obj._ezpickle_args, obj._ezpickle_kwargs)
        return *maker, kept, None, None, _set_attributes

    def _can_pickle(self, value: Any, owner: Any) -> bool:
        try:
            EnvPickler(io.BytesIO(), (*self._assumed, owner)).dump(value)
        except Exception:  # Whatever an object raises, it means that pickle cannot describe it.
            return False
        return True


class _EnvUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(_MOVED.get(module, module), _RENAMED.get((module, name), name))
        if module.startswith("numpy.") and name == "_frombuffer":
            return lambda *args: _owning(found(*args))
        if module.startswith("cloudpickle.") and name == "_class_setstate":
            return functools.partial(_fill_unless_live, found)
        return found


def _fill_unless_live(fill: Any, kind: type, state: Any) -> None:
    if kind not in _LIVE_CLASSES:
        fill(kind, state)
        _LIVE_CLASSES.add(kind)


def _owning(array: np.ndarray) -> np.ndarray:
    """NumPy loads an array as a view of a flat one, which would give the env another structure."""
    copy = array.copy("K")
    copy.flags.writeable = array.flags.writeable
    return copy


def _blank(kind: type) -> Any:
    return object.__new__(kind)


def _set_attributes(obj: Any, attributes: dict[str, Any]) -> None:
    vars(obj).update(attributes)
