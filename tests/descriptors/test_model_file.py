import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fernery
from fernery.errors import InvalidInputError, NotFoundError
from tests import naive
from tests.engine.makers import descriptor_of

TEST = {"a": [0, 0], "b": [1, 1], "threshold": 0}
SMALLEST = {"structure": "tree", "support": [3, 3], "depth": 1, "tests": [TEST]}
IMAGE = np.random.default_rng(0).integers(0, 256, (12, 14), np.uint8)


def test_the_smallest_file():
    codes = descriptor_of(SMALLEST).codes(IMAGE)
    np.testing.assert_array_equal(codes, IMAGE[:-2, :-2] >= IMAGE[1:-1, 1:-1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"depth": 2}, "has 3 tests, not 1"),
        ({"depth": 17}, "16 at most"),
        ({"tests": [TEST | {"a": [3, 0]}]}, "outside the support"),
        ({"tests": [TEST | {"a": [-1, 0]}]}, "greater than or equal to 0"),
        ({"tests": [TEST | {"a": [0, 0, 1]}]}, "channel 1"),
        ({"tests": [{"a": [0, 0]}]}, "a and b"),
        ({"tests": [{"taps": [[0, 0]], "weights": [1, 2]}]}, "one weight for each"),
        ({"tests": [{"taps": [[0, 0]], "weights": [2**40]}]}, "add up to"),
        ({"tests": [TEST | {"threshold": float("nan")}]}, "threshold"),
        ({"tests": [TEST | {"treshold": 3}]}, "treshold"),
        ({"table": [0]}, "2 entries"),
        ({"table": [0, -1]}, "table"),
        ({"codebook": [[1, 2]]}, "1 entries"),
        ({"support": [3, 500]}, "support"),
        ({"scale": 0}, "scale"),
        ({"structure": "bush"}, "bush"),
    ],
)
def test_a_malformed_member_is_named(change, message):
    with pytest.raises(InvalidInputError, match=message):
        descriptor_of(SMALLEST | change)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"\x80", "JSON"),
        ('{"format": 1, "members": []}', "at least 1"),
        (json.dumps({"format": 2, "members": [SMALLEST]}), "reads format 1, not 2"),
    ],
)
def test_a_malformed_file_is_named(text, message):
    with pytest.raises(InvalidInputError, match=message):
        fernery.Descriptor.from_json(text)


numbers = st.integers(-2, 5) | st.integers() | st.floats()
values = st.recursive(numbers | st.none(), lambda inner: st.lists(inner, max_size=3), max_leaves=6)


@settings(max_examples=300)
@given(field=st.sampled_from([*SMALLEST, *TEST, "table", "range"]), value=values)
def test_a_changed_file_is_refused_or_means_what_it_says(field, value):
    member = SMALLEST | ({"tests": [TEST | {field: value}]} if field in TEST else {field: value})
    try:
        codes = descriptor_of(member).codes(IMAGE, border="edge")
    except InvalidInputError:
        return
    given_fields = {name: entry for name, entry in member.items() if entry is not None}
    np.testing.assert_array_equal(codes, naive.codes(given_fields, IMAGE, "edge"))


@pytest.mark.parametrize("name", fernery.shipped_names())
def test_shipped_descriptors_load_and_encode(name):
    assert fernery.load(name).histogram(IMAGE).sum() == pytest.approx(1)


def test_an_unknown_name_lists_the_shipped_ones():
    with pytest.raises(NotFoundError, match="natural-7x7-d8"):
        fernery.load("natural")


def test_the_library_loads_no_web_or_database_package():
    program = "import sys, fernery; fernery.load('lbp-8-1'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"fastapi", "starlette", "sqlalchemy", "dbos", "sklearn"} & set(loaded)
