"""Models take memory in proportion to their files, and whatever is made can be imported."""

import io
import json
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fernery
from fernery.errors import InvalidInputError, LimitError
from fernery.learning.patch_spec import PatchSpec
from fernery.limits import MAX_MODEL_BYTES
from fernery.settings import Settings
from tests import naive
from tests.engine.makers import descriptor_of, random_member
from tests.formats.files import noise, zipped
from tests.memory import peak_bytes

IMAGE = noise(12, 14)


def test_a_deep_forest_is_saved_and_loaded_in_little_more_than_its_file():
    forest = fernery.train(objective="random", depth=13, trees=6)
    text = forest.to_json()
    assert fernery.Descriptor.from_json(text).to_json() == text
    assert peak_bytes(forest.to_json) < 1.3 * len(text)
    assert peak_bytes(lambda: fernery.Descriptor.from_json(text)) < len(text)


@pytest.mark.parametrize("family", ["sign", "margin", "linear"])
def test_a_long_file_means_what_it_says(family):
    rng = np.random.default_rng(0)
    member = random_member(rng, "tree", 12, (5, 7), family, color=True)
    member["table"] = rng.integers(0, 2**16, 2**12).tolist()
    image, descriptor = noise(8, 10, 3), descriptor_of(member, member)
    for each in (descriptor, fernery.Descriptor.from_json(descriptor.to_json())):
        assert_array_equal(each.codes(image, 1), naive.codes(member, image))


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ({"a": [0, -1], "b": [0, 0]}, r"tests: 4000\.a\.1: .* greater than or equal to 0"),
        ({"a": [0, 7], "b": [0, 0]}, r"test 4000 reads \[0, 7\]"),
        ({"a": [0, 0]}, "test 4000 needs a and b"),
        ({"taps": [[0, 0]] * 2000, "weights": [1] * 2000}, "taps at most"),
    ],
)
def test_a_fault_far_into_a_list_is_placed(test, message):
    member = random_member(np.random.default_rng(0), "tree", 12, (5, 7))
    member["tests"][4000] = test
    with pytest.raises(InvalidInputError, match=message):
        descriptor_of(member)


def test_a_long_vocabulary_comes_back():
    centers = np.random.default_rng(0).normal(size=(6, 3000)).astype(np.float32)
    member = {"structure": "kmeans", "source": {"width": 3000}, "centers": centers.tolist()}
    again = fernery.Descriptor.from_json(descriptor_of(member).to_json())
    assert_array_equal(again.members[0].centers, centers, strict=True)
    member["centers"][5].pop()
    with pytest.raises(InvalidInputError, match="2999 to 3000 values"):
        descriptor_of(member)


@pytest.mark.parametrize("start", [b"[", b'{"format":1,"info":{"a":[', b'{"members":[['])
def test_a_flood_of_values_is_refused_unparsed(start):
    text = start + b"[]," * 2_200_000

    def refuse():
        with pytest.raises(InvalidInputError, match="far too long"):
            fernery.Descriptor.from_json(text)

    refuse()
    assert peak_bytes(refuse) < 1 << 20


def test_a_short_file_cannot_ask_for_much_memory():
    member = random_member(np.random.default_rng(0), "fern", 24, (3, 3)) | {"codebook": [[0] * 24]}
    with pytest.raises(InvalidInputError, match="FERNERY_MAX_MODEL_BYTES"):
        descriptor_of(*[member] * 20)


def test_a_forest_that_could_not_be_imported_is_not_learned(monkeypatch):
    assert Settings.model_fields["max_model_bytes"].default == MAX_MODEL_BYTES
    with pytest.raises(LimitError, match="FERNERY_MAX_MODEL_BYTES"):
        fernery.train(objective="random", depth=16, trees=1024)
    monkeypatch.setenv("FERNERY_MAX_MODEL_BYTES", str(4 << 30))
    PatchSpec(objective="random", depth=16, trees=1024).check(None)


@pytest.mark.parametrize("tests", ["pair", "center", "trio", "filter"])
@pytest.mark.parametrize(("support", "color"), [(3, False), (31, True)])
def test_the_estimate_of_a_file_is_no_less_than_the_file(tests, support, color):
    options = {"objective": "random", "tests": tests, "support": support, "color": color}
    growth = len(fernery.train(trees=2, **options).to_json())
    growth -= len(fernery.train(**options).to_json())
    estimated = PatchSpec(trees=2, **options)._file_bytes - PatchSpec(**options)._file_bytes
    assert growth <= estimated < 1.25 * growth


@pytest.fixture(scope="module")
def nearest():
    images = list(noise(40, 40, 40))
    return fernery.fit_classifier(images, [0, 1] * 20, descriptor="lbp-8-1", method="nn", grid=12)


def test_a_classifier_is_used_where_it_lies_in_its_file(nearest):
    data = nearest.to_bytes()
    assert peak_bytes(lambda: fernery.Classifier.from_bytes(data)) < 0.2 * len(data)
    assert_array_equal(np.load(io.BytesIO(data))["vectors"], nearest.head.vectors)


def test_a_classifier_file_need_not_be_aligned_but_must_be_whole(nearest):
    with zipfile.ZipFile(io.BytesIO(nearest.to_bytes())) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for padding in range(4):
        members["classifier.json"] = json.dumps(json.loads(members["classifier.json"])).encode()
        members["classifier.json"] += b" " * padding
        data = bytearray(zipped(members, zipfile.ZIP_STORED))
        loaded = fernery.Classifier.from_bytes(bytes(data))
        assert loaded.predict_one(noise(40, 40)) == nearest.predict_one(noise(40, 40))
    data[len(data) // 2] ^= 1
    with pytest.raises(InvalidInputError, match="checksum"):
        fernery.Classifier.from_bytes(bytes(data))
