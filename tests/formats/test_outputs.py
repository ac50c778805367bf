"""Every output format gives back what it was given, whatever the shape and the type."""

import csv
import io
import json

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from fernery.api.pictures import thumbnail
from fernery.errors import InvalidInputError
from fernery.formats.outputs import FORMATS, Codes, Histograms, png
from tests.formats.files import noise
from tests.memory import peak_bytes

SHAPES = [(1, 1), (1, 3), (3, 1), (2, 4), (256, 1), (8998, 2), (2, 300_001), (70, 1000)]


def written(name, result):
    return io.BytesIO(b"".join(FORMATS[name].write(result)))


def codes_of_json(file):
    reply = json.load(file)
    return np.array(reply["codes"], reply["dtype"]).reshape(reply["shape"])


def histograms_of_json(file):
    reply = json.load(file)
    return reply["files"], reply["histograms"]


def histograms_of_csv(file):
    header, *rows = csv.reader(io.TextIOWrapper(file, "utf-8", newline=""))
    assert {len(row) for row in rows} == {len(header)}
    return [row[0] for row in rows], [[float(cell) for cell in row[1:]] for row in rows]


CODE_READERS = {
    "npy": np.load,
    "npz": lambda file: dict(np.load(file))["member_0"],
    "json": codes_of_json,
    "png": lambda file: np.asarray(Image.open(file)),
}
HISTOGRAM_READERS = {
    "npy": lambda file: (None, np.load(file)),
    "npz": lambda file: [array.tolist() for array in np.load(file).values()],
    "json": histograms_of_json,
    "csv": histograms_of_csv,
}


def test_every_format_is_read_back_here():
    assert {name for name, each in FORMATS.items() if each.codes} == {*CODE_READERS, "preview"}
    assert {name for name, each in FORMATS.items() if each.histograms} == {*HISTOGRAM_READERS}


@pytest.mark.parametrize("name", CODE_READERS)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
def test_codes_come_back(name, dtype):
    for shape in SHAPES:
        for codes in (noise(*shape, dtype=dtype), noise(*shape[::-1], dtype=dtype).T[::-1]):
            result = Codes({"member_0": codes}, np.iinfo(dtype).max + 1)
            if (name, dtype) == ("png", np.uint32):
                with pytest.raises(InvalidInputError, match="format=npy"):
                    written(name, result)
            else:
                assert_array_equal(CODE_READERS[name](written(name, result)), codes, strict=True)


@pytest.mark.parametrize("bits", [0, 1, 8, 9, 16, 32])
def test_a_preview_shows_the_first_eight_bits(bits):
    for shape in SHAPES:
        codes = noise(*shape, dtype=np.min_scalar_type(2**bits - 1), top=2**bits - 1)
        picture = Image.open(written("preview", Codes({"member_0": codes}, 2**bits)))
        assert picture.mode == "P"
        assert_array_equal(picture, codes.astype(np.int64) * 256 >> bits)


@pytest.mark.parametrize("shape", [(1, 1, 3), (300, 1, 3), (1, 1_100_000, 3), (1_100_000, 1)])
def test_pictures_come_back(shape):
    assert_array_equal(Image.open(io.BytesIO(png(noise(*shape)))), noise(*shape))


@pytest.mark.parametrize("name", HISTOGRAM_READERS)
@pytest.mark.parametrize("dtype", [np.uint32, np.float32])
@pytest.mark.parametrize("shape", [(1, 1), (1, 270_000), (3000, 1), (7, 5)])
def test_histograms_come_back(name, dtype, shape):
    rows = noise(*shape, dtype=np.uint32)
    rows = rows if dtype == np.uint32 else (1 / (rows + 1.0)).astype(dtype)
    names = ["a.png", 'é, "b".png', "two\nlines", "名"]
    files = [names[index % 4] for index in range(len(rows))]
    found_files, found = HISTOGRAM_READERS[name](written(name, Histograms(files, rows, {})))
    assert found_files == (None if name == "npy" else files)
    assert_array_equal(np.array(found, dtype), rows)


@pytest.mark.parametrize("shape", [(1, 1), (1, 5000), (5000, 1, 3), (40, 3), (9, 9, 3)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int64, np.float32, np.float64])
def test_a_thumbnail_of_any_image_fits_its_size(shape, dtype):
    ends = np.finfo(dtype) if np.dtype(dtype).kind == "f" else np.iinfo(dtype)
    image = np.array([ends.min, ends.max], dtype)[noise(*shape, top=1)]
    picture = Image.open(io.BytesIO(png(thumbnail(image, 16))))
    assert max(picture.size) == min(16, max(shape[:2]))
    assert picture.mode == ("RGB" if len(shape) == 3 else "L")


def test_a_png_is_written_without_a_copy_of_its_pixels():
    pixels = noise(3000, 2000, 3)
    assert_array_equal(imagecodecs.png_decode(png(pixels)), pixels)  # libpng checks every checksum
    assert peak_bytes(lambda: png(pixels)) < 1.3 * pixels.nbytes
