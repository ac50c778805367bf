"""Kernels that work on an image in parts give what they would give on the whole."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import fernery
from fernery.engine import patch_member
from fernery.engine.contrast import normalise_locally
from fernery.engine.patch_member import PatchCoder
from tests import naive
from tests.engine.makers import descriptor_of, random_member
from tests.formats.files import noise
from tests.memory import peak_bytes


@pytest.mark.parametrize("shape", [(3, 2047), (20, 2049), (40, 4107), (5000, 2)])
def test_local_contrast_has_no_seams(shape):
    plane = noise(*shape)
    detail = plane - ndimage.uniform_filter(plane.astype(float), 9, mode="nearest")
    contrast = ndimage.uniform_filter(abs(detail), 15, mode="nearest")
    exact = (128 + 30 * detail / (contrast + 2)).clip(0, 255)
    assert np.abs(normalise_locally(plane) - exact).max() < 0.51


@pytest.mark.parametrize("shape", [(8, 200_000), (1300, 1300)])
def test_local_contrast_takes_little_more_than_its_result(shape):
    plane = noise(*shape)
    normalise_locally(plane[:9, :9])
    assert peak_bytes(lambda: normalise_locally(plane)) < 1.2 * plane.size


@pytest.mark.parametrize("border", ["valid", "reflect", "wrap"])
def test_tiles_make_up_the_code_maps(border, monkeypatch):
    monkeypatch.setattr(patch_member, "_TILE_POSITIONS", 700)
    rng, image = np.random.default_rng(0), noise(75, 61)
    members = [random_member(rng, "tree", 4, (5, 3)) for _ in range(3)]
    expected = np.stack([naive.codes(member, image, border) for member in members])
    found = np.full(expected.shape, -1)
    for codes, top, left, _ in PatchCoder(descriptor_of(*members).members).code_tiles(
        image, border
    ):
        part = found[:, top : top + codes.shape[1], left : left + codes.shape[2]]
        assert (part == -1).all()
        part[:] = codes
    assert_array_equal(found, expected)


def test_crossed_grids_are_counted_apart():
    descriptor, image = fernery.load("lbp-8-1"), noise(300, 300)
    apart = np.concatenate([descriptor.histogram(image, grid) for grid in ("250x1", "1x250")])
    assert_array_equal(descriptor.histogram(image, pyramid="250x1,1x250"), apart)
    assert peak_bytes(lambda: descriptor.histogram(image, pyramid="250x1,1x250")) < 3 * apart.nbytes
