"""A step away from the training images: other sizes, colours and kinds of label."""

import numpy as np
import pytest
from scipy import ndimage

import fernery
from fernery.errors import InvalidInputError
from fernery.estimators import ImageClassifier
from fernery.learning.classify import survey
from tests.classify.makers import crops, drawn, stripes, to_bytes


def surface(side):
    """Classes that differ in grain alone."""

    def make(label, rng):
        values = ndimage.gaussian_filter(rng.normal(size=(side, side)), 0.8 * 2**label)
        return to_bytes(128 + 35 * values / values.std())

    return make


@pytest.mark.parametrize("side", [16, 96])
def test_a_picture_of_another_size_keeps_its_grain(side, monkeypatch):
    monkeypatch.setattr(survey, "_MAX_AREA", 80 * 80)  # so that 96 is shrunk, as 16 is enlarged
    fitted = fernery.fit_classifier(*drawn(surface(side), 3, 8), grid=1)
    assert fitted.info["choice"]["zoom"] != 1
    for other in (4 * side, max(side // 2, 16)):
        images, labels = drawn(surface(other), 3, 3, seed=1)
        assert fitted.predict(images).tolist() == labels.tolist()
        evidence = fitted.evidence(images[0])
        assert evidence.map.shape == (other, other)
        assert evidence.map.sum() == pytest.approx(evidence.score, abs=1e-3)


def tinted(images, gains):
    return [to_bytes(image[..., None] * np.array(gains)) for image in images]


@pytest.mark.parametrize("options", [{"grid": 1}, {"descriptor": "lbp-8-1", "method": "nn-chi2"}])
@pytest.mark.parametrize("gains", [(1, 1, 1), (1, 0.7, 0.5)])
def test_a_colour_that_training_never_showed_is_not_familiar(gains, options):
    (images, labels), (later, _) = drawn(stripes, 2, 8), drawn(stripes, 2, 10, seed=1)
    fitted = fernery.fit_classifier(tinted(images, gains), labels, **options)
    luma = np.dot(gains, (0.299, 0.587, 0.114))

    def familiar(gains):
        return np.mean([found.familiar for found in fitted.predictions(tinted(later, gains))])

    assert familiar(gains) >= 0.8
    assert familiar(np.multiply((0.7, 1.13, 1.1), luma)) == 0


def test_classes_that_were_left_out_are_strangers():
    (images, labels), (later, truth) = crops(12), crops(20, seed=2)
    fitted = fernery.fit_classifier(images[12:], labels[12:], grid=1)
    familiar = np.array([found.familiar for found in fitted.predictions(later)])
    assert familiar[truth != "brick"].mean() > 0.8
    assert familiar[truth == "brick"].mean() < 0.1


@pytest.mark.parametrize("names", [[10, 2], [2.5, -1.0], [True, False], [(1, "b"), (1, "a")]])
def test_labels_keep_their_type_and_order_everywhere(names):
    images, labels = drawn(stripes, 2, 3)
    given = [names[label] for label in labels]
    fitted = fernery.fit_classifier(images, given, descriptor="lbp-8-1", method="nn-l1")
    found = fitted.predict_one(images[0])
    assert fitted.classes == [*found.scores] == [*fitted.info["accuracy"]["recall"]] == names[::-1]
    assert repr(found.label) == repr(found.neighbors[0].label) == repr(names[0])
    assert fitted.scores(images[:1]).argmax() == 1
    assert fitted.predict(images).tolist() == given
    assert fernery.evaluate(images, given, ["lbp-8-1"]).classes == names[::-1]
    if not isinstance(names[0], tuple):
        loaded = fernery.Classifier.from_bytes(fitted.to_bytes())
        assert (loaded.predict_one(images[0]), loaded.info) == (found, fitted.info)


@pytest.mark.parametrize("missing", [None, np.nan, np.float32("nan"), ""])
def test_a_missing_label_or_group_is_none(missing):
    images, _ = drawn(stripes, 2, 4)
    labels = [1, 1, 1, missing, 2, 2, 2, missing]
    fitted = ImageClassifier("lbp-8-1").fit(images, labels, groups=[missing] * 8)
    assert fitted.classes_.tolist() == [1, 2]
    assert fitted.classifier_.info["accuracy"]["specimens"] == 6
    spec = {"patches": 500, "depth": 2}
    assert fernery.train(images, labels, objective="gain", **spec).info["data"]["images"] == 6
    assert fernery.train(images, labels, **spec).info["data"]["images"] == 8


@pytest.mark.parametrize(
    ("labels", "message"),
    [([1, "1", 2, 2], "look alike"), (np.eye(4), "one value an image"), ([[1]] * 4, "not a list")],
)
def test_labels_that_can_be_read_two_ways_are_refused(labels, message):
    with pytest.raises(InvalidInputError, match=message):
        fernery.fit_classifier(drawn(stripes, 2, 2)[0], labels)
