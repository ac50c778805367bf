import gzip
import tarfile
import tracemalloc
import unicodedata
import zipfile
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fernery.errors import InvalidInputError, TooLargeError, UnsupportedFormatError
from fernery.formats.datasets import read_dataset
from fernery.formats.folders import places
from fernery.formats.uploads import read_images
from fernery.images.files import decode
from fernery.images.npy import read_features, read_stack
from fernery.learning.examples import pixel_key
from fernery.limits import Limits
from fernery.samples import sample_archive, sample_files
from tests.formats.files import (
    images,
    noise,
    npy,
    png,
    read,
    saved,
    tarred,
    tiff,
    uploads,
    written,
    zipped,
)

PACKERS = {"zip": zipped, "tar": tarred, "tar.gz": partial(tarred, compression="gz")}
CLUTTER = {
    "__MACOSX/set/oak/._1.png": b"\0\5\x16\7",
    "set/.DS_Store": b"\0\0\0\1Bud1",
    "set/elm/Thumbs.db": b"\xd0\xcf",
    "set/README": b"Trees",
    "set/notes.docx": zipped(images("word/media/figure.png")),
    "set/sizes.csv": b"file,bytes\n1.png,100\n",
}
TREES = {
    **images("set/oak/1.png", "set/elm/1.png", "set/elm/no extension"),
    unicodedata.normalize("NFD", "set/érable/2.JPG"): saved(noise(9, 7, 3), "JPEG"),
}


def labels(contents):
    return [item.label for item in contents.items]


@pytest.mark.parametrize("pack", [*PACKERS.values(), None], ids=[*PACKERS, "dropped folder"])
def test_a_folder_as_desktops_leave_it(pack):
    files = CLUTTER | TREES
    contents = read({"upload": pack(files)} if pack else files)
    assert labels(contents) == ["oak", "elm", "elm", "érable"]
    assert [item.stored for item in contents.items] == list(TREES.values())
    assert sorted(file for file, _ in contents.skipped) == sorted(CLUTTER)


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_zip_names_without_the_unicode_flag(encoding):
    name = "érable".encode(encoding)
    archive = zipped(images(f"{'x' * len(name)}\\1.png")).replace(b"x" * len(name), name)
    assert labels(read({"a.zip": archive})) == ["érable"]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("1.png 2.png", ["--", "--"]),
        ("oak/1.png oak/2.png", ["oak--", "oak--"]),
        ("a/b/oak/1.png a/b/elm/1.png", ["oak--", "elm--"]),
        ("oak/s1/1.png elm/s2/1.png", ["oak-s1-", "elm-s2-"]),
        ("a/Train/oak/1.png a/val/elm/1.png", ["oak--train", "elm--validation"]),
        ("train/oak/1.png test/1.png", ["oak--train", "--test"]),
        ("train/1.png test/1.png", ["--train", "--test"]),
        ("train/1.png car/1.png", ["train--", "car--"]),
        ("train/1.png", ["train--"]),
        ("oak/images/1.png elm/images/1.png", ["oak--", "elm--"]),
        ("oak/train/1.png elm/test/1.png", ["oak--train", "elm--test"]),
        ("cover.png a/oak/1.png a/elm/1.png", ["--", "oak--", "elm--"]),
    ],
)
def test_folders_give_label_group_and_split(paths, expected):
    assert ["-".join(part or "" for part in place) for place in places(paths.split())] == expected


def test_a_known_class_is_not_a_wrapping_folder():
    files = images("oak/s1/1.png", "oak/s2/1.png")
    assert labels(read(files, known_labels={"oak"})) == ["oak", "oak"]


def test_the_label_field_overrides_folders():
    assert labels(read(images("a/1.png", "b/2.png", "3.png"), label=" oak ")) == ["oak"] * 3


def test_archive_paths_are_only_names():
    contents = read({"a.tar": tarred(images("../../oak/1.png", "/elm/1.png"))})
    assert [item.name for item in contents.items] == ["oak/1.png", "elm/1.png"]


def test_whatever_is_left_out_is_listed():
    files = images("oak/1.png", "elm/1.png", "cover.png")
    files |= {"oak/cut": png()[:60], "oak/0.jpg": b"", "oak/link.png": None, "more.zip": zipped({})}
    contents = read({"a.tar": tarred(files)})
    assert labels(contents) == ["oak", "elm"]
    causes = {"oak/cut": "cut off", "oak/0.jpg": "empty", "oak/link.png": "link"}
    causes |= {"more.zip": "inside an archive", "cover.png": "outside the class folders"}
    assert len(contents.skipped) == len(causes)
    assert all(causes[file] in reason for file, reason in contents.skipped)


def test_an_upload_without_a_readable_image_is_refused():
    with pytest.raises(InvalidInputError, match=r"1\.png: The PNG file is damaged"):
        read({"1.png": png()[:60]})
    with pytest.raises(UnsupportedFormatError, match="notes"):
        read({"notes": b"text"})
    with pytest.raises(InvalidInputError, match="holds no image"):
        read({"a.zip": zipped(CLUTTER)})


@pytest.mark.parametrize("kind", PACKERS)
def test_a_cut_archive_is_refused(kind):
    archive = PACKERS[kind](TREES)
    # In the tar, a cut between two members, which tarfile takes for the end.
    with pytest.raises(InvalidInputError, match="damaged or cut off"):
        read({"a": archive[: 1024 if kind == "tar" else -6]})


def test_a_broken_tar_header_is_not_the_end():
    with pytest.raises(InvalidInputError, match="header is broken"):
        read({"a.tar": tarred(TREES).replace(b"set/elm/1.png", b"set/elm/2.png")})


