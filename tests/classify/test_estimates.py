"""Nothing that scores an image has seen it, its label, its group or a copy of it."""

import json
from dataclasses import replace

import numpy as np
import pytest

import fernery
from benchmarks import coverage
from fernery.errors import InvalidInputError
from fernery.learning.classify.units import Units
from fernery.learning.examples import Examples
from tests.classify.makers import drawn, noise, recompressed, stripes, to_bytes

GAIN = {"objective": "gain", "support": 5, "depth": 10, "patches": 40_000, "trees": 2}


def accuracy(images, labels, **options):
    return fernery.fit_classifier(images, labels, **{"descriptor": "lbp-8-1"} | options).info[
        "accuracy"
    ]


@pytest.fixture(scope="module")
def overfitted():
    images, labels = drawn(noise, 4, 10)
    return images, labels, fernery.train(images, labels, **GAIN)


def rewritten(descriptor, edit):
    fields = json.loads(descriptor.to_json())
    edit(fields)
    return fernery.Descriptor.from_json(json.dumps(fields))


@pytest.mark.parametrize("edit", [lambda _: None, lambda fields: fields.pop("seen")])
@pytest.mark.parametrize("change", [np.asarray, lambda image: recompressed(image, 98)])
def test_a_descriptor_that_saw_the_labels_is_learned_again(overfitted, edit, change, tmp_path):
    images, labels, descriptor = overfitted
    images, labels = list(map(change, images[1:])), labels[1:]
    rewritten(descriptor, edit).save(tmp_path / "gain.json")
    found = accuracy(images, labels, descriptor=tmp_path / "gain.json", method="ridge")
    assert found["low"] < 0.25 < found["high"]
    [entry] = fernery.evaluate(images, labels, [tmp_path / "gain.json"], method="lda").descriptors
    assert entry.relearned
    assert entry.accuracy.mean < 0.5


def test_one_that_cannot_be_learned_again_gives_no_estimate(overfitted, tmp_path):
    images, labels, descriptor = overfitted
    rewritten(descriptor, lambda fields: fields.pop("info")).save(tmp_path / "gain.json")
    found = accuracy(images, labels, descriptor=tmp_path / "gain.json", method="ridge")
    assert found["estimate"] is None
    assert "has seen these images" in found["reason"]
    with pytest.raises(InvalidInputError, match="has learned from these images"):
        fernery.evaluate(images, labels, [tmp_path / "gain.json"])


def test_one_from_other_images_is_used_as_it_is(overfitted, tmp_path):
    overfitted[2].save(tmp_path / "gain.json")
    result = fernery.evaluate(*drawn(noise, 4, 5, seed=1), [tmp_path / "gain.json"])
    assert not result.descriptors[0].relearned


def test_mirrored_and_turned_copies_do_not_flatter():
    images, labels = drawn(noise, 2, 12)
    images = [copy for image in images for copy in (image, image[:, ::-1], np.rot90(image))]
    found = accuracy(images, labels.repeat(3), descriptor=None, grid=1)
    assert found["low"] < 0.5 < found["high"]
    assert found["specimens"] == 24


def specimens(count, shots, seed=0):
    """Each has a pattern of its own, which says nothing of its label."""
    rng = np.random.default_rng(seed)
    tiles = [np.tile(rng.normal(128, 40, (3, 3)), (11, 11))[:32, :32] for _ in range(count)]
    images = [to_bytes(tile + rng.normal(0, 25, (32, 32))) for tile in tiles for _ in range(shots)]
    return images, np.arange(count).repeat(shots)


def test_a_class_of_one_group_is_unproven_and_the_others_keep_theirs():
    images, groups = specimens(21, 3)
    labels = np.where(groups == 20, "lone", np.where(groups % 2, "a", "b"))
    assert accuracy(images, labels)["estimate"] > 0.9
    found = accuracy(images, labels, groups=groups)
    assert found["low"] < 0.5
    assert (found["unproven"], found["recall"]["lone"]) == (["lone"], None)
    assert "'lone'" in found["reason"]


