"""An image on another scale of levels is read right or refused, and a dark one is not refused."""

from functools import cache

import numpy as np
import pytest

import fernery
from fernery.errors import InvalidInputError
from fernery.images.raster import ReadOptions
from tests.classify.makers import crops, drawn, stripes

TRAIN, (IMAGES, LABELS) = crops(5, 48), crops(3, 48, seed=1)
SCALES = {
    "8 bits": (np.uint8, 255),
    "8 bits in 16": (np.uint16, 255),
    "10 bits": (np.uint16, 1023),
    "12 bits": (np.uint16, 4095),
    "16 bits": (np.uint16, 65000),
    "floats to 1": (np.float32, 1),
    "floats to 255": (np.float64, 255),
    "int32 to 4095": (np.int32, 4095),
}
SPEC = {"thresholds": True, "support": 3, "depth": 5, "patches": 3000}


def on(scale, images, gain=1):
    dtype, white = SCALES[scale]
    values = [image * (gain * white / 255) for image in images]
    return [(v if np.dtype(dtype).kind == "f" else np.rint(v)).astype(dtype) for v in values]


def levels_of(scale):
    return 0, 65535 if scale == "16 bits" else SCALES[scale][1]


@cache
def tree(scale, **options):
    learned = fernery.train(on(scale, TRAIN[0]), **SPEC, **options)
    return fernery.Descriptor.from_json(learned.to_json())


@cache
def classifier(scale):
    fitted = fernery.fit_classifier(on(scale, TRAIN[0]), TRAIN[1], grid=1)
    return fernery.Classifier.from_bytes(fitted.to_bytes())


def or_refused(call):
    try:
        return call()
    except InvalidInputError as refusal:
        assert refusal.code == "range_mismatch"
        assert "`levels`" in str(refusal)
        return None


def close(ours, theirs):
    """Rounding moves a response that equals its threshold, where a wrong scale moves most."""
    return abs(ours - theirs).sum(axis=1).mean() < 0.25


@pytest.mark.parametrize("learned", SCALES)
@pytest.mark.parametrize("given", SCALES)
def test_thresholds_read_any_scale_with_levels_and_never_misread_another_type(learned, given):
    descriptor, images = tree(learned), on(given, IMAGES)
    expected = descriptor.histograms(on(learned, IMAGES))
    assert close(descriptor.histograms(images, levels=levels_of(given)), expected)
    found = or_refused(lambda: descriptor.histograms(images))
    could_be_dark = SCALES[learned][0] == SCALES[given][0] and SCALES[learned] > SCALES[given]
    assert found is None or could_be_dark or close(found, expected)


@pytest.mark.parametrize("learned", ["8 bits", "12 bits", "16 bits", "floats to 255"])
def test_a_classifier_is_right_or_refuses(learned):
    expected = classifier(learned).predict(on(learned, IMAGES))
    assert np.mean(expected == LABELS) > 0.85
    for given in SCALES:
        images = on(given, IMAGES)
        stated = classifier(learned).predict(images, levels=levels_of(given))
        assert stated.tolist() == expected.tolist(), given
        for image, label in zip(images, expected, strict=True):
            found = or_refused(lambda image=image: classifier(learned).predict_one(image))
            assert found is None or found.label == label, given


@pytest.mark.parametrize("scale", SCALES)
def test_a_dark_frame_from_the_same_camera_is_not_refused(scale):
    for gain in (0.3, 0.05, 0.02, 0):
        assert tree(scale).histograms(on(scale, IMAGES, gain)).shape == (9, 32)


@pytest.mark.parametrize(("scale", "gain"), [("16 bits", 0.05), ("8 bits", 0.2)])
def test_a_very_dark_frame_is_labelled_but_never_familiar(scale, gain):
    found = classifier(scale).predictions(on(scale, IMAGES, gain))
    assert np.mean([prediction.label for prediction in found] == LABELS) > 0.85
    assert not any(prediction.familiar for prediction in found)


