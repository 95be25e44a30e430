"""Random nested spaces, and conversions between their JAX and Gymnasium values."""

import jax
import numpy as np
from gymnasium import spaces
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp


def examples(count):
    """Each example compiles a program, so there are few, and the same ones on every run."""
    return settings(
        max_examples=count,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


shapes = st.sampled_from([(3,), (), (1,), (2, 2)])
small = st.integers(-50, 50)
signed = st.sampled_from([np.int64, np.int32, np.int8])


@st.composite
def boxes(draw):
    dtypes = [np.float32, np.float64, np.float16, np.int64, np.int32, np.int8, np.uint8, np.bool_]
    dtype, shape = np.dtype(draw(st.sampled_from(dtypes))), draw(shapes)
    if dtype.kind == "b":
        return spaces.Box(0, 1, shape, dtype)
    if dtype.kind == "i" and draw(st.booleans()):
        ends = draw(st.sampled_from([(-np.inf, np.inf), (-np.inf, 3), (-3, np.inf)]))
        return spaces.Box(*ends, shape, dtype)
    numbers = st.integers(0, 255) if dtype.kind == "u" else small
    ends = np.sort(draw(hnp.arrays(np.int64, (2, *shape), elements=numbers)), axis=0)
    if dtype.kind == "f":
        infinite = draw(hnp.arrays(bool, (2, *shape), fill=st.nothing()))
        ends = (
            np.where(infinite[0], -np.inf, ends[0] / 8),
            np.where(infinite[1], np.inf, ends[1] / 8),
        )
    return spaces.Box(np.array(ends[0], dtype), np.array(ends[1], dtype), shape, dtype)


@st.composite
def multi_discretes(draw):
    shape = draw(shapes.filter(len))
    counts = draw(hnp.arrays(np.int64, shape, elements=st.integers(1, 4), fill=st.nothing()))
    start = draw(hnp.arrays(np.int64, shape, elements=small))
    return spaces.MultiDiscrete(counts, dtype=draw(signed), start=start)


fundamental_spaces = st.one_of(
    boxes(),
    multi_discretes(),
    st.builds(lambda n, start: spaces.Discrete(n, start=start), st.integers(1, 6), small),
    st.builds(spaces.MultiBinary, st.sampled_from([1, 3, (2, 2)])),
)


@st.composite
def nested_spaces(draw, depth=2, one_of=True):
    kinds = [spaces.Dict, spaces.Tuple, *[spaces.OneOf] * one_of]
    inner = fundamental_spaces
    if depth > 1:
        inner |= nested_spaces(depth - 1, one_of)
    kind, children = draw(st.sampled_from(kinds)), draw(st.lists(inner, min_size=1, max_size=3))
    if kind is spaces.Dict:  # Pairs keep their order, which is not the one that jit sorts into.
        return spaces.Dict(list(zip(draw(st.permutations("zam")), children, strict=False)))
    return kind(children)


def to_gymnasium(space, value):
    """One JAX value of `space` in the form that Gymnasium's own functions take."""
    if isinstance(space, spaces.Dict):
        return {key: to_gymnasium(child, value[key]) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(to_gymnasium, space, value))
    if isinstance(space, spaces.OneOf):
        index, chosen = int(value[0]), value[1]
        if type(chosen).__name__ == "Alternatives":
            chosen = chosen[index]
        return index, to_gymnasium(space[index], chosen)
    assert value.dtype == jax.dtypes.canonicalize_dtype(space.dtype)
    return np.asarray(value, space.dtype)


def lanes(batch):
    """The members of a batch, as NumPy values."""
    leaves, treedef = jax.tree.flatten(jax.device_get(batch))
    return [treedef.unflatten(lane) for lane in zip(*leaves, strict=True)]


def keys(count):
    return jax.random.split(jax.random.key(0), count)


def quick_jit(function):
    """`jax.jit` for programs that run once, where optimising them would take most of the time."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})
