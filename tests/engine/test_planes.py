import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fernery.engine.planes import as_image, to_grey
from fernery.engine.ranges import to_range
from fernery.engine.resample import resample
from fernery.engine.threads import thread_map
from fernery.errors import InvalidInputError
from tests import naive
from tests.engine.makers import random_image

shapes = st.tuples(st.integers(1, 90), st.integers(1, 90))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16"])
def test_grey_is_the_rounded_luma(dtype):
    image = random_image(np.random.default_rng(0), (30, 41, 3), dtype)
    np.testing.assert_array_equal(to_grey(image), naive.grey(image))


@pytest.mark.parametrize("dtype", ["uint8", "float64"])
@given(seed=st.integers(0, 2**32), shape=shapes, scale=st.floats(0.5, 12))
def test_resampling_is_a_triangle_filter(dtype, seed, shape, scale):
    plane = np.random.default_rng(seed).integers(0, 64, shape).astype(dtype)
    np.testing.assert_allclose(
        resample(plane[None], scale)[0], naive.resample(plane, scale), atol=1
    )


@given(shape=shapes, scale=st.floats(0.5, 32), level=st.floats(-1e9, 1e9))
def test_resampling_keeps_a_flat_area_flat(shape, scale, level):
    assert (resample(np.full((1, *shape), level), scale) == level).all()


@pytest.mark.parametrize("top", [255, 65535, 1])
def test_copies_of_one_picture_come_to_the_same_range(top):
    levels = np.arange(256, dtype=np.uint8)
    for copy in (levels.astype(np.uint16) * 257, levels / 255, (levels / 255).astype("f4")):
        np.testing.assert_array_equal(to_range(copy, top), to_range(levels, top))


@pytest.mark.parametrize(
    ("pixels", "message"),
    [
        (np.zeros((0, 4)), "empty"),
        (np.zeros(5), "shape"),
        (np.zeros((5, 5, 7)), "shape"),
        (np.array([[0, 1], [np.nan, 2]]), r"NaN pixel at \(1, 0\)"),
        (np.array([[np.inf]]), "infinite"),
        (np.zeros((3, 3), complex), "real numbers"),
    ],
)
def test_what_is_no_image_is_refused(pixels, message):
    with pytest.raises(InvalidInputError, match=message):
        as_image(pixels)


def test_nested_thread_maps_keep_their_order():
    found = thread_map(lambda n: thread_map(lambda m: n * m, range(5)), range(20))
    assert found == [[n * m for m in range(5)] for n in range(20)]


def test_a_thread_map_raises_its_earliest_failure():
    with pytest.raises(KeyError, match="3"):
        thread_map({0: 0, 1: 1, 2: 2}.__getitem__, range(50))
