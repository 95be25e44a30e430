import json
import math
from pathlib import Path
from typing import Any, Literal

import pydantic
import pytest

from gymjax.config import HyperParameters
from tests.config.schemas import Activation, Run, Training

CLEAN = "name: café\nlr: 0.5\nrollout:\n  num_envs: 4\nhidden: [1, 2]\n"
VALUES = {"name": "café", "lr": 0.5, "rollout": {"num_envs": 4}, "hidden": [1, 2]}
SAVED_FORMS = {
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")},
    "utf-16-le without mark": CLEAN.encode("utf-16-le"),
    "utf-16-be with mark": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "dos end of file": f"{CLEAN}\x1a",
    "document markers": f"%YAML 1.2\n---\n{CLEAN}...\n---\n",
    "tabs that do not indent": CLEAN.replace(": ", ":\t").replace("\n", "\t# note\n\t\n"),
    "latin-1 in a comment": "# für\n".encode("latin-1") + CLEAN.encode(),
    "json": json.dumps(VALUES, indent="\t"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_load_like_the_clean_file(load_text, form):
    assert load_text(SAVED_FORMS[form]) == HyperParameters(VALUES)


@pytest.mark.parametrize(
    ("annotation", "text", "expected"),
    [
        (Any, "1e-3", 0.001),
        (Any, "1.0e3", 1000.0),
        (Any, "1_000", 1000),
        (int, "010", 10),
        (Any, "0x1F", 31),
        (Any, "-.inf", -math.inf),
        (Any, "1:30", "1:30"),
        (Any, "2024-01-02", "2024-01-02"),
        (Any, "'no'", "no"),
        (Any, "!!str 1", "1"),
        (Any, "!!float 1", 1.0),
        (Any, '"\\ud83d\\ude00"', "\U0001f600"),
        (Any, "", None),
        (bool, "no", False),
        (bool, "On", True),
        (str, "no", "no"),
        (str, "1.10", "1.10"),
        (str, "007", "007"),
        (str, "true", "true"),
        (str | None, "None", None),
        (str | None, "'None'", "None"),
        (int | str, "5", 5),
        (int | str, "1.50", "1.50"),
        (int, "1e6", 10**6),
        (int, "1e23", 10**23),
        (float, "3", 3.0),
        (Path, "2024", Path("2024")),
        (Literal["no", "all"], "no", "no"),
        (Literal[1, 2], "2", 2),
        (Activation, "RELU", Activation.RELU),
        (list[str], "[no, 1.0]", ("no", "1.0")),
        (tuple[str, bool], "[no, no]", ("no", False)),
        (dict[str, bool], "{1: off}", {"1": False}),
        (dict[int, str], "{1: off}", {1: "off"}),
        (dict[str, int], "", {}),
    ],
)
def test_the_schema_decides_what_text_means(load_text, annotation, text, expected):
    schema = pydantic.create_model("One", x=(annotation, ...))
    assert load_text(f"x: {text}\n", schema) == HyperParameters({"x": expected})


@pytest.mark.parametrize(
    ("word", "meant"), [("no", "false"), ("On", "true"), ("None", "null"), ("-Infinity", "-.inf")]
)
def test_an_ambiguous_word_with_no_type_is_refused(refusal, word, meant):
    message = refusal(f"kwargs:\n  on: {word}\n", Run)
    assert message.startswith(f"run.yaml:2: kwargs.on: {word} ") and f"Write {meant} " in message


def test_anchors_and_merge_keys(load_text):
    config = load_text("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 0, <<: [*a, *b]}\nd: *a\n")
    assert config.c.get_keys() == {"x": 0, "y": 1, "z": 2}
    assert config.d == config.a


def test_one_anchor_can_fill_fields_of_different_types(load_text, schema):
    config = load_text("name: &word no\nrender: *word\n", schema)
    assert (config.name, config.render) == ("no", False)


def test_union_members_are_told_apart_by_their_tag(load_text):
    config = load_text("stages:\n- {kind: sgd, nesterov: yes}\n- {beta: 0.5}\n", Training)
    assert [stage.kind for stage in config.stages] == ["sgd", "adam"]
    assert config.stages[0].nesterov is True


def test_comments_alone_give_the_defaults_but_an_empty_file_is_refused(load_text, refusal, schema):
    assert refusal("", schema).startswith("run.yaml: the file is empty")
    assert load_text("# nothing yet\n", schema) == HyperParameters(schema())


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("rollout:\n  num_env: 1", "2: rollout.num_env: unknown key. Did you mean 'num_envs'?"),
        ("lr: 1\nLR: 1", "2: LR: unknown key. Did you mean 'lr'?"),
        ("lr: 1\n\nlr: 2", "3: duplicate key 'lr', first set at run.yaml:1."),
        ("rollout:\n  num_envs: many", "2: rollout.num_envs: should be a valid integer"),
        ("rollout:\n  num_envs: true", "2: rollout.num_envs: expected a number"),
        ("hidden:\n- 1\n- 1.5", "3: hidden.1: should be a valid integer"),
        ("lr: 0,001", "1: lr: should be a valid number"),
        ("lr: 1e999", "1: lr: 1e999 is out of a float's range"),
        ("lr: 1e-999", "1: lr: 1e-999 is out of a float's range"),
        ("\nhidden: 64", "2: hidden: expected a list"),
        ("\nrollout: [1]", "2: rollout: expected a section"),
        ("activation: RELUU", "1: activation: 'RELUU' is not one of the choices. Did you mean"),
        ("\ndtype: flot32", "2: dtype: 'flot32' is not a JAX dtype. Did you mean 'float32'?"),
        ("kwargs: &k {num_env: 1}\nrollout:\n  <<: *k", "1: rollout.num_env: unknown key"),
    ],
)
def test_schema_faults_give_file_line_and_cause(refusal, schema, text, start):
    assert refusal(text, schema).startswith(f"run.yaml:{start}")


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("a:\n\tb: 1", 2, "tab"),
        ("a:\n  b: 1\n  \tc: 1", 3, "tab"),
        ("a: 1\n b: 2", 2, "mapping values are not allowed here"),
        ("a: 1\nb:2\nc: 3", 3, "starts on line 2"),
        ('a: "C:\\dir"', 1, "unknown escape character 'd'"),
        ('a: "\\UFFFFFFFF"', 1, "invalid YAML"),
        ("%YAML 1.7\n---\na: 1", 1, "invalid YAML"),
        ("%YAML 1.1\n---\na: 010", 3, "disagree"),
        ("a:\n\u00a0\u00a0b: 1", 2, "looks like a space"),
        ("a: \u201cb\u201d", 1, "curly quotes"),
        ("a: 1\nb: \x07", 2, "U+0007"),
        ("a: 1\nb: café".encode("cp1252"), 2, "not UTF-8"),
        ("a: 1\n---\nb: 2", 2, "second YAML document"),
        ("a: [1,000, 2,000]", 1, "a comma starts a new item"),
        ("```yaml\na: 1\n```", 1, "'`' that cannot start any token"),
        ('// note\n{"a": 1}', 2, "invalid YAML"),
        ("- 1", 1, "mapping"),
        ("[1]: 2", 1, "a key must be a single value"),
        ("1: a\n0x1: b", 2, "set twice"),
        ("a: &base 1\nb: *bsae", 2, "Did you mean 'base'?"),
        ("a: &a [*a]", 1, "inside its own anchor"),
        ("a:\n  <<: 1", 2, "takes a mapping"),
        ("a: !!int x", 1, "not a valid !!int"),
        ("a: !!python/name:os.getcwd ''", 1, "!!python/name:os.getcwd is not allowed"),
        ("a: !!python/object/apply:os.getcwd []", 1, "not allowed"),
        ("a: !include {file: b}", 1, "not allowed"),
        ("# gymjax config, format 2\na: 1", 1, "Upgrade"),
    ],
)
def test_syntax_faults_give_file_line_and_cause(refusal, content, line, cause):
    message = refusal(content)
    assert message.startswith(f"run.yaml:{line}: ") and cause in message


