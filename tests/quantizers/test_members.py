import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fernery import Descriptor, Features, dense_sift
from fernery.errors import InvalidInputError
from tests.quantizers import naive

SIFT = {"patch": [16], "step": 8}
TREE = {
    "structure": "vector_tree",
    "source": SIFT,
    "leaves": [0, 1],
    "dimensions": [5, 127],
    "thresholds": [30, 40],
}
WORDS = {"structure": "kmeans", "source": {"width": 2}, "centers": [[0, 0], [1, 1]]}


def imported(*members):
    return Descriptor.from_json(json.dumps({"format": 1, "members": members}))


@given(st.integers(0, 99), st.sampled_from([2, 9, 256, 300]), st.integers(1, 200), st.booleans())
def test_trees_equal_a_walk_from_the_root(seed, leaves, count, own):
    rng = np.random.default_rng(seed)
    width, unit = (7, 0.25) if own else (128, 1)
    vectors = rng.choice([0, 1, 127, 128, 255], (count, width)) * unit
    splits = {
        "leaves": rng.integers(np.arange(1, leaves)).tolist(),
        "dimensions": rng.integers(width, size=leaves - 1).tolist(),
        "thresholds": (rng.choice([0, 1, 127, 128, 255], leaves - 1) * unit).tolist(),
    }
    tree = imported(TREE | splits | {"source": {"width": width} if own else SIFT})
    codes = tree.codes(Features(vectors))
    assert codes.dtype == (np.uint8 if leaves <= 256 else np.uint16)
    assert codes.ravel().tolist() == [naive.leaf_of(v, *splits.values()) for v in vectors]


@given(st.integers(0, 99), st.integers(2, 300), st.integers(1, 40), st.sampled_from([1, 64, 2100]))
def test_a_word_is_the_first_of_the_nearest_centers(seed, words, width, count):
    rng = np.random.default_rng(seed)
    centers, vectors = (rng.integers(-3, 4, (n, width)) + 10**6 for n in (words, count))
    member = WORDS | {"source": {"width": width}, "centers": centers.tolist()}
    expected = ((centers**2).sum(axis=1) - 2 * vectors @ centers.T).argmin(axis=1)
    np.testing.assert_array_equal(imported(member).codes(vectors)[:, 0], expected)


def test_an_images_sift_gives_the_images_histogram(quantizer, stripes):
    image = stripes[0][0]
    vectors = dense_sift(image)
    for form in (vectors, Features(np.array(vectors, float)[::-1])):
        np.testing.assert_array_equal(quantizer.histogram(form), quantizer.histogram(image))


def test_a_blank_image_gives_a_finite_vector_of_full_length(quantizer):
    histogram = quantizer.histogram(np.full((40, 40), 7, np.uint8))
    np.testing.assert_array_equal(histogram.reshape(len(quantizer.members), 6).sum(axis=1), 1)


def test_cells_count_the_code_maps_of_every_size_under_a_mask(quantizer, stripes):
    image = np.tile(stripes[0][0], (7, 11))
    mask = np.random.default_rng(0).random(image.shape) < 0.5
    expected = np.zeros((len(quantizer.members), 2, 3, 6), int)
    for member, (codes, lattice) in quantizer.code_maps(image):
        patch = lattice.rows.span
        counted = mask[patch // 2 :: 8, patch // 2 :: 8][: len(codes), : codes.shape[1]]
        rows, columns = (
            np.arange(n + 1) * side // n for n, side in zip((2, 3), codes.shape, strict=True)
        )
        for r, c in np.ndindex(2, 3):
            cell = np.s_[rows[r] : rows[r + 1], columns[c] : columns[c + 1]]
            expected[member, r, c] += np.bincount(codes[cell][counted[cell]], minlength=6)
    counts = quantizer.histogram(image, grid=(2, 3), norm="none", mask=mask)
    np.testing.assert_array_equal(counts, expected.ravel())


@pytest.mark.parametrize("border", ["reflect", "edge", "wrap"])
@pytest.mark.parametrize("shape", [(43, 56), (3, 5)])
def test_a_border_centres_a_patch_on_every_step(stripes, border, shape):
    image, tree = stripes[0][0][: shape[0], : shape[1]], imported(TREE)
    codes = tree.codes(image, border=border)
    assert codes.shape == (-(-shape[0] // 8), -(-shape[1] // 8))
    padded = tree.codes(np.pad(image, (4 + 8, 32), border))
    np.testing.assert_array_equal(codes, padded[1:, 1:][: len(codes), : codes.shape[1]])


def test_export_and_pickle_change_nothing(quantizer, stripes):
    for copy in (Descriptor.from_json(quantizer.to_json()), pickle.loads(pickle.dumps(quantizer))):
        assert copy.to_json() == quantizer.to_json()
        np.testing.assert_array_equal(copy.histograms(stripes[0]), quantizer.histograms(stripes[0]))


@pytest.mark.parametrize(
    ("member", "cause"),
    [
        (TREE | {"leaves": [0, 2]}, "does not exist"),
        (TREE | {"leaves": [0]}, "one entry for each"),
        (TREE | {"dimensions": [0, 128]}, "dimension 128"),
        (TREE | {"dimensions": [0, -1]}, "dimensions"),
        (TREE | {"thresholds": [1, 256]}, "0 to 255"),
        (TREE | {"thresholds": [1, 0.5]}, "whole"),
        (TREE | {"source": {"patch": [18], "step": 8}}, "multiples of 4"),
        (TREE | {"source": {"patch": [16], "step": 0}}, "step"),
        (TREE | {"source": SIFT | {"width": 128}}, "or width"),
        (WORDS | {"centers": [[0, 0], [1]]}, "2 values"),
        (WORDS | {"centers": [[0, 0], [1, 1e39]]}, "centers"),
        (WORDS | {"centers": [[0, 0], [1, float("nan")]]}, "centers"),
    ],
)
def test_a_malformed_member_is_refused(member, cause):
    with pytest.raises(InvalidInputError, match=cause) as refusal:
        imported(member)
    assert refusal.value.code == "invalid_model"


@pytest.mark.parametrize(
    ("member", "array", "options", "cause"),
    [
        (TREE, np.zeros((15, 99)), {}, "smallest size .* is 16x16"),
        (
            TREE | {"source": {"patch": [8, 32], "step": 8}},
            np.zeros((32, 32)),
            {"grid": 5},
            "64x64",
        ),
        (TREE, Features(np.zeros((9, 64))), {}, "N x 128 .* 9 x 64"),
        (TREE, Features(np.full((9, 128), 0.1)), {}, "whole numbers"),
        (TREE, Features(np.zeros((9, 128))), {"grid": (2, 1)}, "no grid"),
        (WORDS, np.zeros((9, 3)), {}, "N x 2 .* 9 x 3"),
        (WORDS, np.zeros((0, 2)), {}, "at least one row"),
        (WORDS, np.full((9, 2), np.nan), {}, "NaN"),
    ],
)
def test_what_cannot_be_encoded_is_refused(member, array, options, cause):
    with pytest.raises(InvalidInputError, match=cause):
        imported(member).histogram(array, **options)


@pytest.mark.parametrize("border", ["valid", "wrap"])
def test_the_foreseen_size_of_a_code_map_is_enough(quantizer, stripes, border):
    for array in (stripes[0][0][:45, :50], dense_sift(stripes[0][0])):
        assert quantizer.codes(array, 1, border).nbytes <= quantizer.code_bytes(array.shape, 1)
