"""Giving an upload's files their labels: from folders, the `label` field, then tables."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from fernery.errors import InvalidInputError
from fernery.formats.archives import Upload
from fernery.formats.folders import places
from fernery.formats.items import Skipped, Source
from fernery.formats.label_tables import Row

_DEEPEST_MATCH = 8

Tail = tuple[str, ...]


class Table(NamedTuple):
    path: str
    archive: Upload | None
    in_folder: bool
    rows: list[Row]


def apply_folders(sources: Sequence[Source], known_labels: Collection[str]) -> None:
    """Each archive is a folder tree of its own, and the loose files together are one more."""
    trees = defaultdict(list)
    for source in sources:
        trees[source.archive].append(source)
    for tree in trees.values():
        found = places([source.path for source in tree], known_labels)
        has_classes = len({place.label for place in found} - {None}) > 1
        for source, place in zip(tree, found, strict=True):
            if has_classes and place.label is None:
                source.unplaced = "It is outside the class folders, so it has no label."
            source.describe(**place._asdict())


def apply_tables(
    tables: Sequence[Table], sources: Sequence[Source], default_label: str | None
) -> Iterator[Skipped]:
    """Describe the files that rows name, and yield the rows that name none."""
    named: dict[Source, Row] = {}
    index = _by_tail(sources)
    for table in tables:
        matched, missing = _match(table, index)
        if not matched and not table.in_folder:
            example = f", such as {table.rows[0].file!r}," if table.rows else ""
            raise _refusal(table, f"None of the files that it names{example} is in this upload.")
        for row in missing:
            yield Skipped(
                row.file or table.path,
                f"Line {row.line} of {table.path} names no image of the upload.",
            )
        for source, row in matched.items():
            _check_eyes(table, row, source)
            source.describe(label=row.label, group=row.group, split=row.split, eyes=row.eyes)
            if row.label and (first := named.setdefault(source, row)).label != row.label:
                both = f"{first.label!r} in another table and {row.label!r} on line {row.line}"
                raise _refusal(table, f"{source.path} is {both}. Keep one.")

    # A folder such as `images/` must not become the class of a file that the table left out.
    if labels := {row.label for row in named.values()}:
        for source in sources:
            if source not in named and source.items[0].label not in {*labels, default_label or ""}:
                source.unplaced = "The label table gives it no label."


def _tails(path: str) -> Iterator[Tail]:
    """The last parts of a path, longest first."""
    parts = tuple(path.casefold().split("/"))[-_DEEPEST_MATCH:]
    return (parts[start:] for start in range(len(parts)))


def _by_tail(sources: Sequence[Source]) -> dict[Tail, list[Source]]:
    index = defaultdict(list)
    for source in sources:
        for path in {source.path, re.sub(r"\.\w+$", "", source.path)}:
            for tail in _tails(path):
                index[tail].append(source)
    return index


def _match(table: Table, index: dict[Tail, list[Source]]) -> tuple[dict[Source, Row], list[Row]]:
    """A row goes to the file that shares most of the end of its path, and a file to such a row."""
    best: dict[Source, tuple[int, Row]] = {}
    missing = []
    name_counts = Counter(row.file.rpartition("/")[2] for row in table.rows)
    for row in table.rows:
        tail = next((tail for tail in _tails(row.file) if tail in index), ())
        source = _choose(table, row, tail, index.get(tail, []))
        # `oak/1.png` is not `elm/1.png` where many folders have a `1.png`.
        if source and len(tail) == 1 and "/" in row.file and "/" in source.path:
            source = source if name_counts[row.file.rpartition("/")[2]] == 1 else None
        if source is None:
            missing.append(row)
            continue
        length, rival = best.setdefault(source, (len(tail), row))
        if length == len(tail) and rival[2:] != row[2:]:
            lines = f"Lines {rival.line} and {row.line}"
            raise _refusal(table, f"{lines} say different things about {source.path}. Keep one.")
        if length != len(tail):
            missing.append(rival if length < len(tail) else row)
            best[source] = max(best[source], (len(tail), row), key=lambda pair: pair[0])
    return {source: row for source, (_, row) in best.items()}, missing


def _choose(table: Table, row: Row, tail: Tail, candidates: list[Source]) -> Source | None:
    if len(candidates) < 2:
        return candidates[0] if candidates else None
    if len(tail) < len(next(_tails(row.file))):
        return None
    beside_table = f"{table.path.rpartition('/')[0]}/{row.file}".lstrip("/")
    for fits in (
        lambda source: source.path == beside_table and source.archive == table.archive,
        lambda source: f"/{source.path}".endswith(f"/{row.file}"),
        lambda source: source.items[0].label == row.label,
        lambda source: source.items[0].split == row.split,
    ):
        candidates = list(filter(fits, candidates)) or candidates
    if len(candidates) > 1:
        both = f"{candidates[0].path} or {candidates[1].path}"
        raise _refusal(table, f"Line {row.line}: {row.file!r} may be {both}. Give its folder too.")
    return candidates[0]


def _check_eyes(table: Table, row: Row, source: Source) -> None:
    height, width = source.items[0].shape[:2]
    if row.eyes and not all(
        0 <= value <= side for value, side in zip(row.eyes, (width, height) * 2, strict=True)
    ):
        where = f"outside {source.path}, which is {width} x {height}"
        raise _refusal(table, f"Line {row.line}: the eyes at {row.eyes} are {where}.")


def _refusal(table: Table, message: str) -> InvalidInputError:
    return InvalidInputError(f"{table.path}: {message}", code="invalid_labels")