def test_a_damaged_file_is_refused_with_its_encoding(refusal):
    assert "damaged: 'utf-16-le' codec" in refusal("a: 1\nb: 2".encode("utf-16")[:-1])


def test_pydantic_faults_are_reported_together(refusal):
    class Inner(pydantic.BaseModel, extra="forbid"):
        needed: int
        count: pydantic.PositiveInt = 1

    schema = pydantic.create_model("Outer", inner=(Inner, ...))
    assert refusal("\ninner:\n  count: 0\n  neded: 1\n", schema).splitlines() == [
        "run.yaml:2: inner.needed: required, but missing.",
        "run.yaml:3: inner.count: should be greater than 0 (found 0).",
        "run.yaml:4: inner.neded: unknown key. Did you mean 'needed'?",
    ]


def test_a_union_reports_only_the_member_that_was_meant(refusal):
    message = refusal("stages:\n- kind: sgd\n  nesterov: maybe\n", Training)
    assert message.startswith("run.yaml:3: stages.0.nesterov: ") and "\n" not in message
    assert "Did you mean 'adam'?" in refusal("optimizer: {kind: adma}", Training)


def test_a_validator_can_rename_an_old_key(load_text):
    class Renamed(pydantic.BaseModel, extra="forbid"):
        lr: float

        @pydantic.model_validator(mode="before")
        @classmethod
        def rename(cls, data):
            return {"lr" if key == "rate" else key: value for key, value in data.items()}

    assert load_text("rate: 1e-2", Renamed).lr == 0.01


def nested(depth, inner="1"):
    return "[" * depth + inner + "]" * depth


def test_depth_limit(load_text, refusal):
    assert "a" in load_text(f"a: {nested(31)}")
    assert "more than 32 levels" in refusal(f"a: {nested(32)}")
    assert "more than 32 levels" in refusal(f"a: {nested(100_000)}")
    assert refusal(f"a: &a {nested(20)}\nb: {nested(20, '*a')}").startswith("run.yaml:2: nested")


def test_size_limit(refusal):
    assert "limit of 1,048,576 bytes" in refusal("#" * (2**20 + 1))


def test_alias_expansion_limits(refusal):
    levels = [f"k{i}: &k{i} [{', '.join([f'*k{i - 1}'] * 9)}]" for i in range(1, 20)]
    assert "limit of 20,000 keys and values" in refusal("\n".join(["k0: &k0 1", *levels]))
    long_text = f"a: &a {'x' * 2000}\nb: [{', '.join(['*a'] * 600)}]"
    assert "limit of 1,048,576 characters" in refusal(long_text)
