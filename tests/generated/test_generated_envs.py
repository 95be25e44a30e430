"""A seeded slice of the generated envs, and proof that judging them can fail."""

import re

import jax
import numpy as np
import pytest

from gymjax._compiler.codegen.xla.expansions import EXPANSIONS
from gymjax._compiler.fixpoint import loops
from gymjax._compiler.heap import merge
from gymjax._compiler.heap.memory import read_array
from gymjax._compiler.ir import Node, ops
from gymjax._compiler.rules.ndarray import indexing
from gymjax._compiler.values.abstract import Array
from tests.generated import campaign, compare, original
from tests.generated.compare import AGREES, FAULT, KERNEL, LIMIT, REFUSED, XLA, Verdict, judge
from tests.generated.compiled import LANES, STEPS
from tests.generated.probe import probed
from tests.generated.programs import program
from tests.generated.rounding import LIBERAL, Rounding
from tests.generated.writer import NUM_ACTIONS

SHOWING = """\
import gymnasium as gym
import numpy as np

from tests.generated.props import Traced

CAPACITY = None


class Generated(Traced):
    action_space = gym.spaces.Discrete(6)
    observation_space = gym.spaces.Box(0, 1023, (1,))

    def __init__(self):
        super().__init__(slots=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1), {}

    def step(self, action):
        n = int(action)
        self.show(0, EXPRESSION)
        return np.array([self.trace], float), 0.0, False, False, {}
"""


def showing(expression):
    return SHOWING.replace("EXPRESSION", expression)


def judge_once(source, directory, generator=compare.GENERATORS[0]):
    return judge(source, directory, [generator], quick=True)[generator]


def run_in_python(make_env, actions):
    return list(original.steps(make_env, actions, np.random.default_rng(actions)))


@pytest.fixture(scope="module")
def sources():
    return [program(0, number, size=1) for number in range(80)]


@pytest.mark.slow
@pytest.mark.parametrize(("number", "x64"), [(1, False), (2, False), (8, False), (3, True)])
def test_generated_envs_agree_with_python(number, x64, sources, tmp_path):
    with jax.enable_x64(x64):
        verdicts = judge(sources[number], tmp_path)
    for verdict in verdicts.values():
        assert verdict.outcome != FAULT, f"{verdict.detail}\n{sources[number]}"
        assert verdict.steps >= 0.75 * LANES * STEPS


def test_lanes_diverge_episodes_end_and_floats_need_64_bits(sources):
    generator, wide = np.random.default_rng(0), 0
    for source in sources[:20]:
        make_env = original.env_class(source, "<test>", {})
        lanes = [
            [step.fields for step in run_in_python(make_env, actions)[1:] if not step.error]
            for actions in generator.integers(NUM_ACTIONS, size=(6, STEPS))
        ]
        steps = [step for lane in lanes for step in lane]
        assert len({tuple(step["obs"][1:].tobytes() for step in lane) for lane in lanes}) >= 4
        assert sum(step["terminated"] for step in steps) >= 3, source
        shown = np.array([step["shown"] for step in steps])
        wide += (shown[shown != np.e].view(np.uint64) % 2**29).any()
    assert wide >= 15


def test_a_probe_changes_nothing(sources):
    actions = [0, 1, 2, 3, 4, 5]
    for source in sources[:20]:
        plain, other = original.env_class(source, "<test>", {}), probed(source, Rounding())
        np.testing.assert_equal(
            *([step.fields for step in run_in_python(each, actions)] for each in (plain, other))
        )


@pytest.mark.parametrize(
    ("expression", "results"),
    [
        ("(n - 2) * 0.1 - 0.3", {2.0**-54, 2.0**-55}),
        ("np.array([1e16, n - 4, -1e16]).sum()", {0.0, 1.0}),
        ("n * 1e-310", {5 * 1e-310, 0.0}),
        ("n * 0.25 - 0.5", {0.75}),
        ("n / 41.0 + 0.1", {5 / 41.0 + 0.1}),
    ],
)
def test_only_the_liberties_of_xla_are_taken(expression, results):
    rounding, found = Rounding(), set()
    make_env = probed(showing(expression), rounding)
    for seed in range(LIBERAL, 30):
        rounding.choose_by(seed)
        found.add(run_in_python(make_env, [5])[-1].fields["shown"][0])
    assert found == results and rounding.had_choice == (len(results) > 1)