def test_a_refusal_gives_both_ranges():
    with pytest.raises(InvalidInputError, match=r"uint8 levels from 0 to 255.*from 0 to 4080"):
        tree("8 bits").codes(np.arange(256, dtype=np.uint16).reshape(16, 16) * 16)


def test_levels_given_in_training_hold_afterwards():
    dim = tree("10 bits", levels=(0, 4095))  # a 12-bit camera in poor light
    expected = dim.histograms(on("10 bits", IMAGES))
    assert close(dim.histograms(on("floats to 1", IMAGES, 0.25)), expected)


def test_levels_of_a_camera_that_was_dim_in_training_change_nothing():
    images = on("10 bits", IMAGES)
    found = tree("10 bits").histograms(images, levels="0-4095")
    assert np.array_equal(found, tree("10 bits").histograms(images))


def test_levels_far_below_the_image_are_refused():
    with pytest.raises(InvalidInputError, match="most of this image is far above"):
        tree("8 bits").codes(on("16 bits", IMAGES)[0], levels=(0, 4095))


@pytest.mark.parametrize(
    "pair",
    [("8 bits", "12 bits"), ("floats to 1", "floats to 255"), ("8 bits in 16", "16 bits")],
)
def test_a_set_that_mixes_scales_is_refused_by_name(pair):
    images = on(pair[0], TRAIN[0][:3]) + on(pair[1], TRAIN[0][3:])
    with pytest.raises(InvalidInputError, match=r"mix scales of levels: images\[[0-2]\]"):
        fernery.train(images, **SPEC)
    assert fernery.train(images, patches=500).levels is None  # signs need no scale


@pytest.mark.parametrize(("deep", "levels"), [("16 bits", None), ("12 bits", "0-4095")])
def test_a_set_of_known_scales_is_brought_to_one(deep, levels):
    images = on("8 bits", TRAIN[0][::2]) + on(deep, TRAIN[0][1::2])
    descriptor = fernery.train(images, levels=levels, **SPEC)
    assert close(descriptor.histograms(IMAGES), descriptor.histograms(on(deep, IMAGES)))


def test_rare_bright_classes_are_not_clipped():
    def camera(label, rng):
        return stripes(label % 2, rng).astype(np.uint16) * (100 if label > 1 else 10)

    images, labels = drawn(camera, 4, 60)
    kept = np.flatnonzero((labels < 2) | (np.arange(240) % 30 == 0))
    fitted = fernery.fit_classifier([images[i] for i in kept], labels[kept], grid=1)
    images, labels = drawn(camera, 4, 5, seed=1)
    assert fitted.predict(images).tolist() == labels.tolist()


def test_lqp_takes_its_threshold_in_the_images_own_levels():
    spec = {"kind": "lqp", "words": 32, "patches": 5000}
    shallow, deep = (fernery.train(on(s, TRAIN[0]), **spec) for s in ("8 bits", "12 bits"))
    ratio = deep.members[0].tests.thresholds / shallow.members[0].tests.thresholds
    assert ratio == pytest.approx(4095 / 255, rel=0.01)


def test_reading_with_levels_fills_the_type():
    pixels = np.array([[100, 1100, 2100, 2500]], np.int16)
    assert fernery.read_image(pixels, levels="100-2100").tolist() == [[0, 32768, 65535, 65535]]


@pytest.mark.parametrize("text", ["0-4095", " 0 - 4095 ", "0,4095", "0:4095", "0.0\u20134095"])
def test_levels_as_people_type_them(text):
    assert ReadOptions.of(text).levels == (0, 4095)


@pytest.mark.parametrize("levels", ["4095", "9-3", "a-b", (0, np.inf), (1, 2, 3), 12, "nan-1"])
def test_levels_that_make_no_sense(levels):
    with pytest.raises(InvalidInputError, match="as in 0-4095"):
        ReadOptions.of(levels)
