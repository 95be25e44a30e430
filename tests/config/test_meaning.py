"""A config means what its author meant, in its values and in their order, or it is refused."""

import datetime
import pickle
from typing import Any

import jax
import jax.numpy as jnp
import pydantic
import pytest
import typing_extensions

from gymjax.config import HyperParameters, load, replace, save
from tests.config.schemas import overridden

PRICES = "prices:\n  milk: 1.0\n  bread: 2.0\n  jam: 3.0\n"
IN_ORDER = ["milk", "bread", "jam"]


class Shop(pydantic.BaseModel):
    prices: dict[str, float]


def one_field(annotation):
    return pydantic.create_model("One", x=(annotation, ...))


@pytest.mark.parametrize(
    ("annotation", "text", "fix"),
    [
        *((Any, word, "Write false") for word in ("no", "NO", "off", "fAlse")),
        (Any, "yes", "Write true"),
        (Any, "None", "Write null"),
        (Any, "NaN", "Write .nan"),
        (Any, "005930", "Write 5930"),
        (Any, "2024_01_02", "Write 20240102"),
        (Any, "1.10", "Write 1.1"),
        (Any, "{api_version: 0.20}", "Write 0.2"),
        (Any, "{005930: 1}", "Write 5930"),
        (Any, "[SE, NO]", '"NO" in quotes'),
        (int | str, "007", "Write 7"),
        (float | str, "inf", "Write .inf"),
        (datetime.timedelta, "1:30", "HH:MM:SS"),
        (datetime.datetime, "20240102", "2024-01-31"),
        (datetime.time, "930", "09:30"),
    ],
)
def test_text_with_two_meanings_is_refused(refusal, annotation, text, fix):
    message = refusal(f"\nx: {text}\n", one_field(annotation))
    assert message.startswith("run.yaml:2: x") and fix in message


@pytest.mark.parametrize(
    ("annotation", "text", "expected"),
    [
        (Any, "[0, 0.10, 1.50, 10, 10_000, 1.0]", [0, 0.1, 1.5, 10, 10_000, 1.0]),
        (Any, "[none, y, '005930', 1.10.2]", ["none", "y", "005930", "1.10.2"]),
        (Any, "{on: 1, no: 2}", {"on": 1, "no": 2}),
        (float, "1.10", 1.1),
        (datetime.timedelta, "01:30:00", datetime.timedelta(minutes=90)),
        (datetime.time, "09:30", datetime.time(9, 30)),
        (datetime.date, "2024-01-02", datetime.date(2024, 1, 2)),
    ],
)
def test_text_with_one_meaning_loads(load_text, annotation, text, expected):
    assert load_text(f"x: {text}\n", one_field(annotation)) == HyperParameters({"x": expected})


@pytest.mark.parametrize("schema", [None, Shop])
def test_order_survives_every_way_through(load_text, schema):
    config = load_text(PRICES, schema)
    save(config, "saved.yaml")
    for each in [
        config,
        load("saved.yaml", schema),
        pickle.loads(pickle.dumps(config)),
        jax.jit(lambda config: config)(config),
        replace(config, {"prices.milk": 5.0}),
        replace(config, {"prices": {"jam": 5.0, "milk": 6.0}}),
        overridden("run.yaml", ["prices.milk=5.0"], schema),
    ]:
        assert list(each.get_keys()["prices"]) == IN_ORDER
    restated = overridden("run.yaml", ["prices={jam: 1, bread: 1, milk: 1}"], schema)
    assert list(restated.prices.get_keys()) == IN_ORDER[::-1]


def test_merged_keys_stand_where_they_are_merged(load_text):
    config = load_text("a: &a {milk: 1, bread: 2}\nb: {<<: *a, jam: 3, milk: 4}\n")
    assert list(config.b.get_keys().items()) == [("milk", 4), ("bread", 2), ("jam", 3)]


@pytest.mark.parametrize("static", [(), (0,)])
def test_another_order_compiles_again(static):
    values = jax.jit(lambda c: jnp.array(list(c.x.get_keys().values())), static_argnums=static)
    assert values(HyperParameters({"x": {"a": 1, "b": 2}})).tolist() == [1, 2]
    assert values(HyperParameters({"x": {"b": 2, "a": 1}})).tolist() == [2, 1]


def test_a_default_in_another_order_than_its_type_is_saved(tmp_path):
    class Pair(typing_extensions.TypedDict):
        a: int
        b: int

    schema = pydantic.create_model("One", x=(Pair, {"b": 2, "a": 1}))
    config = HyperParameters(schema())
    save(config, tmp_path / "run.yaml")
    assert load(tmp_path / "run.yaml", schema) == config


def test_a_replacement_character_of_the_users_own_is_text(load_text):
    assert load_text("x: a\ufffdb\n").x == "a\ufffdb"
