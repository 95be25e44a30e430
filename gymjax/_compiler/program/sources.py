"""Pickling an env with the source of the functions that another process cannot import."""

import marshal
import types
from typing import Any

from gymjax._compiler.interpreter import source
from gymjax._objects.pickling import EnvPickler


class SourcePickler(EnvPickler):
    """Code from a notebook or a script takes its own source along, and no more of its file."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, types.CodeType):
            # Unlike cloudpickle, marshal keeps the name of the file, by which failures are known.
            return _code_with_source, (marshal.dumps(obj), source.excerpt(obj))
        return super().reducer_override(obj)


def _code_with_source(marshalled: bytes, excerpt: Any) -> types.CodeType:
    code = marshal.loads(marshalled)
    source.adopt(code, *excerpt)
    return code
