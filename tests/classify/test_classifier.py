import io
import json
import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import fernery
from fernery.errors import InvalidInputError, LimitError
from fernery.learning.classify import Classifier, ClassifierSpec, overlay
from fernery.learning.classify.features import Block
from fernery.learning.classify.forests import Layout, Nursery
from fernery.learning.classify.heads import Linear
from tests.classify.makers import crops, drawn, noise, samples, stripes

TRAIN, (IMAGES, LABELS) = samples("train"), samples("test")


def quick(images, labels, **options):
    return fernery.fit_classifier(images, labels, **{"descriptor": "lbp-8-1-u2"} | options)


@pytest.mark.parametrize("method", ["auto", "ridge", "lda", "Linear SVM", "nn", "chi-square"])
@pytest.mark.parametrize("classes", [2, 4])
def test_every_method_learns_and_survives_its_file(method, classes, tmp_path):
    classifier = quick(*drawn(stripes, classes, 4), method=method)
    images, labels = drawn(stripes, classes, 5, seed=1)
    assert np.array_equal(classifier.predict(images), labels)
    classifier.save(tmp_path / "model.npz")
    loaded = fernery.load_classifier(tmp_path / "model.npz")
    assert loaded.predict_one(images[0]) == classifier.predict_one(images[0])
    assert np.array_equal(loaded.predict(images), labels)


def test_a_designed_classifier_survives_its_file_and_pickle(textures):
    data = textures.to_bytes()
    for copy in (Classifier.from_bytes(data), pickle.loads(pickle.dumps(textures))):
        assert np.array_equal(copy.scores(IMAGES), textures.scores(IMAGES))
        assert copy.to_bytes() == data
    assert np.load(io.BytesIO(data), allow_pickle=False)["weights"].shape[0] == 3


@pytest.mark.parametrize("names", [[10, 2], [True, False], [0.5, 1.5], ["b", "a"]])
def test_labels_come_back_as_they_were_given(names):
    images, labels = drawn(stripes, 2, 3)
    found = quick(np.stack(images), np.array(names)[labels]).predict(np.stack(images[2:4]))
    assert found.tolist() == names
    assert found.dtype == np.array(names).dtype


def test_local_features_of_the_users_own():
    def features(label, rng):
        return fernery.Features(rng.normal(label, 1, (rng.integers(30, 60), 6)))

    classifier = fernery.fit_classifier(*drawn(features, 2, 6))
    arrays, labels = drawn(features, 2, 5, seed=1)
    assert np.array_equal(classifier.predict(arrays), labels)


def test_nearest_neighbours_are_named(nearest):
    neighbors = nearest.predict_one(TRAIN[0][9]).neighbors
    assert (neighbors[0].file, neighbors[0].label) == ("images[9]", TRAIN[1][9])
    assert 0 == neighbors[0].distance < neighbors[1].distance <= neighbors[4].distance


@pytest.mark.parametrize("kind", ["textures", "nearest"])
def test_a_stranger_gets_no_label_only_with_a_threshold(kind, request):
    classifier = request.getfixturevalue(kind)
    strangers = [np.full((64, 64), 90, np.uint8), stripes(0, np.random.default_rng(0))]
    assert None not in classifier.predict(strangers).tolist()
    wary = replace(classifier, reject_below=0.5)
    assert wary.predict(strangers).tolist() == [None, None]
    known, labels = crops(20)  # new crops of the parts that the training tiles came from
    assert np.mean(wary.predict(known) == labels) >= 0.8
    assert wary.predict_one(strangers[0], reject_below=0).label is not None


def test_other_depths_and_colour_copies_score_alike(textures):
    image = IMAGES[0]
    copies = [image, image.astype(np.uint16) * 257, image / 255, np.dstack([image] * 3)]
    scores = textures.scores(copies)
    assert (scores == scores[0]).all()


@pytest.mark.parametrize("shape", [(64, 64), (20, 150)])
def test_evidence_sums_to_the_score(textures, shape):
    image = np.tile(IMAGES[0], (1, 3))[: shape[0], : shape[1]]
    prediction = textures.predict_one(image)
    assert textures.evidence(image).label == prediction.label
    for label, score in prediction.scores.items():
        evidence = textures.evidence(image, label)
        assert (evidence.map.shape, evidence.score) == (shape, score)
        assert evidence.map.sum() == pytest.approx(score, abs=1e-3)


