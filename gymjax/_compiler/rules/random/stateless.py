"""What all models of unseeded generators share."""

from typing import Any

from gymjax._compiler.rules.random.arguments import refuse
from gymjax._compiler.rules.random.draws import is_fresh


class Stateless:
    """A generator whose state is the compiled env's stream. One object serves for all."""

    def __deepcopy__(self, memo: Any) -> Any:
        return self

    def __copy__(self) -> Any:
        return self


def reseed(seed: Any) -> None:
    """Seeding without a fixed seed leaves the stream as unpredictable as it was."""
    if not is_fresh(seed):
        refuse(
            "This gives a fixed seed to a generator that outlives the call, and compiled code "
            "cannot follow that generator's numbers.",
            "Make a generator where it is needed, as in `rng = np.random.RandomState(seed)`; or "
            'seed only in __init__; or pass backend="host".',
        )
