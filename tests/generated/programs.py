"""The Hypothesis strategy for generated envs."""

import hypothesis
from hypothesis import strategies as st

from tests.generated.original import is_lively
from tests.generated.writer import TAPE_LENGTH, write_env


def programs(size):
    """Sources of envs that do something."""
    # One tape, rather than a draw for each choice: Hypothesis then wastes no compilation on mutants
    # of the last program, and a seed gives the same programs whatever constants are in our source.
    tapes = st.binary(min_size=TAPE_LENGTH, max_size=TAPE_LENGTH)
    return tapes.map(lambda tape: write_env(tape, size)).filter(is_lively)


def sample(seed, count, size):
    """The sources of at most `count` distinct programs."""
    sources = {}

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(programs(size))
    def collect(source):
        sources[source] = None

    collect()
    return list(sources)