def test_zips_that_cannot_be_unpacked_say_so():
    with pytest.raises(UnsupportedFormatError, match="plain Deflate"):
        read({"a.zip": zipped(TREES, zipfile.ZIP_BZIP2)})
    locked = bytearray(zipped(TREES))
    locked[locked.index(b"PK\1\2") + 8] |= 1
    with pytest.raises(UnsupportedFormatError, match="password"):
        read({"a.zip": locked})


@pytest.mark.parametrize("kind", PACKERS)
@pytest.mark.parametrize(
    "limit", ["max_pixels", "max_file_bytes", "max_unpacked_bytes", "max_files", "max_items"]
)
def test_each_limit_names_its_setting(kind, limit):
    with pytest.raises(TooLargeError, match=f"FERNERY_{limit.upper()}"):
        read({"a": PACKERS[kind](TREES)}, Limits(**{limit: 3}))


def test_a_huge_tar_header_is_not_read():
    entry = tarfile.TarInfo("name")
    entry.type, entry.size = tarfile.GNUTYPE_LONGNAME, 1 << 32
    with pytest.raises(InvalidInputError, match="a header claims"):
        read({"a.tgz": gzip.compress(entry.tobuf())})


def test_memory_does_not_follow_the_size_of_an_archive():
    plane = b"P5 2000 1000 255\n" + bytes(2_000_000)
    sent = uploads({"a.zip": zipped({f"{n}.pgm": plane for n in range(80)})})
    tracemalloc.start()
    contents = read_dataset(sent, len, Limits())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(contents.items) == 80
    assert peak < 100e6


def test_each_page_is_an_item_and_a_repeat_has_the_same_key():
    pages = noise(3, 8, 9)
    items = read({"oak/a.tif": tiff(*pages), "oak/b.png": saved(pages[1])}).items
    assert [item.name for item in items[:3]] == [f"oak/a.tif[{n}]" for n in range(3)]
    assert_array_equal([decode(item.stored, frame=item.frame) for item in items[:3]], pages)
    assert len({item.key for item in items}) == 3
    assert items[1].key == items[3].key


@pytest.mark.parametrize("shape", [(6, 7, 7), (6, 3, 3), (6, 5, 5, 3)])
@pytest.mark.parametrize("order", "CF")
def test_patches_come_back_as_they_went_in(shape, order):
    patches = noise(*shape).copy(order)
    archive = written(np.savez_compressed, patches=patches, labels=[0, 0, 1, 1, 2, 2])
    contents = read({"a.npz": archive})
    assert labels(contents) == list("001122")
    for item, patch in zip(contents.items, patches, strict=True):
        assert_array_equal(read_stack(item.stored)[item.frame], patch)
        assert item.key == pixel_key(decode(item.stored, frame=item.frame, color=True))


def test_a_large_stack_is_stored_in_pieces():
    stack = noise(5, 2000, 1500)
    items = read({"a.npy": npy(stack)}).items
    assert [item.frame for item in items] == [0, 1, 0, 1, 0]
    assert_array_equal([read_stack(item.stored)[item.frame] for item in items], stack)


@pytest.mark.parametrize(
    "column", [[1, 0], [1.0, 0.0], ["1", "0"], [b"1", b"0"], [[1], [0]], [[0, 1], [1, 0]]]
)
def test_labels_as_numpy_users_keep_them(column):
    assert labels(read({"X.npy": npy(noise(2, 7, 7)), "y.npy": npy(column)})) == ["1", "0"]


def test_arrays_named_for_splits():
    x_train, x_test = noise(2, 7, 7), noise(2, 7, 7, seed=1)
    archive = written(np.savez, x_train=x_train, y_test=[3, 4], x_test=x_test, y_train=[1, 2])
    found = [(item.label, item.split) for item in read({"a.npz": archive}).items]
    assert found == [("1", "train"), ("2", "train"), ("3", "test"), ("4", "test")]


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ([1, 2, 3], "has 3 values"),
        ([1, np.nan], "nan"),
        (np.array(["a", 1], object), "pickled"),
        (np.array([65, 2**31], "u4").view("U1"), "not Unicode"),
    ],
)
def test_bad_label_arrays_refuse_the_upload(column, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read({"a.npz": written(np.savez, noise(2, 7, 7), column)})


def test_local_features_of_any_count():
    arrays = {"oak/1.npy": noise(5, 128), "elm/1.npy": noise(1, 128)}
    files = {name: npy(array) for name, array in arrays.items()}
    contents = read(files | {"elm/2.png": png()}, features=True)
    assert labels(contents) == ["oak", "elm"]
    assert_array_equal(read_features(contents.items[0].stored), arrays["oak/1.npy"])
    assert [file for file, _ in contents.skipped] == ["elm/2.png"]


def test_images_to_encode_keep_their_order_and_names():
    stack = noise(2, 7, 7)
    sent = {
        "z.png": png(),
        "a.zip": zipped(CLUTTER | images("b.png", "a.png")),
        "s.npy": npy(stack),
    }
    files = list(read_images(uploads(sent), Limits()))
    assert [file.name for file in files] == ["z.png", "b.png", "a.png", "s.npy[0]", "s.npy[1]"]
    assert_array_equal(files[-1].decode().pixels, stack[1])


@pytest.mark.parametrize("name", ["cut.png", "drawing.svg"])
def test_an_unreadable_image_to_encode_is_not_passed_over(name):
    (file,) = read_images(uploads({"a.zip": zipped({name: b"?"})}), Limits())
    with pytest.raises(InvalidInputError, match=name):
        file.decode()


def test_the_bundled_samples_are_three_classes_without_repeats():
    items = read({split: sample_archive(split) for split in ("train", "test")}).items
    assert {item.label for item in items} == {"brick", "grass", "gravel"}
    assert len({item.key for item in items}) == len(sample_files("train") + sample_files("test"))
