import ctypes
import mmap
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fernery
from fernery.engine import patch_member
from tests import naive
from tests.engine.makers import descriptor_of, random_image, random_member

seeds = st.integers(0, 2**32)
borders = st.sampled_from(["valid", "reflect", "edge", "wrap"])
extra_sizes = st.tuples(st.integers(0, 40), st.integers(0, 70))


def supports(largest):
    return st.tuples(st.integers(1, largest), st.integers(1, largest))


def assert_matches_reference(member, image, border):
    found = descriptor_of(member).codes(image, border=border)
    np.testing.assert_array_equal(found, naive.codes(member, image, border))
    assert found.dtype == np.min_scalar_type(2 ** member["depth"] - 1)


@pytest.mark.parametrize(
    ("dtype", "family", "deepest"),
    [
        ("uint8", "sign", 11),
        ("uint8", "threshold", 8),
        pytest.param("uint8", "threshold", 12, marks=pytest.mark.slow),
        ("uint16", "sign", 8),
        pytest.param("uint16", "sign", 11, marks=pytest.mark.slow),
        pytest.param("int16", "sign", 11, marks=pytest.mark.slow),
        ("float32", "sign", 8),
        pytest.param("int8", "sign", 11, marks=pytest.mark.slow),
        pytest.param("int32", "sign", 11, marks=pytest.mark.slow),
        pytest.param("uint32", "sign", 11, marks=pytest.mark.slow),
    ],
)
@settings(max_examples=16)
@given(seed=seeds, support=supports(9), extra=extra_sizes, border=borders)
def test_small_pair_trees(cpu_path, dtype, family, deepest, seed, support, extra, border):
    rng = np.random.default_rng(seed)
    member = random_member(rng, "tree", int(rng.integers(1, deepest + 1)), support, family)
    assert_matches_reference(member, random_image(rng, np.add(support, extra), dtype), border)


@pytest.mark.parametrize(
    ("structure", "dtype", "family", "deepest"),
    [
        ("tree", "uint8", "sign", 9),
        ("tree", "uint8", "linear", 8),
        ("tree", "int16", "sign", 8),
        ("tree", "uint16", "threshold", 8),
        ("tree", "int16", "threshold", 8),
        ("tree", "float32", "threshold", 8),
        ("tree", "float64", "sign", 8),
        ("tree", "int64", "sign", 8),
        ("fern", "uint8", "sign", 32),
        ("fern", "uint8", "threshold", 8),
        ("fern", "uint8", "linear", 32),
        ("fern", "uint32", "linear", 8),
        ("fern", "uint64", "sign", 8),
        ("fern", "float64", "linear", 8),
    ],
)
@settings(max_examples=12)
@given(seed=seeds, support=supports(31), extra=extra_sizes, border=borders, color=st.booleans())
def test_other_members(structure, dtype, family, deepest, seed, support, extra, border, color):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f" or np.dtype(dtype).itemsize == 8:  # the reference is slow
        support, extra = np.minimum(support, 11).tolist(), np.minimum(extra, [5, 40])
    depth = int(rng.integers(1, deepest + 1))
    reach = 70_000 if "16" in dtype else 300
    member = random_member(rng, structure, depth, support, family, color, reach)
    image = random_image(rng, (*np.add(support, extra), *[3] * color), dtype)
    assert_matches_reference(member, image, border)


@settings(max_examples=10)
@given(seed=seeds, support=supports(5), extra=extra_sizes, border=borders)
def test_small_colour_trees(cpu_path, seed, support, extra, border):
    rng = np.random.default_rng(seed)
    member = random_member(rng, "tree", int(rng.integers(1, 9)), support, "threshold", color=True)
    image = random_image(rng, (*np.add(support, extra), 3), "uint8")
    assert_matches_reference(member, image, border)


@pytest.mark.slow
def test_the_deepest_tree():
    rng = np.random.default_rng(0)
    member = random_member(rng, "tree", 16, (7, 7))
    assert_matches_reference(member, random_image(rng, (20, 25), "uint8"), "valid")