@pytest.mark.parametrize(
    "options",
    [{"pyramid": "1x1,2x3"}, {"cell": 12, "border": "reflect"}, {"norm": "none", "method": "svm"}],
)
def test_evidence_sums_to_the_score_under_any_pooling(options):
    images, labels = drawn(stripes, 2, 3)
    evidence = quick(images, labels, **options).evidence(images[0], 1)
    assert evidence.map.sum() == pytest.approx(evidence.score, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("layout", [Layout(2, (4, 4), 0.3, True), Layout(1, (2, 3), 0.1)])
def test_evidence_and_file_of_overlapping_cells_colour_and_sift(textures, layout):
    nursery = Nursery(IMAGES, 60, 0)
    blocks = (*nursery.blocks("thresholds and colour", layout), nursery.quantizer(layout))
    length = sum(map(Block.length, blocks))
    weights = np.random.default_rng(0).normal(size=(3, length)).astype(np.float32)
    classifier = replace(
        textures,
        extractor=replace(textures.extractor, blocks=blocks),
        head=Linear(weights, textures.head.bias),
        familiarity=textures.familiarity._replace(signs=np.sign(weights[0])),
    )
    evidence = Classifier.from_bytes(classifier.to_bytes()).evidence(IMAGES[0])
    assert evidence.map.sum() == pytest.approx(classifier.scores(IMAGES[:1]).max(), abs=1e-2)


def test_evidence_points_at_the_class(textures):
    brick, gravel = IMAGES[LABELS.index("brick")], IMAGES[LABELS.index("gravel")]
    both = np.hstack([brick, gravel])
    evidence = textures.evidence(both, "brick").map
    assert evidence[:, :64].sum() > 0 > evidence[:, 64:].sum()
    picture = overlay(both, evidence).astype(int)
    redness = picture[..., 0] - picture[..., 2]
    assert redness[:, :64].mean() > 0 > redness[:, 64:].mean()


NOISE, _ = drawn(noise, 1, 4)


@pytest.mark.parametrize(
    ("images", "labels", "options", "message"),
    [
        (NOISE, "aaaa", {}, "at least two classes.*only the class 'a'"),
        (NOISE, None, {}, "no labels"),
        (NOISE, "aaab", {}, "two different images.*'b'"),
        ([*NOISE[:3], NOISE[2]], "aabb", {}, "two different images.*'b'"),
        ([*NOISE[:3], NOISE[3] * 9.0], "aabb", {}, "mix scales of levels"),
        (NOISE, "aab", {}, "4 images but 3 labels"),
        (NOISE, "aabb", {"method": "forest"}, "method"),
        (NOISE, "aabb", {"grid": 2, "cell": 8}, "only one of"),
        (NOISE, "aabb", {"grid": 40}, r"images\[\d\]: .*smallest size"),
        ([*NOISE[:3], NOISE[3][:20]], "aabb", {"cell": 8}, "of one size"),
    ],
)
def test_fitting_says_what_is_needed(images, labels, options, message):
    with pytest.raises(InvalidInputError, match=message):
        fernery.fit_classifier(images, labels, **options)


def test_vectors_that_cannot_be_held_are_refused_before_any_work():
    with pytest.raises(LimitError, match="fewer cells"):
        fernery.fit_classifier(NOISE, "aabb", grid=1000)


def test_predictions_say_what_is_wrong(textures, nearest):
    by_cell = quick(NOISE, "aabb", cell=8)
    for call, message in [
        (lambda: textures.predict(IMAGES[0]), "pass a list"),
        (lambda: textures.predict_one(IMAGES[0][:3]), "smallest size"),
        (lambda: textures.predict_one(IMAGES[0] * np.nan), "NaN"),
        (lambda: textures.evidence(IMAGES[0], "moss"), "no class 'moss'"),
        (lambda: nearest.evidence(IMAGES[0]), "no evidence maps"),
        (lambda: by_cell.predict_one(IMAGES[0]), "size that it was trained on"),
    ]:
        with pytest.raises(InvalidInputError, match=message):
            call()


def test_pooling_may_be_nested():
    assert ClassifierSpec(pooling={"grid": "2x3"}) == ClassifierSpec(grid=(2, 3))


def altered(classifier, edit, compression=zipfile.ZIP_STORED):
    data = classifier.to_bytes()
    members = dict(np.load(io.BytesIO(data)))
    header = json.loads(members.pop("classifier.json"))
    edit(header, members)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        archive.writestr("classifier.json", json.dumps(header))
        for name, array in members.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)
    return file.getvalue()


@pytest.mark.parametrize(
    "edit",
    [
        lambda header, _: header.update(format=3),
        lambda header, _: header.update(canvas=None),
        lambda header, _: header["classes"].pop(),
        lambda header, _: header["blocks"].pop(),
        lambda header, _: header["blocks"][0]["pooling"].update(norm="l1"),
        lambda header, _: header["blocks"][0]["descriptor"]["members"][0].update(support=[5, 9]),
        lambda _, arrays: arrays.pop("bias"),
        lambda _, arrays: arrays["weights"].fill(np.nan),
        lambda _, arrays: arrays["owners"].fill(7),
        lambda _, arrays: arrays.update(bias=np.array([{}, {}, {}])),
    ],
)
def test_a_damaged_file_is_refused(textures, edit):
    with pytest.raises(InvalidInputError) as refusal:
        Classifier.from_bytes(altered(textures, edit))
    assert refusal.value.code == "invalid_model"


def test_only_a_whole_uncompressed_file_is_read(textures):
    intact = altered(textures, lambda *_: None)
    assert Classifier.from_bytes(intact).classes == textures.classes
    for data in (b"", intact[:-99], altered(textures, lambda *_: None, zipfile.ZIP_DEFLATED)):
        with pytest.raises(InvalidInputError, match="not a classifier file"):
            Classifier.from_bytes(data)
