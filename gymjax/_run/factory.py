"""Finding and constructing the Python env of a run. Workers do that too, so this needs no JAX."""

import copy
import functools
import importlib
import importlib.util
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import attrs
import gymnasium as gym

from gymjax._registered import Registered


@attrs.frozen
class Part:
    """An env or a wrapper: a registered id or `source:Name`, and its keyword arguments."""

    name: str
    kwargs: dict[str, Any]
    is_id: bool = False

    def __call__(self, *inner: Any) -> Any:
        source, _, name = self.name.rpartition(":")
        module = import_source(source) if source else None
        kwargs = copy.deepcopy(self.kwargs)
        return Registered(name, kwargs)() if self.is_id else getattr(module, name)(*inner, **kwargs)


@attrs.frozen
class Factory:
    """A picklable function that makes the env, inside its Gymnasium wrappers."""

    env: Part
    wrappers: tuple[Part, ...]

    def __call__(self) -> gym.Env:
        return functools.reduce(lambda env, wrapper: wrapper(env), self.wrappers, self.env())


def anchored(name: str, folder: Path) -> str:
    """`name`, with its file, if it has one, as an absolute path."""
    source, _, attribute = name.rpartition(":")
    if not source.endswith(".py"):
        return name
    return f"{(folder / Path(source).expanduser()).resolve()}:{attribute}"


def import_source(source: str) -> ModuleType:
    """Import a module by its name, or a file by its absolute path."""
    if not source.endswith(".py"):
        return importlib.import_module(source)
    path = Path(source)
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    name = path.stem
    loaded = getattr(sys.modules.get(name), "__file__", None) or ""
    if "." in name or (name in sys.modules and Path(loaded).resolve() != path):
        name = f"{name.replace('.', '_')}_{zlib.crc32(bytes(path)):x}"
    if name not in sys.modules:
        _execute(path, name)
    return sys.modules[name]


def classes_in(module: ModuleType, fits: Callable[[type], bool]) -> list[str]:
    """The names of the classes that `module` offers and that fit."""
    return [name for name, value in vars(module).items() if isinstance(value, type) and fits(value)]


def _execute(path: Path, name: str) -> None:
    # As when the file is run, it can import its neighbours. They come last, to shadow nothing.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException as error:
        del sys.modules[name]
        if isinstance(error, SystemExit):
            raise ImportError(
                f"{path} exits when it is imported. Put what it does as a script under "
                '`if __name__ == "__main__":`.'
            ) from error
        raise
