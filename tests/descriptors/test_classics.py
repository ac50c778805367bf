import json

import numpy as np
import pytest
from scipy import ndimage, signal
from skimage import data, feature

import fernery
from fernery.errors import InvalidInputError
from tests.engine.makers import descriptor_of

A = np.array([[10, 200, 10], [10, 100, 200], [10, 10, 10]], np.uint8)
METHODS = {"none": "default", "ri": "ror", "riu2": "uniform", "u2": "nri_uniform"}


def lbp(points=8, radius=1, mapping="none"):
    return fernery.train(kind="lbp", points=points, radius=radius, mapping=mapping)


def differences(image, points, radius):
    """Each bilinear sample less the centre, as (points, rows, columns)."""
    margin = int(np.ceil(radius))
    inner = np.s_[margin:-margin, margin:-margin]
    angles = 2 * np.pi * np.arange(points) / points
    shifts = np.column_stack([np.sin(angles), -np.cos(angles)]) * radius
    return np.array([(ndimage.shift(image * 1.0, s, order=1) - image)[inner] for s in shifts])


@pytest.mark.parametrize("mapping", METHODS)
@pytest.mark.parametrize(
    ("points", "radius"), [(8, 1), (8, 2), (4, 1), (5, 1.5), (16, 2), (24, 17)]
)
def test_lbp_agrees_with_scikit_image_away_from_ties(points, radius, mapping):
    image = data.gravel()[:80, :80]
    margin = int(np.ceil(radius))
    theirs = feature.local_binary_pattern(image, points, radius, METHODS[mapping])
    clear = (abs(differences(image, points, radius)) > 0.01).all(axis=0)
    assert clear.mean() > 0.6
    ours = lbp(points, radius, mapping).codes(image)
    np.testing.assert_array_equal(ours[clear], theirs[margin:-margin, margin:-margin][clear])


@pytest.mark.parametrize(("points", "radius"), [(8, 1), (8, 2), (8, 1.5), (8, 3), (16, 2), (12, 2)])
def test_lbp_ties_set_the_bit(points, radius):
    """With three grey levels, samples often equal the centre exactly, and never nearly."""
    image = np.random.default_rng(0).integers(0, 3, (70, 70), np.uint8)
    bits = differences(image, points, radius) > -1e-9
    expected = np.tensordot(2 ** np.arange(points), bits, 1)
    for copy in (image, image.astype(np.uint16) * 257, image.astype(np.float32)):
        np.testing.assert_array_equal(lbp(points, radius).codes(copy), expected)


@pytest.mark.parametrize("mapping", ["ri", "riu2"])
def test_rotation_invariant_labels_survive_a_quarter_turn(mapping):
    image, descriptor = data.brick()[:50, :60], lbp(32, 4, mapping)
    np.testing.assert_array_equal(
        descriptor.codes(np.rot90(image)), np.rot90(descriptor.codes(image))
    )


@pytest.mark.parametrize(
    ("descriptor", "code", "bins"),
    [(lbp(), 5, 256), (lbp(mapping="riu2"), 9, 10), (lbp(mapping="u2"), 58, 59), (lbp(4), 3, 16)],
)
def test_one_patch_by_hand(descriptor, code, bins):
    assert descriptor.codes(A).tolist() == [[code]]
    assert descriptor.codes(A).dtype == np.uint8
    assert descriptor.histogram(A).tolist() == np.eye(bins)[code].tolist()


def test_every_flat_level_gives_all_ones():
    descriptor, levels = lbp(), np.arange(256)
    for level in (*levels.astype("u1"), *(levels * 257).astype("u2"), *(levels / 255)):
        codes = descriptor.codes(np.full((5, 6), level), border="reflect")
        np.testing.assert_array_equal(codes, np.full((5, 6), 255))


@pytest.mark.parametrize(("points", "code"), [(16, 65535), (32, 4294967295)])
def test_many_points_do_not_overflow(points, code):
    assert lbp(points).codes(np.full((3, 3), 7, np.uint8)).item() == code