def test_a_tie_is_counted_for_xla_alone(tmp_path):
    verdicts = judge(showing("float(n * 1e-310 > 0)"), tmp_path, quick=True)
    for generator, verdict in verdicts.items():
        assert verdict.outcome == AGREES and verdict.steps == LANES * STEPS
        assert verdict.ties == (0 if generator == KERNEL else LANES)


def test_a_last_bit_that_no_liberty_explains_is_a_fault(tmp_path, monkeypatch):
    source = showing("(n + 39) / 41.0")
    assert judge_once(source, tmp_path, XLA)[:5] == (AGREES, "", LANES * STEPS, 0, 0)
    monkeypatch.delitem(EXPANSIONS, ops.DIVIDE)
    verdict = judge_once(source, tmp_path, XLA)
    assert verdict.outcome == FAULT and "shown[0] is" in verdict.detail


@pytest.mark.parametrize("expression", ["1e300", "n * 41.0 // -1e-300"])
def test_xla_gets_huge_numbers_exactly_and_without_a_warning(expression, tmp_path):
    verdict = judge_once(showing(expression), tmp_path, XLA)
    assert verdict[:5] == (AGREES, "", LANES * STEPS, 0, 0)


def test_python_must_reach_a_limit_that_is_blamed(tmp_path, monkeypatch):
    source = showing("n * 2**62 // 7")
    assert judge_once(source, tmp_path).outcome == LIMIT
    monkeypatch.setattr(compare.Extremes, "value", lambda self, site, value: value)
    assert "Every integer fits in 64 bits" in judge_once(source, tmp_path).detail


def arrays_take_the_first_arm(monkeypatch):
    real = merge.merge_contents

    def faulty(condition, a, b):
        return a if isinstance(a, Node) and a.shape else real(condition, a, b)

    monkeypatch.setattr(merge, "merge_contents", faulty)
    return r"if .*:\n +self\.(ints|grid|floats)_\d+\["


def slices_are_copies(monkeypatch):
    real = indexing.get_item

    def faulty(ctx, array, index):
        item = real(ctx, array, index)
        is_view = isinstance(item, Array)
        return ctx.new_array(read_array(ctx, item), item.extents) if is_view else item

    monkeypatch.setattr(indexing, "get_item", faulty)
    return r"\]\[.*\] \+=|(ints|grid)_\d+ = self\.(ints|grid)_\d+\["


def loops_forget_a_variable(monkeypatch):
    class Forgetful(loops.StateLayout):
        def changed(self, memory, before):
            return [cell for cell in super().changed(memory, before) if cell.place is None]

    monkeypatch.setattr(loops, "StateLayout", Forgetful)
    return r"while |range\(.* % 19\)"


@pytest.mark.parametrize(
    "plant", [arrays_take_the_first_arm, slices_are_copies, loops_forget_a_variable]
)
@pytest.mark.longest
def test_a_planted_fault_is_caught(plant, sources, tmp_path):
    with pytest.MonkeyPatch.context() as monkeypatch:
        # Each gives a pattern for the programs that may show it, which saves compiling the others.
        pattern = plant(monkeypatch)
        suspects = (source for source in sources if re.search(pattern, source))
        witness = next(
            s for s in suspects if "but the original has" in judge_once(s, tmp_path).detail
        )
    assert judge_once(witness, tmp_path).outcome not in (FAULT, REFUSED)


def test_an_exception_inside_the_compiler_is_a_fault(sources, tmp_path, monkeypatch):
    monkeypatch.setattr(indexing, "get_item", None)
    verdict = judge_once(next(s for s in sources if re.search(r"ints_\d+\[", s)), tmp_path)
    assert verdict.outcome == FAULT and "'NoneType' object is not callable" in verdict.detail


def test_a_campaign_resumes_and_keeps_what_failed(tmp_path, monkeypatch):
    judged = []

    def second_one_fails(source, directory, generators, quick):
        judged.append((source, generators))
        return dict.fromkeys(generators, Verdict(FAULT if len(judged) == 2 else AGREES))

    monkeypatch.setattr(campaign, "judge", second_one_fails)
    campaign.run(tmp_path, range(2), generators=[KERNEL])
    summary = campaign.run(tmp_path, range(3), generators=[KERNEL, XLA]).summary()
    assert [each for _, each in judged] == [[KERNEL], [KERNEL], [XLA], [XLA], [KERNEL, XLA]]
    assert all(words in summary for words in ("2 agrees", "1 fault", "3 agrees"))
    assert [path.read_text() for path in tmp_path.glob("*.py")] == [judged[1][0]]
