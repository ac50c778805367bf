"""Evidence maps against a slow reference, and the memory that they take."""

import math
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fernery
from fernery.engine import patch_member
from fernery.learning.classify import evidence
from fernery.learning.classify.evidence import evidence_map, overlay
from fernery.learning.classify.features import Block
from fernery.learning.pooling import Pooling
from tests import naive
from tests.engine.makers import descriptor_of, random_member
from tests.formats.files import noise
from tests.memory import peak_bytes


def tent(position, side, zoom, pixels):
    """The shares of a patch that starts at `position`, along one axis of the map."""
    centre, reach = (position + side // 2 + 0.5) * zoom - 0.5, max(side / 2 * zoom, zoom, 1)
    shares = np.zeros(pixels)
    for pixel in range(math.floor(centre - reach), math.ceil(centre + reach) + 1):
        shares[min(max(pixel, 0), pixels - 1)] += max(reach - abs(pixel - centre), 0)
    return shares / shares.sum()


def slow_evidence(members, image, grids, terms, shape):
    total, terms = np.zeros(shape), iter(terms)
    zooms = np.divide(shape, image.shape)
    for member in members:
        codes = naive.codes(member, image)
        for rows, columns in grids:
            for row, column, code in np.ndindex(rows, columns, 2 ** member["depth"]):
                top, bottom = (n * codes.shape[0] // rows for n in (row, row + 1))
                left, right = (n * codes.shape[1] // columns for n in (column, column + 1))
                places = np.argwhere(codes[top:bottom, left:right] == code) + np.array([top, left])
                term = next(terms)
                for place in places:
                    down, along = map(tent, place, member["support"], zooms, shape)
                    total += np.outer(down, along) * term / len(places)
    return total


@pytest.mark.parametrize("shape", [(17, 23), (50, 31), (5, 9), (1, 1)])
def test_the_map_equals_the_reference(shape, monkeypatch):
    monkeypatch.setattr(patch_member, "_TILE_POSITIONS", 60)
    rng, image, grids = np.random.default_rng(0), noise(17, 23), ((1, 1), (3, 2))
    kinds = (2, (3, 5)), (3, (4, 3)), (2, (3, 5))
    members = [random_member(rng, "tree", depth, support) for depth, support in kinds]
    block = Block(descriptor_of(*members), Pooling(pyramid=grids))
    terms = block.vector(image) * rng.normal(size=block.length())
    expected = slow_evidence(members, image, grids, terms, shape) + 2 / math.prod(shape)
    assert_allclose(evidence_map([block], image, terms, 2, shape), expected, atol=1e-6)


@pytest.mark.parametrize("shape", [(2000, 2000), (8, 500_000), (500_000, 8)])
def test_a_large_map_takes_little_more_than_itself(shape):
    forest, image = fernery.train(objective="random", support=3, trees=2), noise(*shape)
    blocks = [
        Block(forest, Pooling(norm="hellinger"), "local", poses=8),
        Block(forest, Pooling(grid=(2, 2), norm="hellinger"), "edges", 2, (1, 1.7), 0.5),
    ]
    terms = np.concatenate([block.vector(image) for block in blocks]).astype(np.float64)
    overlay(image[:8, :8], evidence_map(blocks, image[:8, :8], terms, 0, (8, 8)))  # compiles
    maps = []
    peak = peak_bytes(lambda: maps.append(evidence_map(blocks, image, terms, 1, shape)))
    assert peak < 2.5 * maps[0].nbytes
    assert maps[0].sum(dtype=np.float64) == pytest.approx(terms.sum() + 1, rel=1e-5)
    assert peak_bytes(lambda: overlay(image, maps[0])) < 1.5 * maps[0].nbytes


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_an_overlay_has_no_seams(dtype, monkeypatch):
    image = noise(40, 90).astype(dtype)
    shares = np.linspace(-1, 1, image.size, dtype=np.float32).reshape(image.shape)
    whole = overlay(image, shares)
    assert (whole[0, :, 2] > whole[0, :, 0]).all() and (whole[-1, :, 0] > whole[-1, :, 2]).all()
    monkeypatch.setattr(evidence, "_PIECE_PIXELS", 50)
    assert np.abs(overlay(image, shares) - whole.astype(int)).max() <= 1


@pytest.mark.parametrize("shape", [(8, 2_000_000), (2_000_000, 8)])
@pytest.mark.slow
def test_a_long_strip_is_not_widened_whole(textures, shape):
    canvas = textures.extractor.canvas.model_copy(update={"refused_below": 1})
    classifier = replace(textures, extractor=replace(textures.extractor, canvas=canvas))
    image, found = noise(*shape), []
    classifier.evidence(image[:99, :99])
    assert peak_bytes(lambda: found.append(classifier.evidence(image))) < 2.5 * 4 * image.size
    assert found[0].map.shape == shape
    assert found[0].map.sum(dtype=np.float64) == pytest.approx(found[0].score, abs=1e-4)
