"""Files and folders on disk, read as the service reads uploads."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import typer

from fernery.cli.running import read_settings
from fernery.engine.arrays import Array
from fernery.engine.threads import thread_map
from fernery.formats.datasets import read_dataset
from fernery.formats.names import is_clutter
from fernery.formats.uploads import ImageFile, Upload, batches, naming, read_images
from fernery.images.files import decode, looks_like_image
from fernery.learning.examples import Examples
from fernery.learning.progress import Progress

Result = TypeVar("Result")


def _uploads(paths: Sequence[Path], wanted: Callable[[Upload], bool]) -> Iterator[Upload]:
    """Each file given, and each wanted one inside a folder, named by its path from there."""
    for path in paths:
        if not path.is_dir():
            with path.open("rb") as file:
                yield Upload(path.name, file)
            continue
        for inner in sorted(filter(Path.is_file, path.rglob("*"))):
            with inner.open("rb") as file:
                if wanted(upload := Upload(inner.relative_to(path).as_posix(), file)):
                    yield upload


@contextmanager
def training_examples(paths: Sequence[Path], *, labelled: bool) -> Iterator[Examples]:
    """All but the test split and, if `labelled`, those with no class. Pixels stay on disk."""
    limits = read_settings().limits
    with tempfile.TemporaryFile(buffering=0) as spool:

        def keep(data: bytes) -> tuple[int, int]:
            return spool.write(data), spool.tell() - len(data)

        @lru_cache(maxsize=4)  # one array holds many patches
        def fetch(size: int, offset: int) -> bytes:
            return os.pread(spool.fileno(), size, offset)

        def read(index: int, color: bool) -> Array:
            data, frame = fetch(*items[index].stored), items[index].frame
            return decode(data, color=color, frame=frame, max_pixels=limits.max_pixels)

        contents = read_dataset(_uploads(paths, lambda _: True), keep, limits)
        for skipped in contents.skipped:
            typer.echo(f"Skipped {skipped.file!r}: {skipped.reason}", err=True)
        items = [item for item in contents.items if item.split != "test"] or contents.items
        if labelled:
            items = [item for item in items if item.label is not None] or items
        labels = [item.label for item in items if item.label is not None]
        yield Examples(
            len(items),
            read,
            labels if len(labels) == len(items) else None,
            groups=[item.group for item in items] if any(item.group for item in items) else None,
            eyes=[item.eyes for item in items] if any(item.eyes for item in items) else None,
            names=[item.name for item in items],
            known_keys=[item.key for item in items],
        )


def map_images(
    paths: Sequence[Path], color: bool, work: Callable[[Array], Result], progress: Progress
) -> list[tuple[str, Result]]:
    """Each image's name with `work(image)`, in order."""
    limits = read_settings().limits

    def is_image(upload: Upload) -> bool:
        return not is_clutter(upload.name) and looks_like_image(upload.name, upload.file.read(64))

    def take(file: ImageFile) -> tuple[str, Result]:
        with naming(file.name):
            return file.name, work(file.decode(color=color, max_pixels=limits.max_pixels))

    count = sum(1 for _ in read_images(_uploads(paths, is_image), limits))
    results: list[tuple[str, Result]] = []
    for batch in batches(read_images(_uploads(paths, is_image), limits)):
        results += thread_map(take, batch)
        progress(len(results) / count, f"{len(results):,} of {count:,}")
    return results
