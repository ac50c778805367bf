"""Reading a dataset's upload in one pass and bounded memory.

Files are decoded and handed over for storing as they come. Labels are settled at the end, since
a wrapping folder shows only in the whole list of paths and a table may be the last file.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from operator import call
from typing import Any, Generic, NamedTuple

from fernery.engine.threads import thread_map
from fernery.errors import InvalidInputError, LimitError, UnsupportedFormatError, naming
from fernery.formats import labelling, patches
from fernery.formats.archives import WORKBOOK_SUFFIXES, Allowance, Member, Upload, members
from fernery.formats.items import Contents, Item, Skipped, Source, Stored
from fernery.formats.label_tables import NotLabelsError, read_rows
from fernery.formats.names import clean_label, clean_path, is_clutter
from fernery.formats.uploads import batches
from fernery.images import npy
from fernery.images.bands import is_stack
from fernery.images.copies import SMALLEST_SIDE, signature
from fernery.images.files import decode_frames, looks_like_image
from fernery.images.raster import AS_STORED, Range, Raster, ReadOptions
from fernery.learning.examples import pixel_key
from fernery.limits import Limits

__all__ = ["Contents", "Item", "Skipped", "read_dataset"]

_TABLE_SUFFIXES = (".csv", ".tsv", "labels.txt")
_TABLE_BYTES_A_FILE = 256
_OPTION_FAULTS = "range_mismatch", "bands_required", "unknown_band"


class _File(NamedTuple):
    source: Source
    data: bytes


class _Facts(NamedTuple):
    key: str
    shape: tuple[int, ...]
    dtype: str
    signature: bytes = b""
    levels: Range | None = None

    @classmethod
    def of(cls, raster: Raster, signed: bool = True) -> "_Facts":
        image = raster.pixels
        signed = signed and min(image.shape[:2]) >= SMALLEST_SIDE
        known = pixel_key(image), image.shape, image.dtype.name
        return cls(*known, signature(image) if signed else b"", raster.levels)


_Outcome = _Facts | tuple[int, Iterator[Raster]] | InvalidInputError


def read_dataset(
    uploads: Iterable[Upload],
    keep: Callable[[bytes], Stored],
    limits: Limits,
    *,
    label: str | None = None,
    features: bool = False,
    known_labels: Collection[str] = (),
    options: ReadOptions = AS_STORED,
) -> Contents[Stored]:
    """The items of an upload, and what was left out.

    `keep` is given the bytes of each readable file, by one thread at a time. After an exception the
    caller discards what it kept. `known_labels` tells a class's folder from a wrapping one.
    """
    label = clean_label(label or "")
    reader = _Reader(keep, limits, features, options)
    reader.read(uploads)
    sources = [source for source in reader.sources if source.items]
    if not sources:
        raise reader.first_failure or _nothing_found(reader.skipped)

    labelling.apply_folders(sources, known_labels)
    for source in sources:
        source.describe(label=label)
    skipped = reader.skipped
    skipped += patches.apply_columns(reader.columns, sources)
    skipped += labelling.apply_tables(reader.tables, sources, label)
    skipped += (Skipped(source.path, source.unplaced) for source in sources if source.unplaced)
    items = [item for source in sources if not source.unplaced for item in source.items]
    return Contents(items, skipped)


class _Reader(Generic[Stored]):
    def __init__(
        self, keep: Callable[[bytes], Stored], limits: Limits, features: bool, options: ReadOptions
    ) -> None:
        self._keep, self._limits, self._features, self._options = keep, limits, features, options
        self._allowance = Allowance(limits)
        self._item_count = self._row_count = 0
        self.sources: list[Source] = []
        self.tables: list[labelling.Table] = []
        self.columns: list[patches.Column] = []
        self.skipped: list[Skipped] = []
        self.first_failure: InvalidInputError | None = None

    def read(self, uploads: Iterable[Upload]) -> None:
        """While one batch is decoded, one thread stores the last and reads the next."""
        coming = batches(self._files(uploads))
        inspected: list[tuple[_File, _Outcome]] = []

        def move_on() -> list[_File]:
            self._store(inspected)
            inspected.clear()
            return next(coming, [])

        batch = move_on()
        while batch:
            steps: list[Callable[[], Any]] = [move_on, *(partial(self._inspect, f) for f in batch)]
            following, *outcomes = thread_map(call, steps)
            inspected += zip(batch, outcomes, strict=True)
            batch = following
        self._store(inspected)

    def _store(self, inspected: list[tuple[_File, _Outcome]]) -> None:
        for file, outcome in inspected:
            if isinstance(outcome, _Facts):
                self._add(file.source, Item(file.source.path, self._keep(file.data), *outcome))
            elif isinstance(outcome, InvalidInputError):
                self._fail(file.source, outcome)
            else:
                self._add_pages(file.source, *outcome)

    def _files(self, uploads: Iterable[Upload]) -> Iterator[_File]:
        """The files to decode. Everything else is dealt with on the way."""
        for member in map(_named_for_its_npz, members(uploads, self._allowance)):
            with naming(member.name):
                is_array = member.start.startswith(npy.NPY_SIGNATURE)
                header = npy.read_header(member.start) if is_array else None
                if reason := _reason_to_skip(member):
                    self.skipped.append(Skipped(member.name, reason))
                elif _is_table(member):
                    self._add_table(member)
                elif header and patches.is_column(member.name, header):
                    self._add_column(member, header)
                elif header and self._is_stack(header.shape):
                    self._add_stack(member)
                else:
                    yield _File(self._new_source(member), member.read_whole(self._limits))

    def _is_stack(self, shape: tuple[int, ...]) -> bool:
        return len(shape) in (3, 4) if self._features else is_stack(shape, self._options.bands)

    def _add_column(self, member: Member, header: npy.Header) -> None:
        self._limits.check("max_items", max(header.shape, default=1), "The array", "values")
        values = npy.read_array(member.read_whole(self._limits))
        self.columns.append(patches.Column(member.name, member.archive, values))

    def _add_table(self, member: Member) -> None:
        most_rows = self._limits.max_files
        try:
            if member.size > _TABLE_BYTES_A_FILE * (most_rows + 1000):
                raise NotLabelsError(f"It is too long for {most_rows:,} files (FERNERY_MAX_FILES).")
            rows = list(islice(read_rows(member.read_whole(self._limits)), most_rows + 1))
        except NotLabelsError as problem:
            if not member.in_folder:
                raise
            self.skipped.append(Skipped(member.name, str(problem)))
            return
        self._row_count += len(rows)
        self._limits.check("max_files", self._row_count, "The upload", "table rows or more")
        self.tables.append(labelling.Table(member.name, member.archive, member.in_folder, rows))

    def _inspect(self, file: _File) -> _Outcome:
        """Runs on the pool. Pages come back undecoded, to be held one at a time."""
        try:
            if self._features:
                return _Facts.of(Raster(npy.read_features(file.data)), signed=False)
            count, pages = decode_frames(file.data, self._limits.max_pixels, self._options)
            return (
                _Facts.of(next(pages)) if count == 1 and not self._options.bands else (count, pages)
            )
        except InvalidInputError as failure:
            return failure

    def _add_pages(self, source: Source, count: int, pages: Iterator[Raster]) -> None:
        """Each is stored as its pixels, so that reading one never walks through those before it,
        and needs no choice of bands."""
        try:
            for index, page in enumerate(pages):
                self._allowance.spend(page.pixels.nbytes, files=0)
                stored = self._keep(npy.write_stack(page.pixels[None]))
                name = f"{source.path}[{index}]" if count > 1 else source.path
                self._add(source, Item(name, stored, *_Facts.of(page)))
        except InvalidInputError as failure:
            self._fail(source, failure)

    def _add_stack(self, member: Member) -> None:
        source = self._new_source(member)
        for piece in patches.stack_pieces(member, self._limits, self._options.bands):
            shape, dtype, levels = piece.shape[1:], piece.dtype.name, None
            signatures = [b""] * len(piece)
            if not self._features:
                tall = Raster(piece.reshape(-1, *shape[1:])).with_levels(self._options.levels)
                piece, levels = tall.pixels.reshape(piece.shape), tall.levels
                if min(shape[:2]) >= SMALLEST_SIDE:
                    signatures = thread_map(signature, piece)
            homes: list[tuple[Stored, int | None]]
            if self._features:
                homes = [(self._keep(npy.write_array(each)), None) for each in piece]
            else:
                stored = self._keep(npy.write_stack(piece))
                homes = [(stored, frame) for frame in range(len(piece))]
            for image, (stored, frame), signed in zip(piece, homes, signatures, strict=True):
                name = f"{source.path}[{len(source.items)}]"
                facts = pixel_key(image), shape, dtype, signed, levels
                self._add(source, Item(name, stored, *facts, frame))

    def _new_source(self, member: Member) -> Source:
        self.sources.append(Source(member.name, member.archive))
        return self.sources[-1]

    def _add(self, source: Source, item: Item[Stored]) -> None:
        self._item_count += 1
        self._limits.check("max_items", self._item_count, "The upload", "items or more")
        source.items.append(item)

    def _fail(self, source: Source, failure: InvalidInputError) -> None:
        """A limit, or an option that is lacking or wrong, refuses the upload.

        A damaged file is listed, with the pages that it loses.
        """
        named = type(failure)(f"{source.path}: {failure}".removeprefix(": "), code=failure.code)
        if isinstance(failure, LimitError) or failure.code in _OPTION_FAULTS:
            raise named from failure
        self.first_failure = self.first_failure or named
        lost = f"Frames from {len(source.items)} on are left out. " if source.items else ""
        self.skipped.append(Skipped(source.path, f"{lost}{failure}"))


def _is_table(member: Member) -> bool:
    return member.name.lower().endswith(_TABLE_SUFFIXES)


def _reason_to_skip(member: Member) -> str | None:
    """A file that was sent by itself and holds an image is meant, whatever its name."""
    if is_clutter(member.name) and (member.archive or not looks_like_image("", member.start)):
        return "It is a hidden or system file."
    if member.obstacle:
        return member.obstacle
    if member.name.lower().endswith(WORKBOOK_SUFFIXES):
        if not member.in_folder:
            raise UnsupportedFormatError("It is a workbook. Save its labels as CSV.")
        return "It is a workbook. If it holds labels, save them as CSV."
    if member.in_folder and not (_is_table(member) or looks_like_image(member.name, member.start)):
        return "It is not an image in a known format."
    return None


def _named_for_its_npz(member: Member) -> Member:
    """An .npz is a zip, but its arrays' names say little without its own."""
    if member.archive and member.archive.name.lower().endswith(".npz"):
        return replace(member, name=f"{clean_path(member.archive.name)}:{member.name}")
    return member


def _nothing_found(skipped: list[Skipped]) -> InvalidInputError:
    example = f" {skipped[-1].file}: {skipped[-1].reason}" if skipped else ""
    return InvalidInputError(f"The upload holds no image.{example}", code="no_images")