def test_the_fast_routine_is_the_one_in_use(cpu_path):
    walker = fernery.load("natural-7x7-d8").members[0].walker(np.dtype(np.uint8))
    assert getattr(walker, "permutes", None) == cpu_path


@pytest.mark.parametrize("border", ["valid", "reflect", "edge", "wrap"])
def test_blocks_and_threads_leave_no_seams(cpu_path, monkeypatch, border):
    monkeypatch.setattr(patch_member, "_CODES_A_THREAD", 1000)
    monkeypatch.setattr(patch_member, "free_threads", lambda: 3)
    rng = np.random.default_rng(1)
    member = random_member(rng, "tree", 5, (3, 8))
    image = random_image(rng, (101, 1040), "uint8")
    assert_matches_reference(member, image, border)
    counts = descriptor_of(member).histogram(image, (4, 3), "none", border)
    expected = naive.counts(naive.codes(member, image, border), 32, (4, 3))
    np.testing.assert_array_equal(counts, expected.ravel())


@pytest.mark.parametrize("border", ["reflect", "edge", "wrap"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 9)])
def test_borders_of_an_image_smaller_than_the_support(border, shape):
    rng = np.random.default_rng(2)
    member = random_member(rng, "tree", 6, (9, 9))
    assert_matches_reference(member, random_image(rng, shape, "uint8"), border)


@pytest.mark.parametrize("side", [0, -1])
def test_nothing_outside_the_image_is_read(cpu_path, side):
    """The image touches a page that cannot be read, so a stray read ends the process."""
    memory = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), np.uint8).reshape(3, -1)
    rng = np.random.default_rng(3)
    memory[1] = random_image(rng, mmap.PAGESIZE, "uint8")
    for guard in memory[::2]:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.ctypes.data), guard.size, 0) == 0
    image = (memory[1, -21 * 37 :] if side else memory[1, : 21 * 37]).reshape(21, 37)
    for border in ("valid", "reflect"):
        assert_matches_reference(random_member(rng, "tree", 8, (7, 7)), image, border)


@given(seed=seeds)
@settings(max_examples=10)
def test_sign_codes_survive_any_increasing_change_of_grey_levels(cpu_path, seed):
    rng = np.random.default_rng(seed)
    descriptor = descriptor_of(random_member(rng, "tree", 8, (7, 7)))
    image = rng.integers(0, 256, (30, 30), np.uint8)
    levels = np.sort(rng.choice(65536, 256, replace=False))
    for changed in (levels.astype("u2"), (levels - 32768).astype("i2"), np.cbrt(levels - 9.0)):
        np.testing.assert_array_equal(descriptor.codes(changed[image]), descriptor.codes(image))


def test_tables_and_codebooks_relabel():
    rng = np.random.default_rng(4)
    image = random_image(rng, (20, 30), "uint8")
    for member in (
        random_member(rng, "tree", 9, (5, 5)) | {"table": rng.integers(0, 40, 512).tolist()},
        random_member(rng, "fern", 21, (5, 5))
        | {"codebook": rng.integers(0, 256, (40, 21)).tolist()},
    ):
        found = descriptor_of(member).codes(image)
        np.testing.assert_array_equal(found, naive.codes(member, image))
        assert found.dtype == np.uint8


def test_any_array_reads_as_its_plain_copy():
    descriptor = fernery.load("natural-7x7-d8")
    image = np.random.default_rng(5).integers(0, 256, (40, 60), np.uint8)
    frozen = image.copy()
    frozen.setflags(write=False)
    for view in (image[::2, ::-3], image.T, frozen, image.astype(">u2"), image.astype("f2")):
        np.testing.assert_array_equal(descriptor.codes(view), descriptor.codes(view.tolist()))
    np.testing.assert_array_equal(
        descriptor.codes(image > 99), descriptor.codes((image > 99).astype("u1"))
    )


def test_a_used_descriptor_pickles():
    descriptor = fernery.load("lqp-5x5-256")
    image = np.random.default_rng(6).integers(0, 256, (20, 20), np.uint8)
    expected = descriptor.codes(image)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(descriptor)).codes(image), expected)
