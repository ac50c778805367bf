"""The classifier with no options, on sets that each need a different choice."""

import numpy as np
import pytest
from scipy import ndimage

import fernery
from fernery.learning.classify import batched
from tests.classify.makers import drawn, noise, samples, stripes, to_bytes


def brightness(label, rng):
    return to_bytes(rng.normal(70 + 100 * label, 10, (32, 32)))


def hue(label, rng):
    """Red or green, at one luma."""
    return to_bytes(rng.normal([[159, 100, 100], [100, 130, 100]][label], 10, (32, 32, 3)))


def place(label, rng):
    """A striped band on the left or the right: only place, unmirrored, tells them apart."""
    image, band = noise(label, rng), slice(6 + 12 * label, 14 + 12 * label)
    image[:, band] = stripes(1, rng)[:, band]
    return image


def grain(label, rng):
    return ndimage.gaussian_filter(rng.normal(size=(32, 32)), [0.5, 1.5][label])


def twelve_bits(label, rng):
    return (2000 + 20 * grain(label, rng)).astype(np.uint16)


def heights(label, rng):
    return -500 + 1e3 * grain(label, rng)


@pytest.mark.parametrize(
    ("make", "classes", "choice"),
    [
        (stripes, 4, {"symmetry": "none"}),
        (brightness, 2, {"forest": "thresholds and brightness"}),
        (hue, 2, {"color": True}),
        (place, 2, {"symmetry": "none", "grid": "4x4"}),
        (twelve_bits, 2, {"grid": "1x1"}),
        (heights, 2, {"grid": "1x1"}),
    ],
)
def test_it_finds_what_tells_the_classes_apart(make, classes, choice):
    classifier = fernery.fit_classifier(*drawn(make, classes, 5))
    images, labels = drawn(make, classes, 10, seed=1)
    assert np.mean(classifier.predict(images) == labels) >= 0.95
    assert choice.items() <= classifier.info["choice"].items()


def test_textures_are_known_when_turned_and_relit(textures):
    images, labels = samples("test")
    changed = [to_bytes(0.8 * ndimage.rotate(i, 60, reshape=False, mode="reflect")) for i in images]
    assert textures.predict(images).tolist() == labels
    assert np.mean(textures.predict(changed) == labels) >= 0.9
    assert textures.info["accuracy"]["low"] < textures.info["accuracy"]["estimate"]


def test_two_images_a_class_are_enough():
    images, labels = drawn(stripes, 2, 10, seed=1)
    assert np.array_equal(fernery.fit_classifier(*drawn(stripes, 2, 2)).predict(images), labels)


def test_the_estimate_is_at_chance_on_noise_even_with_repeats():
    images, labels = drawn(noise, 3, 20)
    accuracy = fernery.fit_classifier(images * 2, np.tile(labels, 2), grid=1).info["accuracy"]
    assert 0.15 < accuracy["estimate"] < 0.5


def test_a_group_is_held_out_together():
    scenes, labels = drawn(noise, 2, 10)
    shots = [np.roll(scene, (shift, shift), (0, 1)) for scene in scenes for shift in (0, 10, 20)]

    def estimate(**groups):
        options = {"descriptor": "lbp-8-1", "method": "ridge"} | groups
        return fernery.fit_classifier(shots, labels.repeat(3), **options).info["accuracy"]

    assert estimate()["estimate"] > 0.9
    assert estimate(groups=np.arange(20).repeat(3))["estimate"] < 0.8


def test_the_order_of_the_images_changes_nothing():
    images, labels = drawn(stripes, 2, 3)
    forward, backward = (fernery.fit_classifier(images[::s], labels[::s]) for s in (1, -1))
    assert np.array_equal(forward.scores(images), backward.scores(images))


def test_more_images_than_one_batch_holds(monkeypatch):
    monkeypatch.setattr(batched, "_MAX_ROWS", 64)
    classifier = fernery.fit_classifier(*drawn(stripes, 2, 70), grid=1)
    images, labels = drawn(stripes, 2, 10, seed=1)
    assert np.array_equal(classifier.predict(images), labels)
    assert classifier.info["accuracy"]["estimate"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(("name", "floor"), [("kth-tips", 0.915), ("usptex", 0.975), ("orl", 0.93)])
def test_accuracy_floors(test_data, name, floor):
    from benchmarks.image_sets import read_set

    train, test = (read_set(test_data / f"data/{name}-{p}.zip", True) for p in ("train", "test"))
    assert np.mean(fernery.fit_classifier(*train).predict(test[0]) == test[1]) >= floor
