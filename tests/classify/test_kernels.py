import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

import fernery
from fernery.engine.contrast import edge_strength, equalise, normalise_locally
from fernery.engine.distances import distances
from fernery.engine.symmetry import in_pose, pool_poses
from fernery.engine.warp import warp
from fernery.learning.classify.features import Block
from fernery.learning.descriptor import Descriptor
from fernery.learning.pooling import Pooling

planes = st.builds(
    lambda seed, height, width: np.random.default_rng(seed).integers(0, 256, (height, width), "u1"),
    st.integers(0, 999),
    st.integers(1, 40),
    st.integers(1, 40),
)
IMAGE = np.random.default_rng(0).integers(0, 256, (34, 34), np.uint8)


def within_a_level(ours, exact):
    return np.abs(ours - np.clip(exact, 0, 255)).max() <= 1


@given(planes)
def test_equalising_ranks_the_levels(plane):
    ranks = stats.rankdata(plane).reshape(plane.shape) - 0.5
    assert within_a_level(equalise(plane), ranks / plane.size * 255)


@given(planes)
def test_edge_strength_is_the_root_of_sobel(plane):
    down, across = (ndimage.sobel(plane.astype(float), axis, mode="nearest") for axis in (0, 1))
    assert within_a_level(edge_strength(plane), 9 * np.hypot(down, across) ** 0.5)


@given(planes)
def test_local_contrast_matches_box_filters(plane):
    detail = plane - ndimage.uniform_filter(plane.astype(float), 9, mode="nearest")
    contrast = ndimage.uniform_filter(abs(detail), 15, mode="nearest")
    assert within_a_level(normalise_locally(plane), 128 + 30 * detail / (contrast + 2))


@given(planes, st.integers(0, 999))
def test_warp_is_cubic_convolution_on_a_mirrored_plane(plane, seed):
    rng = np.random.default_rng(seed)
    matrix, origin = rng.uniform(-2, 2, (2, 2)), rng.uniform(-30, 30, 2)
    padded = np.pad(plane.astype(float), 64, "symmetric")

    def weights(centre, count):
        d = abs(np.arange(count) - 64 - centre)
        near, far = 1.25 * d**3 - 2.25 * d**2 + 1, -0.75 * (d**3 - 5 * d**2 + 8 * d - 4)
        return np.where(d < 1, near, far * (d < 2))

    exact = np.empty((4, 5))
    for place in np.ndindex(exact.shape):
        down, across = map(weights, matrix @ place + origin, padded.shape)
        exact[place] = down @ padded @ across
    assert within_a_level(warp(plane, matrix, origin, (4, 5)), exact)


def test_warp_keeps_colour_and_depth():
    image = np.random.default_rng(0).integers(0, 65536, (6, 7, 3), np.uint16)
    assert np.array_equal(warp(image, np.eye(2), np.zeros(2), (6, 7)), image)


@given(planes)
def test_distances_match_their_formulas(plane):
    rows = (plane // 64).astype(np.float32)  # with zeros, which chi-square must get past
    gaps, sums = rows - rows[0], np.maximum(rows + rows[0], 1)
    assert distances(rows[0], rows, "l1") == pytest.approx(abs(gaps).sum(axis=1))
    assert distances(rows[0], rows, "chi2") == pytest.approx((gaps**2 / sums).sum(axis=1), 1e-5)


@pytest.mark.parametrize("pose", range(8))
def test_a_posed_tree_sees_the_posed_image(pose):
    tree = fernery.train(objective="random", support=5)
    image = IMAGE.T if pose & 4 else IMAGE
    image = image[:: -1 if pose & 2 else 1, :: -1 if pose & 1 else 1]
    posed = Descriptor([in_pose(tree.members[0], pose)])
    assert np.array_equal(posed.histogram(IMAGE), tree.histogram(image))


@pytest.mark.parametrize("poses", [1, 2, 8])
def test_pooling_poses_matches_numpy(poses):
    counts = np.random.default_rng(0).integers(0, 9, (2, poses, 3, 4, 16), np.uint32)
    shared = counts.astype(float)
    shared[:, 1::2] = shared[:, 1::2, :, ::-1].copy()
    for axis in (2, 3):
        shared = ndimage.correlate1d(shared, [0.3, 1, 0.3], axis, mode="constant")
    roots = np.sqrt(shared / shared.sum(axis=-1, keepdims=True))
    expected = np.stack([roots.mean(axis=1), 0.7 * roots.std(axis=1)], axis=1)
    assert pool_poses(counts, 0.3) == pytest.approx(expected[:, : 1 + (poses == 8)], abs=1e-5)


def test_blocks_have_the_symmetry_of_their_poses():
    tree = fernery.train(objective="random", support=3)
    turning = Block(tree, Pooling(norm="hellinger"), poses=8)
    assert turning.vector(np.rot90(IMAGE)) == pytest.approx(turning.vector(IMAGE), abs=1e-5)
    mirroring = Block(tree, Pooling(grid=4, norm="hellinger"), poses=2, overlap=0.3)
    assert mirroring.vector(IMAGE[:, ::-1]) == pytest.approx(mirroring.vector(IMAGE), abs=1e-5)
    assert mirroring.vector(IMAGE[::-1]) != pytest.approx(mirroring.vector(IMAGE), abs=1e-2)
