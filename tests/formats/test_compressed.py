"""Files that are compressed by themselves, and the bounds on a zip's directory."""

import bz2
import gzip
import lzma
import tarfile

import numpy as np
import pytest

from fernery.errors import InvalidInputError, TooLargeError
from fernery.formats.uploads import read_images
from fernery.limits import Limits
from tests.formats.files import images, noise, npy, png, read, tarred, uploads, zipped

COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
PACKINGS = {
    "loose": lambda files: files,
    "zip": lambda files: {"all.zip": zipped(files)},
    "tar.gz": lambda files: {"all.tar.gz": tarred(files, "gz")},
}


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_compressed_file_is_read_as_what_it_holds(suffix, packing):
    plain = images("1.png", "2.png") | {"labels.csv": b"file,label\n1.png,oak\n2.png,elm\n"}
    files = {f"{name}.{suffix}": COMPRESSORS[suffix](data) for name, data in plain.items()}
    contents = read(PACKINGS[packing](files))
    found = [(item.name, item.label, item.stored) for item in contents.items]
    assert found == [("1.png", "oak", plain["1.png"]), ("2.png", "elm", plain["2.png"])]
    assert contents.skipped == []


def test_a_compressed_body_needs_no_name():
    stack = noise(3, 7, 7)
    files = read_images(uploads({"": gzip.compress(npy(stack))}), Limits())
    assert np.array_equal([file.decode().pixels for file in files], stack)


def test_a_cut_compressed_file_is_refused_alone_and_skipped_in_an_archive():
    cut = {"cut.png.gz": gzip.compress(png())[:-6]}
    with pytest.raises(InvalidInputError, match=r"The file cut\.png\.gz is damaged or cut off"):
        read(cut)
    nested = {"more.tar.gz": tarred(images("2.png"), "gz")}
    contents = read({"a.zip": zipped(cut | nested | images("1.png"))})
    assert [item.name for item in contents.items] == ["1.png"]
    reasons = dict(contents.skipped)
    assert "damaged" in reasons["cut.png.gz"] and "inside an archive" in reasons["more.tar.gz"]


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("limit", ["max_file_bytes", "max_unpacked_bytes"])
def test_the_limits_count_decompressed_bytes(limit, packing):
    files = {"a.pgm.gz": gzip.compress(b"P5 2000 1000 255\n" + bytes(2_000_000))}
    with pytest.raises(TooLargeError, match=limit.upper()):
        read(PACKINGS[packing](files), Limits(**{limit: 100_000}))


def test_a_compressed_tar_without_a_signature_is_still_a_tar():
    tar = bytearray(tarred(images("1.png"), format=tarfile.USTAR_FORMAT))
    tar[257:265], tar[148:156] = bytes(8), b" " * 8
    tar[148:156] = b"%06o\0 " % sum(tar[:512])
    assert [item.name for item in read({"": gzip.compress(tar)}).items] == ["1.png"]


def test_a_zip_cannot_understate_its_entries():
    archive = bytearray(zipped({f"{number}/": b"" for number in range(30)} | images("1.png")))
    archive[-14:-10] = b"\1\0\1\0"  # the two counts in its end record
    with pytest.raises(TooLargeError, match=r"31 entries.*FERNERY_MAX_FILES"):
        read({"a.zip": archive}, Limits(max_files=10))


def test_an_oversized_zip_directory_is_not_read():
    archive = zipped({f"{number}{'x' * 60_000}": b"" for number in range(5)})
    with pytest.raises(TooLargeError, match=r"directory has .* bytes.*FERNERY_MAX_FILES"):
        read({"a.zip": archive}, Limits(max_files=10))
