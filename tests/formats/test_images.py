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
from fernery.images.files import decode, image_size
from tests.formats.files import noise, npy, png_of_rows, saved, tiff, written

GREY, RGB = noise(20, 24), noise(20, 24, 3)
GREY16, RGB16 = noise(20, 24, dtype=np.uint16), noise(20, 24, 3, dtype=np.uint16)
GREY12 = GREY16 >> 4
FLOATS = (GREY16 / 1000 - 20).astype(np.float32)
SIGNED = GREY16.view(np.int16)
BITS = GREY > 127
PALETTE = noise(256, 3, seed=1)
SMOOTH = np.asarray(Image.fromarray(noise(3, 4, 3)).resize((64, 48), Image.Resampling.BICUBIC))


def luma(image):
    if image.ndim == 2:
        return image
    return ((image.astype(np.int64) @ [299, 587, 114] + 500) // 1000).astype(image.dtype)


def with_palette(format):
    image = Image.fromarray(GREY)
    image.putpalette(PALETTE.tobytes())
    return saved(image, format)


def as_text(samples):
    return " ".join(map(str, samples.ravel().astype(int))).encode()


LOSSLESS = {
    "png": (saved(GREY), GREY),
    "png rgba": (saved(np.dstack([RGB, GREY])), RGB),
    "png 16": (saved(GREY16), GREY16),
    "png 16 rgb": (imagecodecs.png_encode(RGB16), RGB16),
    "png 16 alpha": (imagecodecs.png_encode(RGB16[..., :2].copy()), RGB16[..., 0]),
    "png palette": (with_palette("PNG"), PALETTE[GREY]),
    "png 1 bit": (saved(BITS), BITS * np.uint8(255)),
    "tiff": (tiff(RGB, compression="lzw"), RGB),
    "tiff planar": (tiff(np.moveaxis(RGB16, 2, 0), photometric="rgb", planarconfig=2), RGB16),
    "tiff big-endian": (tiff(SIGNED, byteorder=">", compression="zlib"), SIGNED),
    "tiff float tiles": (tiff(FLOATS, tile=(16, 16)), FLOATS),
    "tiff min-is-white": (tiff(~GREY16, photometric="miniswhite"), GREY16),
    "tiff palette": (with_palette("TIFF"), PALETTE[GREY]),
    "tiff cmyk": (saved(Image.fromarray(RGB).convert("CMYK"), "TIFF"), RGB),
    "tiff fax": (saved(BITS, "TIFF", compression="group4"), BITS * np.uint8(255)),
    "bmp": (saved(RGB, "BMP"), RGB),
    "bmp palette": (with_palette("BMP"), PALETTE[GREY]),
    "gif": (with_palette("GIF"), PALETTE[GREY]),
    "webp": (saved(RGB, "WEBP", lossless=True), RGB),
    "jpeg 2000": (imagecodecs.jpeg2k_encode(RGB16, level=0), RGB16),
    "pgm": (saved(GREY, "PPM"), GREY),
    "pgm from Windows": (b"P5\r\n# note\r\n24 20\r\n255\r\n" + GREY.tobytes(), GREY),
    "pgm as text": (b"P2 24 20 255\n" + as_text(GREY) + b"\n", GREY),
    "ppm 16": (b"P6 24 20 65535\n" + RGB16.astype(">u2").tobytes(), RGB16),
    "pbm": (saved(BITS, "PPM"), BITS * np.uint8(255)),
    "pbm as text": (b"P1 24 20\n" + as_text(~BITS), BITS * np.uint8(255)),
    "pfm": (saved(FLOATS, "PPM"), FLOATS),
    "npy": (npy(RGB), RGB),
    "npy fortran big-endian": (npy(np.asfortranarray(FLOATS.astype(">f4"))), FLOATS),
}
LOSSY = {
    "jpeg": saved(SMOOTH, "JPEG", quality=95),
    "jpeg progressive": saved(SMOOTH, "JPEG", quality=95, progressive=True),
    "jpeg cmyk": saved(Image.fromarray(SMOOTH).convert("CMYK"), "JPEG", quality=95),
    "jpeg from a phone": saved(
        SMOOTH, "MPO", quality=95, save_all=True, append_images=[Image.new("RGB", (8, 8))]
    ),
    "tiff jpeg": tiff(SMOOTH, compression="jpeg"),
    "webp": saved(SMOOTH, "WEBP", quality=95),
    "avif": saved(SMOOTH, "AVIF", quality=95, speed=10),
}
EVERY_KIND = {**{name: bytes(data) for name, (data, _) in LOSSLESS.items()}, **LOSSY}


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
