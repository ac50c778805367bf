"""Public conformance files against planes made by other decoders. Needs FERNERY_TEST_DATA."""

import csv

import numpy as np
import pytest

from fernery.engine.planes import to_grey
from fernery.errors import InvalidInputError, UnsupportedFormatError
from fernery.images.files import decode, image_size


def ranks(plane):
    return np.unique(plane, return_inverse=True)[1]


def check_file(folder, row):
    data = (folder / row["file"]).read_bytes()
    if row["expect"] == "refuse":
        with pytest.raises(InvalidInputError, match=r"cut off|NaN"):
            decode(data)
        return
    try:
        grey, colour = decode(data, frame=0), decode(data, frame=0, color=True)
    except UnsupportedFormatError:
        assert row["expect"] == "right-or-refuse"
        return
    assert grey.shape == colour.shape[:2] == (int(row["height"]), int(row["width"]))
    assert image_size(data, 0) == grey.shape
    assert np.abs(to_grey(colour) - grey.astype(float)).mean() <= 0.01 * np.ptp(grey.astype(float))
    expected = folder / "expected" / f"{row['file']}.npy"
    if row["expect"] != "size" and expected.exists():
        plane = np.load(expected)
        near = (
            colour.ndim == 3 and grey.itemsize == 1 and np.abs(grey - plane.astype(int)).max() < 2
        )
        assert near or np.array_equal(ranks(grey), ranks(plane))


def test_every_file_gives_what_is_expected(test_data, subtests):
    folder = test_data / "formats"
    for row in csv.DictReader((folder / "expected.csv").read_text().splitlines()):
        with subtests.test(row["file"]):
            check_file(folder, row)


@pytest.mark.parametrize("orientation", [0, 2, 3, 4, 5, 6, 7, 8])
def test_photographs_come_upright(test_data, orientation):
    folder = test_data / "formats" / "exif-orientation"
    upright, turned = (
        decode((folder / f"Portrait_{n}.jpg").read_bytes()) for n in (1, orientation)
    )
    assert np.abs(upright.astype(int) - turned).mean() < 3
