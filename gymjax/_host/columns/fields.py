"""One array of an observation, action or info, and storing a Python value in it unchanged."""

from typing import Any

import numpy as np

from gymjax._objects.numbers import as_numbers

_NARROWER = {"float64": "float32", "int64": "int32", "uint64": "uint32"}
_FLOAT_SCALARS = frozenset({float, np.float64, np.float32, int, np.int64, bool, np.bool_})


class Field:
    """The array at `path` in a nest of dicts and tuples. A `text` field holds padded UTF-8.

    `bounds` are those of the integers that it is known to get.
    """

    bounds: tuple[int, int] | None = None

    def __init__(
        self,
        root: str,
        path: tuple,
        shape: tuple[int, ...],
        dtype: Any,
        text: bool = False,
        bounds: tuple[int, int] | None = None,
    ) -> None:
        self.root, self.path, self.shape, self.text = root, path, shape, text
        self.bounds = bounds
        self.dtype = np.dtype(dtype)
        # The dtypes and scalar types that a plain assignment stores exactly, rounds, or refuses.
        floats = self.dtype.kind == "f"
        self.dtypes = {self.dtype, np.dtype(float)} if floats else {self.dtype}
        scalars = _FLOAT_SCALARS if floats else {self.dtype.type, bool, np.bool_}
        self.scalars = set() if shape else set(scalars)
        if self.dtype.kind in "iu" and not shape:
            self.scalars.add(int)

    @property
    def name(self) -> str:
        return name_at(self.root, self.path)

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}{list(self.shape)}" + ", text as UTF-8" * self.text

    def narrowed(self) -> "Field":
        """This field as JAX holds it while x64 mode is off."""
        dtype = np.dtype(_NARROWER.get(self.dtype.name, self.dtype))
        if self.bounds and dtype != self.dtype:  # As for a seed, or a time in milliseconds.
            choices = map(np.dtype, (dtype, np.uint32, np.float32))
            dtype = next(each for each in choices if fits(np.array(self.bounds), each))
        return Field(self.root, self.path, self.shape, dtype, self.text)

    def store(self, column: np.ndarray, lane: int, value: Any) -> None:
        """Set `column[lane]`, or raise where that would broadcast, truncate or wrap `value`."""
        kind = type(value)
        if kind in self.scalars or (
            kind is np.ndarray and value.shape == self.shape and value.dtype in self.dtypes
        ):
            column[lane] = value
        elif self.text:
            encoded = self._encoded(value)
            column[lane, : len(encoded)] = encoded
        else:
            column[lane] = self._converted(value)

    def _converted(self, value: Any) -> np.ndarray:
        array = as_numbers(value)
        if array is None:
            raise TypeError(f"Expected {self.name} to be numbers, but the env returned {value!r}.")
        if array.shape != self.shape:
            if squeezed(array.shape) != squeezed(self.shape):
                raise ValueError(
                    f"Expected {self.name} of shape {self.shape}, but the env returned shape "
                    f"{array.shape}. JAX needs one shape: pad it in a Gymnasium wrapper."
                )
            array = array.reshape(self.shape)
        if not fits(array, self.dtype):
            error = OverflowError if array.dtype.kind in "iu" else TypeError
            raise error(
                f"The env returned {value!r} as {self.name}, which {self.dtype} cannot hold. Give "
                "its space a wider dtype; 64 bits also need JAX's x64 mode."
            )
        return array

    def _encoded(self, value: Any) -> np.ndarray:
        if not isinstance(value, str):
            raise TypeError(f"Expected {self.name} to be text, but the env returned {value!r}.")
        encoded = np.frombuffer(value.encode(), np.uint8)
        if len(encoded) > self.shape[0]:
            raise ValueError(
                f"{self.name} has room for {self.shape[0]} bytes, but the env returned "
                f"{len(encoded)}. Declare it as a Text space with a larger max_length."
            )
        return encoded


def name_at(root: str, path: tuple) -> str:
    return root + "".join(f"[{key!r}]" for key in path)


def fits(array: np.ndarray, dtype: np.dtype) -> bool:
    """Whether `dtype` holds the values of `array`, apart from the rounding of floats."""
    if dtype.kind == "f" or np.can_cast(array.dtype, dtype):
        return True
    with np.errstate(invalid="ignore"):
        return bool((array.astype(dtype) == array).all())


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def pick(value: Any, path: tuple) -> Any:
    """The part of a nest that lies at `path`."""
    for key in path:
        value = value[key]
    return value
