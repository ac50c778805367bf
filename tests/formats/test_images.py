import io
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

from fernery.errors import InvalidInputError, TooLargeError, UnsupportedFormatError
from fernery.images.files import decode, decode_frames, image_size
from tests.formats.files import animated_png, noise, npy, png_of_rows, saved, tiff, written
from tests.formats.specimens import (
    EVERY_KIND,
    GREY,
    GREY12,
    LOSSLESS,
    LOSSY,
    RARE_KINDS,
    RGB,
    SMOOTH,
    lossless_ycbcr_jpeg,
)


def luma(image):
    if image.ndim == 2:
        return image
    return ((image.astype(np.int64) @ [299, 587, 114] + 500) // 1000).astype(image.dtype)


@pytest.mark.parametrize("kind", LOSSLESS)
def test_lossless_files_give_their_samples(kind):
    data, image = LOSSLESS[kind]
    assert_array_equal(decode(bytes(data), color=True), image, strict=True)
    assert_array_equal(decode(bytes(data)), luma(image), strict=True)


@pytest.mark.parametrize("kind", LOSSY)
def test_lossy_files_come_close(kind):
    assert np.abs(decode(LOSSY[kind], color=True) - SMOOTH.astype(int)).mean() < 4
    assert np.abs(decode(LOSSY[kind]) - luma(SMOOTH).astype(int)).mean() < 2


@pytest.mark.parametrize(
    "data",
    [
        b"P5 24 20 4095\n" + GREY12.astype(">u2").tobytes(),
        imagecodecs.jpeg2k_encode(GREY12, level=0, bitspersample=12),
        imagecodecs.avif_encode(GREY12, level=100, bitspersample=12, speed=10),
        imagecodecs.jpeg8_encode(GREY12, lossless=True, bitspersample=12),
    ],
    ids=["pgm", "jpeg 2000", "avif", "jpeg"],
)
def test_a_stated_depth_is_scaled_to_the_whole_range(data):
    assert_array_equal(decode(bytes(data)), GREY12 * 16, strict=True)


@given(
    st.integers(1, 40),
    st.lists(st.integers(0, 4), min_size=1, max_size=8),
    st.sampled_from([8, 16]),
    st.sampled_from([(0, 1), (2, 3), (4, 2), (6, 4)]),
    st.sampled_from([2, 255]),
)
def test_png_filters_equal_libpng(width, filters, depth, colour, top):
    colour_type, channels = colour
    rows = noise(len(filters), 1 + width * channels * depth // 8, top=top, seed=width)
    rows[:, 0] = filters
    data = png_of_rows(width, len(filters), depth, colour_type, rows.tobytes())
    expected = np.atleast_3d(imagecodecs.png_decode(data))
    assert_array_equal(decode(data, color=True), expected[..., slice(3) if channels > 2 else 0])


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_images_come_upright(format, orientation):
    stored = Image.fromarray(SMOOTH)
    stored.getexif()[0x0112] = orientation
    upright = np.asarray(ImageOps.exif_transpose(stored))
    data = saved(SMOOTH, format, exif=stored.getexif(), speed=10)
    assert image_size(data) == upright.shape[:2]
    assert np.abs(decode(data, color=True) - upright.astype(int)).mean() < 6


@pytest.mark.parametrize("format", ["TIFF", "GIF", "PNG", "WEBP"])
def test_several_frames_need_a_choice(format):
    second = [Image.fromarray(~GREY)]
    data = saved(GREY, format, save_all=True, append_images=second, lossless=True)
    assert_array_equal(decode(data, frame=0), GREY)
    assert_array_equal(decode(data, frame=1), ~GREY)
    with pytest.raises(InvalidInputError, match="frame=0 to 1"):
        decode(data)
    with pytest.raises(InvalidInputError, match="no frame 2"):
        decode(data, frame=2)


def test_a_thumbnail_is_not_a_page():
    def write(file):
        with tifffile.TiffWriter(file) as writer:
            writer.write(GREY[::4, ::4], subfiletype=1)
            writer.write(GREY)

    assert_array_equal(decode(written(write)), GREY)


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_the_pixel_limit_names_its_setting(kind):
    with pytest.raises(TooLargeError, match="FERNERY_MAX_PIXELS"):
        decode(EVERY_KIND[kind], max_pixels=479)


def test_the_pixel_limit_comes_before_the_pixels():
    with pytest.raises(TooLargeError, match="1000000 x 1000000"):
        decode(png_of_rows(10**6, 10**6, 8, 0, b""))


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_a_file_cut_in_half_is_refused(kind):
    data = EVERY_KIND[kind]
    with pytest.raises(InvalidInputError, match="cut off"):
        decode(data[: len(data) // 2])


def test_a_cut_jpeg_with_an_end_marker_is_refused():
    with pytest.raises(InvalidInputError, match="cut off"):
        decode(LOSSY["jpeg"][:-200] + b"\xff\xd9")


def test_a_tiff_that_lost_its_later_pages_is_refused():
    with pytest.raises(InvalidInputError, match="cut off"):
        decode(tiff(GREY, GREY)[: len(tiff(GREY))])


@pytest.mark.parametrize("kind", ["jpeg", "jpeg cmyk"])
@pytest.mark.parametrize("marker", [b"\xff\xdb", b"\xff\xd9"])
def test_padding_in_a_jpeg_is_harmless(kind, marker):
    padded = LOSSY[kind].replace(marker, bytes(16) + marker, 1)
    assert np.abs(decode(padded) - decode(LOSSY[kind]).astype(int)).max() <= 1


@pytest.mark.parametrize(
    ("data", "error", "cause"),
    [
        (b"", InvalidInputError, "empty"),
        (b"BM is how this note starts", UnsupportedFormatError, "known format"),
        (tiff(np.full((4, 4), np.nan, np.float32)), InvalidInputError, "NaN"),
        (npy(np.array([{}], object)), InvalidInputError, "pickled"),
        (npy(np.zeros(5)), InvalidInputError, "shape"),
        (saved(Image.new("LAB", (4, 4)), "TIFF"), UnsupportedFormatError, "CIELAB"),
        (tiff(RGB, photometric="minisblack", planarconfig=1), UnsupportedFormatError, "3 bands"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(data, error, cause):
    with pytest.raises(error, match=cause):
        decode(data)


def test_heic_is_read_with_its_extra_and_names_it_without(monkeypatch):
    pillow_heif = pytest.importorskip("pillow_heif")
    deep = SMOOTH.astype(np.uint16) * 257
    data = written(pillow_heif.from_bytes("RGB;16", (64, 48), deep.tobytes()).save)
    assert np.abs(decode(data, color=True) - deep.astype(int)).mean() < 6 * 257
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(UnsupportedFormatError, match=r"fernery\[heic\]"):
        decode(data)


@pytest.mark.parametrize("kind", RARE_KINDS)
def test_what_decodes_in_colour_decodes_in_grey(kind):
    colour, grey = (decode(RARE_KINDS[kind], color=color, frame=0) for color in (True, False))
    if kind not in ("jpeg 12", "jpeg lossless ycbcr"):  # noise there is outside the RGB cube
        assert np.abs(luma(colour).astype(float) - grey).max() <= np.ptp(grey) / 200
    assert grey.shape == image_size(RARE_KINDS[kind], 0) == colour.shape[:2]


def test_a_lossless_jpeg_in_ycbcr_is_converted():
    ycbcr = np.asarray(Image.fromarray(SMOOTH).convert("YCbCr"))
    data = lossless_ycbcr_jpeg(ycbcr)
    assert_array_equal(decode(data), ycbcr[..., 0])
    assert np.abs(decode(data, color=True) - SMOOTH.astype(int)).max() <= 3


def test_a_deep_animated_png_keeps_its_depth():
    first, patch = noise(20, 24, 4, dtype=np.uint16), noise(5, 7, 4, dtype=np.uint16, seed=1)
    first[..., 3], patch[..., 3] = 65535, [0, 0, 13107, 13107, 65535, 65535, 65535]
    restore, clear, over = 2, 1, 1
    data = animated_png(
        (first, 0, 0, 0, 0),
        (patch, 3, 2, restore, over),
        (patch, 0, 0, clear, 0),
        (patch, 9, 9, 0, 0),
    )
    expected = np.stack([first[..., :3]] * 4)
    share = patch[..., 3:] / 65535
    expected[1, 2:7, 3:10] = np.rint(share * patch[..., :3] + (1 - share) * first[2:7, 3:10, :3])
    expected[2, :5, :7] = expected[3, 9:14, 9:16] = patch[..., :3]
    expected[3, :5, :7] = 0
    for frame in range(4):
        assert_array_equal(decode(data, color=True, frame=frame), expected[frame], strict=True)


@pytest.mark.parametrize(("mode", "disposal"), [("L", 0), ("P", 0), ("RGB", 1), ("RGBA", 1)])
@pytest.mark.parametrize("default_image", [False, True])
def test_an_animated_png_gives_the_frames_that_pillow_shows(mode, disposal, default_image):
    pixels = np.stack([GREY] * 4)
    for index, each in enumerate(pixels):
        each[2 * index : 9, index:11] = 60 * index
    first, *later = (Image.fromarray(each).convert(mode) for each in pixels)
    options = {"disposal": disposal, "blend": 1, "default_image": default_image}
    data = saved(first, save_all=True, append_images=later, **options)
    assert decode_frames(data, 480)[0] == 4
    with Image.open(io.BytesIO(data)) as shown:
        for frame in range(4):
            shown.seek(frame)
            assert_array_equal(decode(data, frame=frame), shown.convert("L"))


@pytest.mark.parametrize("depth", [8, 10, 12])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_an_animated_avif_gives_its_frames_at_their_depth(depth, channels):
    dtype = np.uint8 if depth == 8 else np.uint16
    frames = noise(3, 20, 24, channels, dtype=dtype, top=2**depth - 1)
    data = bytes(imagecodecs.avif_encode(frames, level=100, bitspersample=depth, speed=10))
    expected = np.squeeze(frames[..., :3]) << (8 * frames.itemsize - depth)
    for frame in (1, 0, 2):
        assert_array_equal(decode(data, color=True, frame=frame), expected[frame], strict=True)
