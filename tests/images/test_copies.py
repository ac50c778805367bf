import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import data

from fernery.engine import keypoints
from fernery.learning.examples import Examples
from tests.classify.makers import drawn, recompressed, stripes, to_bytes

RNG = np.random.default_rng(0)
NOISE = list(RNG.integers(0, 256, (12, 48, 48), np.uint8))
PHOTOS = [
    image[top : top + 200, left : left + 240]
    for image in (data.camera(), data.astronaut(), data.gravel())
    for top, left in [(50, 120), (290, 250)]
]


def resized(image, height, width):
    return np.asarray(Image.fromarray(np.ascontiguousarray(image)).resize((width, height)))


CHANGES = {
    "mirrored": np.fliplr,
    "turned": np.rot90,
    "recompressed": recompressed,
    "cropped": lambda image: image[len(image) // 12 :, : -len(image) // 16],
    "deeper and darker": lambda image: image.astype(np.uint16) * 100,
    "floats": lambda image: image / 255,
    "all at once": lambda i: recompressed(resized(np.rot90(i[2:-1, 1:-3]), *i.shape[1::-1]), 85),
}


def sets_of(images):
    return Examples.from_arrays(images).copies.near.tolist()


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("originals", [NOISE, PHOTOS], ids=["noise", "photographs"])
def test_a_changed_copy_is_found(change, originals):
    copies = [CHANGES[change](image) for image in originals]
    assert sets_of(originals + copies) == list(range(len(originals))) * 2


def test_a_smooth_surface_is_found_when_compression_has_replaced_its_grain():
    bricks = [data.brick()[top : top + 96, 100:196] for top in range(0, 400, 100)]
    assert sets_of(bricks + [recompressed(image, 60) for image in bricks]) == [0, 1, 2, 3] * 2


def test_families_of_copies_join_up_in_any_order():
    cropped = [image[3:, 2:] for image in NOISE]
    images = [np.rot90(image, turn) for turn in range(4) for image in NOISE + cropped]
    for step in (1, -1):
        assert sets_of(images[::step]) == list(range(12)) * 8


def test_things_that_only_look_alike_are_not_copies():
    ring = 60 + 120 * (abs(np.hypot(*(np.indices((64, 64)) - 32)) - 18) < 6)
    parts = [to_bytes(ring + RNG.normal(0, 4, ring.shape)) for _ in range(12)]
    neighbours = [data.gravel()[:128, left : left + 128] for left in range(0, 384, 64)]
    images = parts + neighbours + drawn(stripes, 2, 12)[0] + NOISE
    assert sets_of(images) == list(range(len(images)))


@pytest.mark.parametrize("shape", [(12, 12), (12, 5000), (5, 5), (40, 40)])
def test_flat_and_lopsided_images_have_signatures(shape):
    images = [np.full(shape, 7, np.uint8), np.full(shape, 8, np.uint8), RNG.random(shape)]
    assert sets_of([*images, images[2].copy()]) == [0, 1, 2, 2]


@given(st.integers(0, 2**64 - 1))
def test_mirroring_reverses_each_ring(code):
    bits = f"{code:064b}"
    expected = int("".join(bits[start : start + 16][::-1] for start in range(0, 64, 16)), 2)
    assert keypoints.mirrored(np.array([code], np.uint64)).item() == expected


@given(st.integers(0, 1000), st.integers(1, 30), st.integers(1, 30))
def test_the_hash_keeps_to_the_eight_poses(seed, height, width):
    plane = np.random.default_rng(seed).integers(0, 255, (height, width), np.uint8)
    poses = [np.rot90(side, turn).copy() for side in (plane, plane.T) for turn in range(4)]
    [hashed] = set(map(keypoints.pose_free_hash, poses))
    plane[-1, 0] += 1
    assert keypoints.pose_free_hash(plane) != hashed
