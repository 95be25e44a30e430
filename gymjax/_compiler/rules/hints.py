"""What to write in place of a library's function or class that does not compile."""

from typing import Any

from gymjax._compiler.errors import Kind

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
# What deals with files, devices or other processes, which a JAX program cannot reach.
_OUTSIDE_WORLD = frozenset(
    (
        *("builtins.input", "builtins.breakpoint", "io.open", "os", "posix", "nt", "genericpath"),
        *("pathlib", "shutil", "tempfile", "socket", "subprocess", "threading", "multiprocessing"),
        *("urllib.request", "http", "requests", "sqlite3", "json.dump", "json.load", "pickle.dump"),
        *("pickle.load", "numpy.save", "numpy.savez", "numpy.savetxt", "numpy.load"),
        *("numpy.loadtxt", "numpy.memmap", "matplotlib", "pygame.display", "pygame.event"),
    )
)


def advice_for(function: Any, otherwise: str) -> tuple[str, Kind]:
    """The hint and the kind of a `CompileError` about a call of `function`."""
    module = (getattr(function, "__module__", None) or "").lstrip("_")
    path = [*module.split("."), getattr(function, "__name__", "")]
    # Its full name, then those of the modules that it is in.
    names = [".".join(path[:length]) for length in range(len(path), 0, -1)]
    kind = Kind.NOT_YET if _OUTSIDE_WORLD.isdisjoint(names) else Kind.NEVER
    if module.startswith("pathlib") and isinstance(function, type):
        return 'Make the path in __init__, or pass backend="host".', Kind.NOT_YET
    if kind is Kind.NEVER:
        otherwise = "A JAX program cannot reach files, devices or processes. Do this in __init__"
    instead = next((_INSTEAD[name] for name in names if name in _INSTEAD), otherwise)
    return f'{instead}, or pass backend="host".', kind
