import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fernery
from fernery.errors import InvalidInputError, LimitError
from tests import naive
from tests.engine.makers import descriptor_of, random_image, random_member

grids = st.tuples(st.integers(1, 7), st.integers(1, 7))


@pytest.fixture(scope="module")
def forest():
    """Members that share a coder, with others of a different support and depth between them."""
    rng = np.random.default_rng(0)
    shapes = [(4, (5, 5)), (9, (3, 7)), (4, (5, 5)), (4, (5, 5)), (3, (5, 5))]
    return [random_member(rng, "tree", depth, support) for depth, support in shapes]


@settings(max_examples=25)
@given(
    seed=st.integers(0, 2**32),
    pyramid=st.lists(grids, min_size=1, max_size=3),
    masked=st.booleans(),
    border=st.sampled_from(["valid", "wrap"]),
)
def test_counts_equal_the_reference(forest, seed, pyramid, masked, border):
    rng = np.random.default_rng(seed)
    image = random_image(rng, rng.integers(13, 80, 2), "uint8")
    mask = rng.integers(-1, 2, image.shape) * 256 if masked else None
    expected = []
    for member in forest:
        code_map = naive.codes(member, image, border)
        top, left = (np.subtract(image.shape, code_map.shape)) // 2
        inner = None if mask is None else mask[top:, left:][tuple(map(slice, code_map.shape))] != 0
        expected += [naive.counts(code_map, 2 ** member["depth"], g, inner) for g in pyramid]
    found = descriptor_of(*forest).histogram(image, "1", "none", border, pyramid=pyramid, mask=mask)
    np.testing.assert_array_equal(found, np.concatenate(expected, axis=None))


@pytest.mark.parametrize(
    ("norm", "scale"),
    [
        ("l1", lambda c: c / c.sum()),
        ("l2", lambda c: c / np.linalg.norm(c)),
        ("hellinger", lambda c: np.sqrt(c / c.sum())),
    ],
)
def test_each_cell_is_normalised_alone_and_an_empty_one_stays_zero(norm, scale):
    descriptor = fernery.load("natural-5x5-d8")
    image = np.random.default_rng(1).integers(0, 256, (40, 40), np.uint8)
    mask = np.indices(image.shape)[1] >= 20
    counts = descriptor.histogram(image, (1, 2), "none", mask=mask).reshape(2, -1)
    found = descriptor.histogram(image, (1, 2), norm, mask=mask).reshape(2, -1)
    assert not found[0].any()
    np.testing.assert_allclose(found[1], scale(counts[1].astype(float)), rtol=1e-6)


def test_cells_of_a_pixel_size_tile_the_image():
    descriptor = fernery.load("natural-7x7-d8")
    image = np.random.default_rng(2).integers(0, 256, (50, 66), np.uint8)
    found = descriptor.histogram(image, cell=(20, 32), norm="none").reshape(3, 3, 256)
    for row, column in np.ndindex(3, 3):
        mask = np.zeros(image.shape)
        mask[20 * row : 20 * row + 20, 32 * column : 32 * column + 32] = 1
        expected = descriptor.histogram(image, norm="none", mask=mask)
        np.testing.assert_array_equal(found[row, column], expected)
    assert found.sum() == 44 * 60


def test_the_layout_names_each_part(forest):
    descriptor = descriptor_of(*forest)
    image = np.random.default_rng(3).integers(0, 256, (30, 30), np.uint8)
    pooling = fernery.Pooling(pyramid="1x1,2x3")
    vector, layout = descriptor.pool(image, pooling), descriptor.layout(pooling)
    assert layout["length"] == descriptor.length(pooling) == len(vector)
    for part in layout["parts"]:
        alone = descriptor.select([part["member"]]).histogram(image, part["grid"])
        np.testing.assert_array_equal(vector[part["offset"] :][: part["length"]], alone)


@pytest.mark.parametrize("scale", [0.5, 1.5, 3.4])
def test_the_smallest_size_that_the_error_gives_is_enough(scale):
    descriptor = fernery.train(objective="random", scales=[scale])
    with pytest.raises(InvalidInputError, match="smallest size") as refusal:
        descriptor.histogram(np.zeros((2, 2), np.uint8), (3, 5))
    shape = tuple(map(int, str(refusal.value).split()[-1].rstrip(".").split("x")))
    assert descriptor.histogram(np.zeros(shape, np.uint8), (3, 5)).sum() == 15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": (0, 2)}, "grid"),
        ({"grid": "2 by 2"}, "6x6"),
        ({"grid": 2, "cell": 8}, "only one"),
        ({"norm": "max"}, "norm"),
        ({"border": "zero"}, "border"),
        ({"mask": np.ones((3, 3))}, "mask has shape"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InvalidInputError, match=message):
        fernery.load("lbp-8-1").histogram(np.zeros((9, 9), np.uint8), **options)


def test_a_histogram_of_32_bit_codes_is_refused():
    with pytest.raises(LimitError, match="4,294,967,296 values"):
        fernery.train(kind="lbp", points=32).histogram(np.zeros((9, 9), np.uint8))
