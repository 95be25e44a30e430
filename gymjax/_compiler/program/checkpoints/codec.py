"""Exporting and importing the variables of a compiled env."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from gymjax._compiler.program.checkpoints.reader import import_variables
from gymjax._compiler.program.checkpoints.writer import export_variables
from gymjax._compiler.program.compilation import Compilation
from gymjax._core.export import StateCodec
from gymjax._pytree.named_arrays import Arrays, Shape


@attrs.frozen(eq=False)
class VariablesCodec(StateCodec):
    """`program_of` finds the program that laid out a state's data."""

    program_of: Callable[[Any], Compilation] = attrs.field(kw_only=True)

    def export_data(self, data: Any, batch: Shape) -> tuple[Arrays, dict[str, Any]]:
        return export_variables(self.program_of(data), data.leaves, batch)

    def import_data(self, arrays: Arrays, header: dict, like: Any, failed: np.ndarray) -> Any:
        return like.updated(import_variables(self.program_of(like), arrays, header, failed))
