"""Reading JSON in pieces accepts what reading it whole does, and gives the same values."""

import json
import random
from itertools import chain
from typing import Annotated, Any

import orjson
import pytest
from pydantic import BaseModel, ConfigDict
from pydantic_core import from_json

from fernery.learning import long_json
from tests.formats.mutations import damaged


def joined(pieces):
    return list(chain.from_iterable(pieces))


class Part(BaseModel):
    model_config = ConfigDict(extra="allow")

    items: Annotated[Any, long_json.packed(list[Any], joined)]


class Whole(BaseModel):
    model_config = ConfigDict(extra="allow")

    parts: Annotated[Any, long_json.packed(list[Part], joined)]


LAYOUT = {"parts": [{"items": [None]}]}
ITEMS = [1, '],"\\', {"a": [2, "}:"]}, [], "é" * 2500, None, [0.5] * 900]
DOCUMENT = {
    "before": {"parts": [1]},
    "parts": [{"items": []}, {"name": "[", "items": ITEMS * 2}, {"items": ITEMS[:3] * 200}],
    "after": "}",
}


@pytest.fixture(autouse=True)
def short_texts_in_pieces(monkeypatch):
    monkeypatch.setattr(long_json, "_WHOLE_BYTES", 10)


def outcome(read, text):
    try:
        return Whole.model_validate(read(text)).model_dump(warnings=False)
    except ValueError:
        return "refused"


def in_pieces(text):
    return long_json.parse(text, LAYOUT)


@pytest.mark.parametrize("indent", [None, 1])
def test_pieces_make_up_the_document(indent):
    assert outcome(in_pieces, b" %b\n" % json.dumps(DOCUMENT, indent=indent).encode()) == DOCUMENT


def test_damaged_documents_fare_as_they_do_whole():
    text, found = orjson.dumps(DOCUMENT), set()
    marks = [at for at, byte in enumerate(text) if byte in b'[]{},:"']
    for seed in range(500):
        rng = random.Random(seed)
        at = rng.choice([*marks[:40], *marks[-12:], rng.choice(marks)])
        edit = rng.choice([b"", b",", b",,", b"]", b"}", b"[", b":", b'"', b"] 1"])
        for changed in (damaged(text, rng), text[:at] + edit + text[at + rng.randrange(2) :]):
            expected = outcome(from_json, changed)
            assert outcome(in_pieces, changed) == expected, seed
            found.add(expected == "refused")
    assert found == {True, False}


def test_iterators_are_written_as_lists():
    parts = iter([{"items": iter([])}, {"items": iter([[1, 2], ["a"]]), "more": {"b": None}}])
    expected = {"parts": [{"items": []}, {"items": [1, 2, "a"], "more": {"b": None}}]}
    assert b"".join(long_json.write({"top": {"parts": parts}})) == orjson.dumps({"top": expected})
