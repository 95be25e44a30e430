"""What to write in place of a library's function or class that does not compile."""

from typing import Any

# By `module.name`, or for all that is in a module.
_INSTEAD = {
    "builtins.vars": "Read the attributes by name",
    "datetime": "Count days or steps with an integer",
    "itertools.groupby": "Write it as a loop",
    "numpy.argpartition": "Use np.argsort",
    "numpy.partition": "Use np.sort",
    "numpy.polyfit": "Solve the normal equations with np.linalg.solve",
    "queue": "Use a deque, or a list with heapq",
    "scipy.integrate": "Integrate with a fixed step, in a loop of your own",
    "scipy.spatial.distance": "Use cdist or np.linalg.norm",
    "statistics": "Use NumPy's function for it",
}


def hint_for(function: Any, otherwise: str) -> str:
    """The hint of a `CompileError` about a call of `function`."""
    module = getattr(function, "__module__", None) or ""
    path = [*module.split("."), getattr(function, "__name__", "")]
    names = (".".join(path[:length]) for length in range(len(path), 0, -1))
    instead = next((_INSTEAD[name] for name in names if name in _INSTEAD), otherwise)
    return f'{instead}, or pass backend="host".'
