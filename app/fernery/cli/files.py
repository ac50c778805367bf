"""Files and folders on disk, read as the service reads uploads."""

import mmap
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import typer

from fernery.cli.running import read_settings
from fernery.engine.threads import thread_map
from fernery.errors import naming
from fernery.formats.columns import Columns, join_signatures, split_signatures
from fernery.formats.datasets import read_dataset
from fernery.formats.names import is_clutter
from fernery.formats.uploads import ImageFile, Upload, batches, read_images
from fernery.images.compression import uncompressed_name
from fernery.images.files import looks_like_image
from fernery.images.raster import Raster, ReadOptions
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


class _Span(NamedTuple):
    offset: int
    size: int


@contextmanager
def training_examples(
    paths: Sequence[Path], options: ReadOptions, *, labelled: bool
) -> Iterator[Examples]:
    """All but the test split and, if `labelled`, those with no class. Pixels stay on disk."""
    with tempfile.TemporaryFile() as spool:

        def keep(data: bytes) -> _Span:
            return _Span(spool.tell(), spool.write(data))

        uploads = _uploads(paths, lambda _: True)
        contents = read_dataset(uploads, keep, read_settings().limits, options=options)
        for skipped in contents.skipped:
            typer.echo(f"Skipped {skipped.file!r}: {skipped.reason}", err=True)
        items = [
            contents.items[row] for row in Columns.of(contents.items).rows_to_learn_from(labelled)
        ]
        columns, signatures = Columns.of(items), join_signatures(items)
        spool.flush()
        with mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ) as stored:
            yield columns.examples(
                partial(columns.load, span=lambda offset, size: stored[offset : offset + size]),
                known_keys=[item.key for item in items],
                known_signatures=split_signatures(signatures, len(items)),
            )


def map_images(
    paths: Sequence[Path],
    color: bool,
    options: ReadOptions,
    work: Callable[[Raster], Result],
    progress: Progress,
) -> list[tuple[str, Result]]:
    """Each image's name with `work(image)`, in order."""
    limits = read_settings().limits

    def is_image(upload: Upload) -> bool:
        name = uncompressed_name(upload.name)
        return not is_clutter(name) and looks_like_image(name, upload.file.read(64))

    def files() -> Iterator[ImageFile]:
        return read_images(_uploads(paths, is_image), limits, options.bands)

    def take(file: ImageFile) -> tuple[str, Result]:
        with naming(file.name):
            image = file.decode(color=color, max_pixels=limits.max_pixels, options=options)
            return file.name, work(image)

    count = sum(1 for _ in files())
    results: list[tuple[str, Result]] = []
    for batch in batches(files()):
        results += thread_map(take, batch)
        progress(len(results) / count, f"{len(results):,} of {count:,}")
    return results