def test_a_patch_has_one_code_wherever_it_lies():
    patch = np.random.default_rng(1).integers(0, 3, (5, 5)) / 255
    assert len(np.unique(lbp(8, 2).codes(np.tile(patch, (9, 110)))[::5, ::5])) == 1


def test_every_position_is_counted_once():
    for image in (np.zeros((10, 10), np.uint8), data.grass()[:10, :10]):
        counts = lbp().histogram(image, norm="none")
        assert (len(counts), counts.sum()) == (256, 64)
    assert lbp().histogram(image, norm="none", mask=np.pad(np.ones((4, 4)), 3)).sum() == 16
    assert len(lbp(mapping="u2").histogram(image, grid="2x2")) == 236


def test_a_grid_finer_than_the_image_gives_the_smallest_size():
    with pytest.raises(InvalidInputError, match="8x8 grid is 10x10"):
        lbp().histogram(np.zeros((8, 8), np.uint8), grid=(8, 8))


def test_16_bit_differences_are_kept():
    image = np.array([[0, 1001, 0], [999, 1000, 1001], [0, 999, 0]], np.uint16)
    assert lbp(4).codes(image).item() == 3


def test_lpq_is_the_signs_of_a_short_term_fourier_transform():
    image = data.gravel()[:40, :40]
    wave, flat = np.exp(-2j * np.pi * np.arange(-2, 3) / 5), np.ones(5)
    windows = [(flat, wave), (wave, flat), (wave, wave), (wave.conj(), wave)]
    spectra = [signal.correlate2d(image, np.outer(*w).conj(), "valid") for w in windows]
    parts = np.array([part for spectrum in spectra for part in (spectrum.real, spectrum.imag)])
    clear = (abs(parts) > 0.3).all(axis=0)
    assert clear.mean() > 0.8
    ours = fernery.train(kind="lpq", support=5, decorrelate=False).codes(image)
    np.testing.assert_array_equal(ours[clear], np.tensordot(2 ** np.arange(8), parts > 0, 1)[clear])


def filters_of(descriptor):
    weights = descriptor.members[0].tests.weights.astype(float)
    assert not weights.sum(axis=1).any()
    return weights


def test_lpq_filters_are_uncorrelated_under_its_image_model():
    filters, pixels = filters_of(fernery.load("lpq-7x7")), np.array(list(np.ndindex(7, 7)))
    covariance = filters @ 0.9 ** np.linalg.norm(pixels[:, None] - pixels, axis=2) @ filters.T
    spread = np.sqrt(covariance.diagonal())
    np.testing.assert_allclose(covariance / np.outer(spread, spread), np.eye(8), atol=0.01)


def test_bsif_unmixes_independent_sources():
    rng = np.random.default_rng(2)
    sources, mixing = rng.laplace(size=(20_000, 4)), rng.normal(size=(4, 9))
    patches = (sources @ mixing).reshape(-1, 3, 3) * 100
    filters = filters_of(fernery.train(patches, kind="bsif", support=3, depth=4))
    match = abs(np.corrcoef(filters @ patches.reshape(-1, 9).T, sources.T)[:4, 4:])
    assert (match.max(axis=0) > 0.99).all()


def test_lqp_asks_whether_each_point_of_disk5_is_five_above_the_centre():
    (member,) = json.loads(fernery.load("lqp-5x5-256").to_json())["members"]
    assert np.shape(member.pop("codebook")) == (256, 24)
    image = data.gravel()[:40, :40]
    gaps = np.concatenate([differences(image, 8, 1)[:, 1:-1, 1:-1], differences(image, 16, 2)])
    clear = (abs(gaps - 5) > 1e-3).all(axis=0)
    expected = np.tensordot(2 ** np.arange(24), gaps >= 5, 1)
    np.testing.assert_array_equal(descriptor_of(member).codes(image)[clear], expected[clear])
