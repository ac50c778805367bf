"""Small files that would crash a decoder, stall it or fill the memory."""

import os
import struct
import threading
import zlib

import imagecodecs
import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal

from fernery.errors import InvalidInputError, TooLargeError, UnsupportedFormatError
from fernery.images.decoders import isolation
from fernery.images.decoders.frame import Frame, Picture
from fernery.images.files import decode, decode_frames, image_size
from tests.formats.files import png_of_chunks, png_of_rows, saved, tiff
from tests.formats.specimens import GREY, LOSSLESS, LOSSY, RARE_KINDS, RGB16
from tests.memory import peak_bytes


def tiff_of_directories(directories, values=b""):
    """Each directory is (tags, index of the next or None); a tag is (code, type, count, value)."""
    size = 6 + 12 * len(directories[0][0])
    first = 8 + len(values)
    data = b"II*\0" + struct.pack("<I", first) + values
    for tags, following in directories:
        data += struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *tag) for tag in tags)
        data += struct.pack("<I", 0 if following is None else first + following * size)
    return data


def page_tags(rows=1, strips=1, width=1):
    sizes = [(256, 4, 1, width), (257, 4, 1, rows), (258, 3, 1, 8), (262, 3, 1, 1)]
    return [*sizes, (273, 4, strips, 8), (278, 4, 1, 1), (279, 4, strips, 8 if strips > 1 else 1)]


@pytest.mark.parametrize("pages", [1, 2, 150])
def test_a_loop_of_tiff_pages_is_refused(pages):
    data = tiff_of_directories([(page_tags(), (page + 1) % pages) for page in range(pages)], b"ab")
    with pytest.raises(InvalidInputError, match="loop"):
        decode(data, frame=0)


def test_tiff_pages_that_all_name_one_long_list_are_refused():
    tags = page_tags(rows=50_000, strips=50_000)
    pages = [(tags, page + 1) for page in range(999)] + [(tags, None)]
    with pytest.raises(InvalidInputError, match="more values"):
        image_size(tiff_of_directories(pages, bytes(200_000)), 0)


def test_tiff_strips_that_each_cover_the_file_are_refused():
    values = np.full(1000, 2000, "<u4").tobytes()
    with pytest.raises(InvalidInputError, match="overlap"):
        decode(tiff_of_directories([(page_tags(rows=1000, strips=1000), None)], values))


def test_a_tiff_strip_that_is_a_huge_jpeg_is_refused():
    data = bytearray(tiff(GREY, compression="jpeg"))
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, 65000, 65000)
    with pytest.raises(InvalidInputError, match="more memory"):
        decode(bytes(data))


def test_a_jpeg_of_endless_scans_is_refused():
    data = LOSSY["jpeg progressive"]
    last_scan = data[data.rindex(b"\xff\xda") : -2]
    with pytest.raises(UnsupportedFormatError, match="500 scans"):
        decode(data[:-2] + last_scan * 600 + data[-2:])
    assert_array_equal(decode(data + last_scan * 600), decode(data))


def test_a_later_gif_frame_cannot_pass_the_pixel_limit():
    huge = b"," + struct.pack("<4HB", 0, 0, 9000, 9000, 0) + b"\x02\x01\x2c\0;"
    data = saved(GREY, "GIF")[:-1] + huge
    assert_array_equal(decode(data, frame=0, max_pixels=480), GREY)
    with pytest.raises(TooLargeError, match="FERNERY_MAX_PIXELS"):
        decode(data, frame=1, max_pixels=480)


@pytest.mark.parametrize("size", [(0, 2**31), (2**31, 0)])
def test_a_png_with_an_empty_side_takes_no_memory(size):
    def refuse():
        with pytest.raises(InvalidInputError, match="no pixels"):
            decode(png_of_rows(*size, 8, 0, b""))

    assert peak_bytes(refuse) < 1 << 20


def test_frames_that_are_held_together_count_together():
    with pytest.raises(TooLargeError, match=r"3 frames.*FERNERY_MAX_PIXELS"):
        decode(RARE_KINDS["avif animated 10"], frame=0, max_pixels=2 * 480)


def test_the_way_to_a_late_frame_is_limited():
    frames = np.arange(40, dtype=np.uint8).repeat(100).reshape(40, 10, 10)
    data = bytes(imagecodecs.apng_encode(frames))
    assert_array_equal(decode(data, frame=10, max_pixels=100), frames[10])
    with pytest.raises(TooLargeError, match=r"frame 39.*FERNERY_MAX_PIXELS"):
        decode(data, frame=39, max_pixels=100)
    assert len(list(decode_frames(data, 100)[1])) == 40


def failing_frames(data):
    def read(_color):
        if data == b"crash":
            os.abort()
        if data == b"stall":
            isolation._exit_after(0.01)
            threading.Event().wait()
        return Picture(np.ones(8 << 30, np.uint8))

    return [Frame(1, 1, read)]


@pytest.mark.parametrize(
    ("data", "cause"), [(b"crash", "crashed"), (b"stall", "not finish"), (b"grow", "more memory")]
)
def test_a_decoder_that_fails_in_its_child_leaves_us_working(data, cause):
    (frame,) = isolation.isolated(failing_frames, data)
    with pytest.raises((ValueError, ChildProcessError), match=cause):
        frame.read(True)
    assert_array_equal(decode(bytes(LOSSLESS["jpeg 2000"][0]), color=True), RGB16)


def test_a_child_that_ended_while_idle_is_replaced():
    data = bytes(LOSSLESS["jpeg 2000"][0])
    decode(data)
    for child in isolation._idle:
        psutil.Process(child._process.pid).kill()
    assert_array_equal(decode(data, color=True), RGB16)


def test_libpng_is_not_shown_the_text_of_a_png(monkeypatch):
    shown, png_decode = [], imagecodecs.png_decode
    monkeypatch.setattr(imagecodecs, "png_decode", lambda png: shown.append(png) or png_decode(png))
    parts = [(b"zTXt", b"a\0\0" + zlib.compress(bytes(999))), (b"IDAT", zlib.compress(b"\0\x80"))]
    assert decode(png_of_chunks(2, 1, 1, 0, parts)).tolist() == [[255, 0]]
    assert len(shown) == 1 and b"zTXt" not in shown[0]


def test_comments_among_text_samples_take_no_memory():
    data = b"P2 2 2 255\n" + b"1 #\n" * 50_000
    assert decode(data).tolist() == [[1, 1], [1, 1]]
    assert peak_bytes(lambda: decode(data)) < 4 * len(data)
