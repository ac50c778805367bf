import hashlib
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from benchmarks import vlfeat
from fernery import dense_sift
from fernery.engine.threads import thread_count
from fernery.errors import InvalidInputError
from tests.quantizers import naive

PHOTO = data.camera()[100:220, 180:330]


@given(
    st.sampled_from([4, 8, 12, 16, 20]), st.integers(1, 23), st.integers(0, 70), st.integers(0, 70)
)
def test_sift_equals_the_reference(patch, step, taller, wider):
    image = PHOTO[: patch + taller, : patch + wider]
    expected = naive.sift(image, patch, step).reshape(-1, 128)
    # Bytes are rounded down, and the kernel's arctangent is good to a tenth of a degree.
    difference = abs(dense_sift(image, patch, step) + 0.5 - expected)
    assert difference.max() < 3
    assert difference.mean() <= 0.5


@pytest.mark.skipif(vlfeat.LIBRARY is None, reason="VLFeat is not installed")
@pytest.mark.parametrize(("size", "step"), [(2, 3), (4, 4), (6, 8), (8, 5)])
def test_sift_agrees_with_vlfeat(size, step):
    ours = np.asarray(dense_sift(PHOTO, 4 * size, step), float)
    ours = ours.reshape(-1, (PHOTO.shape[1] - 4 * size) // step + 1, 128)
    # VLFeat centres its first bin on the corner, and continues gradients rather than pixels.
    shifted = PHOTO[size // 2 :, size // 2 :]
    peer = vlfeat.DenseSift(shifted.shape, size, step)
    theirs = np.minimum(512 * peer(shifted), 255).astype(int)[: len(ours), : ours.shape[1]]
    difference = abs(ours - theirs)[2:-2, 2:-2]
    assert difference.mean() < 0.5
    assert difference.max() <= 10  # its arctangent is off by up to 0.4 degrees


def test_the_grid_of_a_small_image():
    assert dense_sift(PHOTO[:64, :64], patch=16, step=8).shape == (49, 128)


def test_sizes_follow_one_another():
    apart = [dense_sift(PHOTO, patch) for patch in (8, 24)]
    np.testing.assert_array_equal(dense_sift(PHOTO, [8, 24]), np.concatenate(apart))


def test_the_bytes_are_the_same_on_every_cpu():
    image = (np.arange(90 * 70).reshape(90, 70) ** 2 // 7 % 251).astype(np.uint8)
    assert hashlib.sha256(dense_sift(image, [8, 16, 24, 32])).hexdigest()[:16] == "1bdbd84fb5a19bb8"


@pytest.mark.parametrize(
    "copy",
    [
        PHOTO.astype(np.uint16) * 257,
        (PHOTO.astype(np.uint16) * 257).astype(">u2"),
        PHOTO.astype(np.int32) - 1000,
        PHOTO * 2.0**900,
        PHOTO * np.float32(2**-120),
        PHOTO + 2.0**40,
        np.asfortranarray(PHOTO),
        np.dstack([PHOTO] * 3),
    ],
)
def test_other_forms_of_an_image_give_the_same_bytes(copy):
    np.testing.assert_array_equal(dense_sift(copy), dense_sift(PHOTO))


def test_a_vector_does_not_depend_on_its_tile():
    vectors = dense_sift(np.tile(PHOTO[:24, :24], (9, 14)), 16, 4).reshape(51, 81, 128)[1:-1, 1:-1]
    np.testing.assert_array_equal(vectors[6:, 6:], vectors[:-6, :-6])


@pytest.mark.parametrize("level", [np.uint8(9), np.uint16(1001), 23 / 255])
def test_a_flat_image_gives_zeros(level):
    assert not dense_sift(np.full((40, 40), level)).any()


def test_encoding_a_large_image_takes_little_more_than_one_copy(quantizer):
    image = np.resize(PHOTO, (3000, 3000))
    tracemalloc.start()
    quantizer.histogram(image)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < image.nbytes * 1.1 + thread_count() * 3e6


@pytest.mark.parametrize("grid", [{"patch": 10}, {"patch": []}, {"patch": [8, 8]}, {"step": 0}])
def test_an_impossible_grid_is_refused(grid):
    with pytest.raises(InvalidInputError, match=next(iter(grid))):
        dense_sift(PHOTO, **grid)
