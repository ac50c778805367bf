import tracemalloc

import numpy as np
import pytest

import fernery
from fernery.engine.threads import thread_map
from fernery.errors import InvalidInputError
from fernery.images.raster import Raster
from fernery.learning.examples import Examples
from fernery.learning.progress import silent
from fernery.learning.quantizers import spec as spec_module
from fernery.learning.quantizers.spec import QuantizerSpec
from fernery.learning.training import assemble, learn

METHODS = ["image", "patch", "kmeans"]


def train(images, labels=None, **spec):
    return fernery.train(images, labels, **{"kind": "quantizer", "trees": 2, "leaves": 6} | spec)


def test_new_images_are_nearest_to_their_own_class(quantizer, stripes):
    images, labels = stripes
    known, turned = (
        quantizer.histograms(images),
        quantizer.histograms(i[::-1, ::-1] for i in images),
    )
    nearest = abs(turned[:, None] - known).sum(axis=2).argmin(axis=1)
    assert [labels[index] for index in nearest] == labels


@pytest.mark.parametrize(
    ("spec", "images", "members"),
    [
        ({}, 18, 6),
        ({}, 12, 2),
        ({"per_class": False}, 18, 2),
        ({"method": "patch", "per_class": False}, 18, 2),
        ({"method": "kmeans"}, 18, 2),
    ],
)
def test_there_is_a_forest_for_each_class_by_default(stripes, spec, images, members):
    quantizer = train(stripes[0][:images], stripes[1][:images], **spec)
    assert [usage["used"] for usage in quantizer.info["usage"]] == [6] * members
    maps = {quantizer.codes(stripes[0][0], member).tobytes() for member in range(members)}
    assert len(maps) > 1


@pytest.mark.parametrize("method", METHODS)
def test_order_threads_and_workers_change_nothing(stripes, method, monkeypatch):
    monkeypatch.setattr(spec_module, "_PART_LEAVES", 8)
    spec = QuantizerSpec(method=method, trees=2, leaves=6)
    backwards = Examples.from_arrays(stripes[0][::-1], stripes[1][::-1])
    count = spec.part_count(backwards)
    assert count > 1
    parts = thread_map(lambda part: spec.learn_part(backwards, part, silent), range(count)[::-1])
    whole = learn(spec, Examples.from_arrays(*stripes))
    assert assemble(spec, backwards, parts[::-1]).to_json() == whole.to_json()
    reseeded = learn(spec.model_copy(update={"seed": 1}), backwards)
    assert not np.array_equal(reseeded.histograms(stripes[0]), whole.histograms(stripes[0]))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("width", [1, 3, 1500])
def test_own_features_of_any_width(method, width):
    rng = np.random.default_rng(0)
    labels = [0, 1] * 3
    arrays = [rng.normal(3 * label, size=(rng.integers(1, 90), width)) for label in labels]
    quantizer = train(list(map(fernery.Features, arrays)), labels, method=method)
    named = train(arrays, labels, method=method, features="own")
    histograms = quantizer.histograms(arrays)
    np.testing.assert_array_equal(named.histograms(arrays), histograms)
    assert not quantizer.reads_pixels
    assert histograms[0] @ histograms[2] > histograms[0] @ histograms[1]


@pytest.mark.parametrize("method", METHODS)
def test_blank_images_still_make_a_whole_quantizer(method, stripes):
    blanks = [np.full((32, 32), level, np.uint8) for level in range(4)]
    histogram = train(blanks, "aabb", method=method).histogram(stripes[0][0])
    np.testing.assert_allclose(histogram.reshape(2, 6).sum(axis=1), 1, rtol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_memory_follows_the_sample_and_not_the_dataset(method, stripes):
    def peak(count):
        keys, labels = [f"{i:012x}" for i in range(count)], ["a", "b"] * (count // 2)
        images = Examples(
            count, lambda i, _: Raster(stripes[0][i % 18].copy()), labels, known_keys=keys
        )
        tracemalloc.start()
        learn(QuantizerSpec(method=method, trees=1, leaves=4, samples=10_000), images)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(2000) < 1.5 * peak(200)


def test_progress_names_its_stages(stripes):
    seen = []
    train(*stripes, progress=lambda fraction, stage: seen.append((fraction, stage)))
    assert 0 <= min(seen)[0] < max(seen)[0] <= 1
    assert (min(seen)[1], max(seen)[1]) == ("sampling local features", "growing trees")


@pytest.mark.parametrize(
    ("labels", "spec", "cause"),
    [
        (None, {}, "no labels"),
        (None, {"method": "patch"}, "no labels"),
        ("a" * 18, {}, "only 'a'"),
        ("a" * 17 + "b", {}, "'b' has one"),
        ("aabbccddeeffgghhii", {"leaves": 2000}, "1024 leaves"),
        (range(18), {"method": "patch", "trees": 1000}, "18,000 members"),
        (None, {"method": "kmeans", "patch": 64}, "64x64"),
        (None, {"method": "kmeans", "patch": 15}, "multiples of 4"),
    ],
)
def test_what_cannot_be_learned_is_refused(stripes, labels, spec, cause):
    with pytest.raises(InvalidInputError, match=cause):
        train(stripes[0], labels, **spec)


def test_features_of_another_width_are_named():
    arrays = [np.ones((5, 3)), np.zeros((5, 3)), np.ones((5, 3)) * 2, np.ones((5, 4))]
    examples = Examples.from_arrays(arrays, "aabb", names=["1.npy", "2.npy", "3.npy", "4.npy"])
    with pytest.raises(InvalidInputError, match=r"4\.npy: Expected N x 3"):
        learn(QuantizerSpec(features="own"), examples)


def test_only_quantizers_take_features():
    features = fernery.Features(np.zeros((20, 20)))
    with pytest.raises(InvalidInputError, match="Only quantizers"):
        fernery.load("lbp-8-1").histogram(features)
    with pytest.raises(InvalidInputError, match="holds local features"):
        fernery.train([features])


def test_one_image_too_small_for_a_patch_is_named(stripes):
    images = [*stripes[0][:3], stripes[0][3][:20]]
    examples = Examples.from_arrays(images, "aabb", names=["1.png", "2.png", "3.png", "4.png"])
    with pytest.raises(InvalidInputError, match=r"4\.png: The image is 20x56 .* 32x32"):
        learn(QuantizerSpec(), examples)
