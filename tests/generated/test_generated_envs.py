"""A seeded slice of the generated envs, and proof that judging them can fail."""

import re

import numpy as np
import pytest

from gymjax._compiler.fixpoint import loops
from gymjax._compiler.heap import merge
from gymjax._compiler.heap.memory import read_array
from gymjax._compiler.ir import Node
from gymjax._compiler.rules.ndarray import indexing
from gymjax._compiler.values.abstract import Array
from tests.generated import campaign, original
from tests.generated.compare import AGREES, FAULT, REFUSED, Verdict, judge
from tests.generated.compiled import LANES, STEPS
from tests.generated.programs import sample
from tests.generated.writer import NUM_ACTIONS


@pytest.fixture(scope="module")
def sources():
    return sample(seed=0, count=60, size=1)


@pytest.mark.slow
def test_generated_envs_agree_with_python(sources, tmp_path):
    verdicts = [judge(source, tmp_path) for source in sources[:5]]
    for source, verdict in zip(sources, verdicts, strict=False):
        assert verdict.outcome != FAULT, f"{verdict.detail}\n{source}"
    assert sum(verdict.outcome != REFUSED for verdict in verdicts) >= 4
    assert sum(verdict.steps for verdict in verdicts) >= 0.75 * len(verdicts) * 2 * LANES * STEPS


def test_lanes_diverge_and_episodes_end(sources, tmp_path):
    generator = np.random.default_rng(0)
    for source in sources[:20]:
        courses, endings = set(), 0
        with original.imported(source, tmp_path) as module:
            for actions in generator.integers(NUM_ACTIONS, size=(6, STEPS)):
                env = module.Generated()
                env.np_random = generator
                calls = [original.call(env, None)]
                for action in actions:
                    calls.append(original.call(env, None if calls[-1].done else action))
                courses.add(tuple(c.fields["obs"][1:].tobytes() for c in calls if not c.error))
                endings += sum(call.done for call in calls)
        assert len(courses) >= 4 and endings >= 3, source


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
    real = loops._RolledLoop._changed

    def faulty(loop, start):
        return [cell for cell in real(loop, start) if cell.place is None]

    monkeypatch.setattr(loops._RolledLoop, "_changed", faulty)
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
        witness = next(s for s in suspects if "but the original has" in judge(s, tmp_path).detail)
    assert judge(witness, tmp_path).outcome not in (FAULT, REFUSED)


def test_an_exception_inside_the_compiler_is_a_fault(sources, tmp_path, monkeypatch):
    monkeypatch.setattr(indexing, "get_item", None)
    verdict = judge(next(s for s in sources if re.search(r"ints_\d+\[", s)), tmp_path)
    assert verdict.outcome == FAULT and "'NoneType' object is not callable" in verdict.detail


def test_a_campaign_resumes_and_keeps_what_failed(tmp_path, monkeypatch):
    judged = []

    def second_one_fails(source, directory):
        judged.append(source)
        return Verdict(FAULT if len(judged) == 2 else AGREES)

    monkeypatch.setattr(campaign, "judge", second_one_fails)
    monkeypatch.setattr(campaign, "_BATCH", 10)
    campaign.run(tmp_path, count=3, seed=0, size=1)
    summary = campaign.run(tmp_path, count=5, seed=0, size=1).summary()
    assert len(judged) == len(set(judged)) == 5
    assert "4 agrees" in summary and "1 fault" in summary
    assert [path.read_text() for path in tmp_path.glob("*.py")] == [judged[1]]
