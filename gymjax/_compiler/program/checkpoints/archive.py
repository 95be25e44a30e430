"""Looking things up in an export, whichever release laid out the state that it came from."""

import math
from typing import Any

import numpy as np

from gymjax._compiler.program.checkpoints.batch_index import EACH, Positions
from gymjax._compiler.program.checkpoints.schema import ABSENT
from gymjax._compiler.program.checkpoints.writer import ID, KIND, LENGTH
from gymjax._pytree.named_arrays import Arrays, Shape


class Exported:
    """The arrays and the header of a compiled env's export, with the batch as one axis."""

    def __init__(self, arrays: Arrays, header: dict[str, Any], batch: Shape) -> None:
        self._kinds: dict[str, list[str]] = header["kinds"]
        self._lengths: dict[str, int] = header["lengths"]
        self._keys = {path: key for key, path in header["paths"].items()}
        self._arrays: Arrays = {}
        for path, key in self._keys.items():
            self._require_shape(key, path, arrays[key].shape, batch)
            own = arrays[key].shape[len(batch) :]
            self._arrays[path] = arrays[key].reshape(math.prod(batch), *own)

    def _require_shape(self, key: str, path: str, shape: Shape, batch: Shape) -> None:
        steps = path.split(EACH)
        sequences = [EACH.join(steps[:count]) for count in range(1, len(steps))]
        expected = [*batch, *(self._lengths.get(sequence, "any") for sequence in sequences)]
        pairs = zip(expected, shape, strict=False)
        if len(shape) != len(expected) or any(want not in ("any", size) for want, size in pairs):
            shown = str(tuple(expected)).replace("'", "")
            raise ValueError(f"Expected {key!r} to have shape {shown}, got {shape}.")

    def kinds(self, at: Positions) -> list[tuple[str, Any]]:
        """Each kind of value that is found at these positions, with a mask of where."""
        names = self._kinds.get(at.path, [ABSENT])
        codes = self.lookup(at, KIND)
        if codes is None:
            return [(names[0], True)]
        if not np.isin(codes, range(len(names))).all():
            raise ValueError(f"Expected {at.path + KIND!r} to hold positions in the list {names}.")
        return [(name, codes == code) for code, name in enumerate(names) if (codes == code).any()]

    def lengths(self, at: Positions) -> np.ndarray:
        found = self.lookup(at, LENGTH)
        return np.broadcast_to(self._lengths.get(at.path, 0) if found is None else found, at.shape)

    def ids(self, at: Positions) -> np.ndarray:
        """Which objects are at these positions; 0 for one that is nowhere else."""
        found = self.lookup(at, ID)
        return np.zeros(at.shape, int) if found is None else found

    def lookup(self, at: Positions, fact: str = "") -> np.ndarray | None:
        """The numbers at these positions, or a fact about them; None if there is no such array."""
        array = self._arrays.get(at.path + fact)
        if array is None:
            return None
        try:
            return np.broadcast_to(array[at.outer], at.shape)
        except IndexError:
            key = self._keys[at.path + fact]
            raise ValueError(f"{key!r} has fewer items than its length says.") from None