@pytest.mark.parametrize("protocol", ["kfold", "random", "drawn"])
def test_every_protocol_keeps_groups_together(protocol):
    images, groups = specimens(41, 4)
    labels = np.where(groups == 40, 2, groups % 2)
    result = fernery.evaluate(images, labels, ["lbp-8-1"], groups=groups, protocol=protocol)
    [entry] = result.descriptors
    assert entry.estimate.low < 0.5
    assert entry.estimate.unproven == [2]


def test_one_group_a_class_gives_a_model_and_no_estimate():
    images, labels = drawn(stripes, 2, 5)
    fitted = fernery.fit_classifier(images, labels, groups=labels, descriptor="lbp-8-1")
    assert fitted.predict(images).tolist() == labels.tolist()
    assert fitted.info["accuracy"]["estimate"] is None
    assert "one group" in fitted.info["accuracy"]["reason"]


def test_the_interval_counts_specimens():
    images, labels = drawn(stripes, 2, 60)
    few, many = (accuracy(images, labels, groups=g) for g in (np.arange(120) // 20, None))
    assert few["estimate"] == many["estimate"] == 1
    assert (few["specimens"], many["specimens"]) == (6, 120)
    assert few["low"] < 0.62 < 0.95 < many["low"]


@pytest.mark.parametrize("spread", [0, 30])
def test_classes_that_look_the_same_score_no_more_than_guessing(spread):
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2], [60, 10, 10])
    images = [to_bytes(rng.normal(60 + index, spread, (24, 24))) for index in rng.permutation(80)]
    found = accuracy(images, labels)
    assert found["estimate"] <= 0.77
    assert found["baseline"] == 0.75


def test_a_rare_class_that_is_missed_shows():
    images, _ = drawn(noise, 1, 60)
    found = accuracy(images, ["good"] * 57 + ["bad"] * 3)
    assert found["recall"]["bad"] < 0.4
    assert found["balanced_accuracy"] == pytest.approx(
        np.mean([*found["recall"].values()]), abs=1e-3
    )
    assert found["baseline"] == 0.95


def units(labels, keys=None, **known):
    keys = keys or list(map(str, range(len(labels))))
    found = Units.of(Examples(len(labels), None, list(labels), known_keys=keys, **known), None)
    return np.unique(found.specimens, return_inverse=True)[1].tolist(), found.proven.tolist()


def test_units_join_repeats_groups_and_pages():
    groups = ["g", "g", None, "h", None, None]
    assert units("aaabbb", list("uvwxyy"), groups=groups) == ([0, 0, 1, 2, 3, 3], [True, True])
    assert units("aaabbb", groups=list("ggghij")) == ([0, 0, 0, 1, 2, 3], [False, True])
    # The pages of b are all that it has, and a file of several classes is a whole set.
    assert units("aaaabb", pages_of=[0, 0, 1, 1, 2, 2])[0] == [0, 0, 1, 1, 2, 3]
    assert units("aabb", pages_of=[0, 0, 0, 0])[0] == [0, 1, 2, 3]


def test_a_fixed_scene_is_not_one_specimen():
    rng = np.random.default_rng(0)
    scene = rng.normal(128, 40, (48, 48))
    examples = Examples.from_arrays([to_bytes(rng.normal(scene, 2)) for _ in range(6)], "aaabbb")
    assert len(set(examples.copies.near)) == 1
    assert len(set(Units.of(examples, examples.copies).specimens)) == 6
    one_class = replace(examples, labels=["a"] * 6)
    assert Units.of(one_class, examples.copies).proven.tolist() == [False]
    assert Units.of(replace(one_class, groups=list("uuvvww")), examples.copies).proven.tolist() == [
        True
    ]


@pytest.mark.parametrize(
    ("runs", "ways"),
    [(4, coverage.WAYS[3:]), pytest.param(12, coverage.WAYS, marks=pytest.mark.slow)],
)
def test_with_random_labels_the_interval_covers_chance(runs, ways):
    found = coverage.judged([coverage.estimate(w, seed) for w in ways for seed in range(runs)])
    covers, _, above_guessing, excess = found.mean(axis=0)
    assert len(found) > 0.9 * runs * len(ways)
    assert covers >= 0.9
    assert above_guessing <= 0.05
    assert abs(excess) < 0.04
