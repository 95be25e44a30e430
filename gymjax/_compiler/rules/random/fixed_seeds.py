"""Generators that get a fixed seed during an episode. They run for real, while compiling.

Such a generator's only attribute is its `position`: the real generator's state, as bytes. That is
an ordinary known value, so branches, aliases and copies need nothing special.
"""

import pickle
import random
import weakref
from typing import Any

import numpy as np

from gymjax._compiler.errors import CompileError
from gymjax._compiler.rules import const_eval
from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.random.arguments import public_methods, refuse
from gymjax._compiler.rules.registry import lowers
from gymjax._compiler.values.abstract import Value

# Held here because `standing_in` replaces these names in their own modules.
_GENERATOR, _RANDOM_STATE, _RANDOM = np.random.Generator, np.random.RandomState, random.Random
BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
}
_NOT_DRAWS = ("spawn", "get_state", "set_state", "getstate", "setstate")
_HINT = 'Make these draws in __init__, or draw from `self.np_random`, or pass backend="host".'
# The positions that each run of `reset` or `step` has reached, with their loop depth.
_reached: weakref.WeakKeyDictionary[Context, set[tuple[bytes, int]]] = weakref.WeakKeyDictionary()


class Seeded:
    """Base of the stand-ins. Each method of the real class becomes a call of `_advance`."""

    position: bytes

    def __deepcopy__(self, memo: Any) -> Any:
        return _at(type(self), self.position)

    def __copy__(self) -> Any:
        refuse("A generator with a fixed seed cannot be copied shallowly.", "Use copy.deepcopy.")


def _method(name: str) -> Any:
    def method(self: Seeded, *args: Any, **kwargs: Any) -> Any:
        if name in _NOT_DRAWS or (name == "seed" and (*args, *kwargs.values(), None)[0] is None):
            refuse("This method is not compiled for a generator with a fixed seed.")
        if name == "shuffle":
            return _shuffle(self, *args, **kwargs)
        result, self.position = _advance(self.position, name, *args, **kwargs)
        return result

    return method


def _shuffle(generator: Seeded, x: Any) -> None:
    # The swaps depend only on the length, so the items need not be known.
    order, generator.position = _advance(generator.position, "shuffle", len(x))
    if not isinstance(x, np.ndarray):
        for i, item in enumerate([x[i] for i in order]):
            x[i] = item
    elif x.ndim == 1 or not isinstance(generator, _RANDOM):
        x[...] = x[order]
    else:
        refuse("`random.shuffle` overwrites the rows of an array with one another.")


def _stand_in_for(real: type) -> type:
    methods = {name: _method(name) for name in public_methods(real)}
    return type(f"Seeded{real.__name__}", (Seeded, real), {**methods, "__module__": __name__})


SeededGenerator, SeededRandomState, SeededRandom = map(
    _stand_in_for, (_GENERATOR, _RANDOM_STATE, _RANDOM)
)
_CLASSES = {"RandomState": SeededRandomState, "Random": SeededRandom}


def _at(cls: Any, position: bytes) -> Any:
    made = cls.__new__(cls)
    made.position = position
    return made


lowers(_at, pure=False)(lambda ctx, cls, position: ctx.new_instance(cls, position=position))


def _real(kind: str, seed: Any) -> Any:
    if kind in BIT_GENERATORS:
        return _GENERATOR(BIT_GENERATORS[kind](seed))
    return _RANDOM(seed) if kind == "Random" else _RANDOM_STATE(seed)


def _save(kind: str, real: Any) -> bytes:
    if kind in BIT_GENERATORS:
        return pickle.dumps((kind, real.bit_generator.state))
    return pickle.dumps((kind, real.getstate() if kind == "Random" else real.get_state()))


def _load(position: bytes) -> tuple[str, Any]:
    kind, state = pickle.loads(position)
    real = _real(kind, 0)
    if kind in BIT_GENERATORS:
        real.bit_generator.state = state
    else:
        (real.setstate if kind == "Random" else real.set_state)(state)
    return kind, real


def seeded(kind: str, seed: Any) -> Any:
    """A generator of a `kind`: "Random", "RandomState" or the name of a bit generator."""
    return _at(_CLASSES.get(kind, SeededGenerator), _save(kind, _real(kind, seed)))


@lowers(seeded, pure=False)
def _seeded(ctx: Context, kind: str, seed: Value) -> Value:
    try:
        known = const_eval.ConstEval(ctx, pinning=True).real(ctx.usable(seed))
    except (const_eval.NotKnown, CompileError):
        # Only an error if something is drawn from it.
        return ctx.poison(
            "This generator's seed is only known at run time, and compiled code cannot follow "
            "NumPy's or Python's numbers from there.",
            inert=False,
            hint='Draw from `self.np_random` itself, or pass backend="host".',
        )
    position = _save(kind, ctx.call_concrete(_real, kind, known))
    _reached.setdefault(ctx, set()).add((position, ctx.loop_depth))
    return ctx.new_instance(_CLASSES.get(kind, SeededGenerator), position=position)


def _advance(position: bytes, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, bytes]:
    """What a method returns, and the position after it. A shuffle takes a length."""
    kind, real = _load(position)
    if name == "shuffle":
        result = list(range(*args))
        real.shuffle(result)
    else:
        result = getattr(real, name)(*args, **kwargs)
    return result, _save(kind, real)


@lowers(_advance, pure=False)
def _advance_now(ctx: Context, at: Value, name: str, /, *args: Value, **kwargs: Value) -> Value:
    reached, position = _reached.setdefault(ctx, set()), ctx.resolve(at)
    if not isinstance(position, bytes):
        ctx.refuse("Which draws this seeded generator has made depends on the run.", _HINT)
    if (position, ctx.loop_depth) not in reached:
        ctx.refuse(
            "This generator got a fixed seed in an earlier call, or outside this loop. Its numbers "
            "can only be compiled where each draw is known beforehand.",
            _HINT,
        )
    try:
        call = const_eval.ConstEval(ctx, pinning=True)
        result, position = call.run(_advance, (position, name, *args), kwargs)
    except const_eval.NotKnown:
        ctx.refuse("This draw has a fixed seed, and arguments only known at run time.", _HINT)
    reached.add((position, ctx.loop_depth))
    return result, position
