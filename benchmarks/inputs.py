"""Decoding beside Pillow, and reading an upload beside decoding its images alone.

python -m benchmarks.inputs [ZIP...]
"""

import io
import sys
import time
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data as photographs

from benchmarks.harness import Race, race_table, seconds
from fernery.formats.datasets import read_dataset
from fernery.formats.uploads import Upload
from fernery.images.files import decode
from fernery.limits import Limits


def decoding_races() -> Iterator[Race]:
    grey, colour = photographs.camera(), photographs.astronaut()
    for work, pixels, format in [
        ("PNG, grey, 200x200", grey[100:300, 100:300], "PNG"),
        ("PNG, colour, 512x512", colour, "PNG"),
        ("JPEG, colour, 1024x1024", np.tile(colour, (2, 2, 1)), "JPEG"),
    ]:
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, format, quality=90)
        yield _decoding_race(work, file.getvalue())


def _decoding_race(work: str, data: bytes) -> Race:
    def pillow() -> np.ndarray:
        return np.asarray(Image.open(io.BytesIO(data)).convert("L"))

    assert np.abs(decode(data) - pillow().astype(int)).mean() < 0.5
    return Race(f"{work}, to grey; Pillow", seconds(lambda: decode(data)), seconds(pillow))


def upload_race(paths: list[Path]) -> Race:
    with ExitStack() as stack:
        archives = [stack.enter_context(zipfile.ZipFile(path)) for path in paths]
        uploads = [Upload(path.name, stack.enter_context(path.open("rb"))) for path in paths]
        started = time.perf_counter()
        items = read_dataset(uploads, len, Limits()).items
        ours = time.perf_counter() - started
        files = [zip.read(name) for zip in archives for name in zip.namelist() if name[-1] != "/"]
    assert len(items) == len(files)
    started = time.perf_counter()
    for file in files:
        decode(file)
    work = f"Read an upload of {len(items):,} images; decoding them on one thread"
    return Race(work, ours, time.perf_counter() - started, floor=0.5)


if __name__ == "__main__":
    races = list(decoding_races())
    if archive_paths := [Path(argument) for argument in sys.argv[1:]]:
        races.append(upload_race(archive_paths))
    print(race_table(races))
