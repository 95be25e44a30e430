"""The context managers of `contextlib` that need no generator."""

import contextlib
from typing import Any

from gymjax._compiler.rules.registry import polyfill


class _Suppressing:
    def __init__(self, value: Any, kinds: tuple) -> None:
        self._value = value
        self._kinds = kinds

    def __enter__(self) -> Any:
        return self._value

    def __exit__(self, kind: Any, error: Any, trace: Any) -> bool:
        return kind is not None and issubclass(kind, self._kinds)


@polyfill(contextlib.suppress, pure=False)
def _suppress(*kinds: type) -> _Suppressing:
    return _Suppressing(None, kinds)


@polyfill(contextlib.nullcontext, pure=False)
def _null_context(enter_result: Any = None) -> _Suppressing:
    return _Suppressing(enter_result, ())
