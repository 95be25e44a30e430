"""A state as a flat dict of arrays. `docs/checkpoints.md` describes the format.

Stored exports must keep opening: add to the header, and raise `FORMAT` only for a change that
earlier releases would misread.
"""

import builtins
import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from gymjax._arguments import did_you_mean
from gymjax._core.failure import NO_FAILURE, Failure
from gymjax._core.state import EnvState
from gymjax._core.stream import Stream
from gymjax._process.release import release
from gymjax._pytree.leaves import contains_tracer
from gymjax._pytree.named_arrays import Arrays, fitted

if TYPE_CHECKING:
    from gymjax._core.env import Env

FORMAT = 1
HEADER, STREAM, FAILURE = "gymjax:header", "gymjax:stream", "gymjax:failure"
_IDENTITY = {
    "env": "is of {}",
    "gymnasium_wrappers": "has the Gymnasium wrappers {}",
    "wrappers": "has state for the gymjax wrappers {}",
    "observation_space": "has the observation space {}",
    "action_space": "has the action space {}",
}


def export_state(env: "Env", state: EnvState) -> Arrays:
    if contains_tracer(state):
        raise TypeError(
            "export_state needs a concrete state: call it outside jit and vmap. It takes a batch."
        )
    failure = np.array(state.failure)
    arrays, notes = env._innermost._export_data(state.data, failure.shape)
    for (label, wrapper), data in zip(_labelled(env), state.wrappers, strict=True):
        arrays |= wrapper._export_slot(label, data, failure.shape)
    arrays |= {STREAM: np.stack([state.stream.low, state.stream.high], -1), FAILURE: failure}
    errors = {int(c): env._exception(int(c), ()) for c in np.unique(failure[failure != NO_FAILURE])}
    header = {
        "format": FORMAT,
        "release": release(),
        **_identity(env),
        "keys": list(arrays),
        "failures": {code: [_builtin_base(error), str(error)] for code, error in errors.items()},
        **notes,
    }
    return arrays | {HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8).copy()}


def import_state(env: "Env", exported: Any, params: Any, options: Any) -> EnvState:
    header = _header_of(exported)
    for name, own in _identity(env).items():
        if header[name] != own:
            theirs, ours = (_IDENTITY[name].format(value) for value in (header[name], own))
            raise ValueError(f"This export {theirs}, and this env's state {ours}.")
    arrays = _listed_arrays(exported, header["keys"])
    like = jax.eval_shape(lambda: env.reset(jax.random.key(0), params, options=options)[0])
    batch = arrays[FAILURE].shape
    failure = fitted(arrays, FAILURE, batch, np.int32)
    words = fitted(arrays, STREAM, (*batch, 2), np.uint32)
    data = env._innermost._import_data(arrays, header, like.data, failure != NO_FAILURE)
    slots = tuple(
        wrapper._import_slot(label, _under(label, arrays), slot, batch)
        for (label, wrapper), slot in zip(_labelled(env), like.wrappers, strict=True)
    )
    for code, (kind, text) in header["failures"].items():
        env._innermost._imported_failures[int(code)] = Failure(_error_named(kind), text)
    stream = Stream(jnp.array(words[..., 0]), jnp.array(words[..., 1]))
    return jax.tree.map(jnp.array, EnvState(data, stream, jnp.array(failure), slots))


def _header_of(exported: Any) -> dict[str, Any]:
    if not isinstance(exported, Mapping):
        raise TypeError(f"Expected a dict from export_state, got {type(exported).__name__}.")
    if HEADER not in exported:
        raise ValueError(f"Expected a dict from export_state, and this one has no key {HEADER!r}.")
    try:
        header = json.loads(np.asarray(exported[HEADER]).astype(np.uint8).tobytes())
        is_newer = header["format"] > FORMAT
    except (ValueError, TypeError, KeyError):
        raise ValueError(
            f"The export's {HEADER!r} is damaged. It has no batch axis, and must be left as it is."
        ) from None
    if is_newer:
        raise ValueError(
            f"This export has format {header['format']}, and this release of gymjax reads formats "
            f"up to {FORMAT}. Upgrade gymjax."
        )
    return header


def _listed_arrays(exported: Mapping[str, Any], keys: list[str]) -> Arrays:
    for key in exported:
        if key != HEADER and key not in keys:
            hint = did_you_mean(str(key), keys) or f"Its keys were {keys}."
            raise ValueError(f"The key {key!r} was not part of this export. {hint}")
    if missing := [key for key in keys if key not in exported]:
        raise ValueError(f"This export has lost the key {missing[0]!r}.")
    arrays = {key: np.asarray(exported[key]) for key in keys}
    for key, array in arrays.items():
        if not jnp.issubdtype(array.dtype, jnp.number) and array.dtype != bool:
            raise TypeError(f"Expected numbers under the key {key!r}, got dtype {array.dtype}.")
    return arrays


def _identity(env: "Env") -> dict[str, Any]:
    inner = env._innermost
    name, *gymnasium_wrappers = inner._names()
    return {
        "env": name,
        "gymnasium_wrappers": gymnasium_wrappers,
        "wrappers": [type(wrapper).__name__ for wrapper in env._slot_owners()],
        "observation_space": _outline(inner.observation_space),
        "action_space": _outline(inner.action_space),
    }


def _labelled(env: "Env") -> list[tuple[str, Any]]:
    """Each wrapper that has state, with the prefix of its keys."""
    owners = env._slot_owners()
    names = [type(owner).__name__ for owner in owners]
    counts = [names[: position + 1].count(name) for position, name in enumerate(names)]
    return [
        (f"gymjax:{name}{count if count > 1 else ''}", owner)
        for name, count, owner in zip(names, counts, owners, strict=True)
    ]


def _under(label: str, arrays: Arrays) -> Arrays:
    return {key: array for key, array in arrays.items() if re.split(r"[.\[]", key)[0] == label}


def _outline(space: spaces.Space) -> str:
    """The structure of a space. Bounds follow params, and Gymnasium may change its reprs."""
    if isinstance(space, spaces.Dict):
        return "{" + ", ".join(sorted(f"{k}: {_outline(v)}" for k, v in space.items())) + "}"
    if isinstance(space, spaces.Tuple):
        return f"({', '.join(map(_outline, space.spaces))})"
    if isinstance(space, spaces.Discrete):
        return f"Discrete({int(space.n)})"
    return f"{type(space).__name__}{[int(size) for size in space.shape or ()]}"


def _builtin_base(error: BaseException) -> str:
    return next(cls.__name__ for cls in type(error).__mro__ if cls.__module__ == "builtins")


def _error_named(name: str) -> type[Exception]:
    found = getattr(builtins, name, None)
    return found if isinstance(found, type) and issubclass(found, Exception) else RuntimeError
