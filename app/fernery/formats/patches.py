"""Stacks of patches, and the arrays of labels, groups or splits that come with them."""

import math
import re
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.planes import as_samples
from fernery.errors import InvalidInputError
from fernery.formats.archives import Member, Upload
from fernery.formats.items import Skipped, Source
from fernery.formats.names import clean_label, split_named
from fernery.images.bands import choose_bands, require_grey_or_rgb
from fernery.images.npy import Header, read_header
from fernery.limits import Limits

_PIECE_BYTES = 8 << 20
_FIELD_OF_WORD = {
    **dict.fromkeys(("label", "labels", "y", "target", "targets"), "label"),
    **dict.fromkeys(("group", "groups"), "group"),
    **dict.fromkeys(("split", "splits"), "split"),
}


class Column(NamedTuple):
    """An array with one value for each image of a stack."""

    path: str
    archive: Upload | None
    values: Array


def stack_pieces(
    member: Member, limits: Limits, bands: tuple[int, ...] | None = None
) -> Iterator[Array]:
    """A stack of any size as checked pieces of shape (n, h, w) or (n, h, w, 3)."""
    header = read_header(member.start)
    count, height, width, *channels = header.shape
    limits.check("max_items", count, "The array", "images")
    limits.check("max_pixels", height * width, "Each image", "pixels")
    # In Fortran order every image is spread over the whole file.
    step = count if header.fortran_order else max(1, _PIECE_BYTES * count // header.nbytes)
    member.read(header.offset)
    for first in range(0, count, step):
        part = header._replace(shape=(min(step, count - first), *header.shape[1:]), offset=0)
        limits.check("max_file_bytes", part.nbytes, "The array", "bytes")
        piece = part.view(member.read(part.nbytes))
        if channels:
            piece = choose_bands(piece, bands) if bands else piece
            require_grey_or_rgb(piece)
            piece = piece[..., :3] if piece.shape[3] >= 3 else piece[..., 0]
        yield as_samples(piece)


def is_column(path: str, header: Header) -> bool:
    """1-D, or named as labels and 2-D: a column vector or one-hot rows."""
    named = not _FIELD_OF_WORD.keys().isdisjoint(_words(path))
    only_named = all(word in _FIELD_OF_WORD or split_named(word) for word in _words(path))
    return len(header.shape) < 2 or (len(header.shape) == 2 and named and only_named)


def apply_columns(columns: Sequence[Column], sources: Sequence[Source]) -> Iterator[Skipped]:
    """Give each column's values to the arrays beside it, and yield the columns of no use."""
    arrays = [source for source in sources if source.path.lower().endswith(".npy")]
    for column in columns:
        field = _field(column, columns)
        beside = [array for array in arrays if _scope(array) == _scope(column)]
        if field is None or not beside:
            if field and not column.archive:
                raise InvalidInputError(f"{column.path} came without an array of images.")
            yield Skipped(column.path, "It is not an image, or the labels of an array beside it.")
            continue
        values = _texts(column, field)
        fitting = [array for array in beside if len(array.items) == len(values)]
        chosen = fitting if len(fitting) == 1 else beside
        items = [item for array in chosen for item in array.items]
        if len(items) != len(values):
            raise InvalidInputError(
                f"{column.path} has {len(values):,} values, but the arrays beside it hold "
                f"{len(items):,} images. Patches have shape (N, height, width), with N labels."
            )
        for array in chosen:
            array.describe(split=_split_in_name(array.path))
            array.unplaced = None if field == "label" else array.unplaced
        for item, value in zip(items, values, strict=True):
            setattr(item, field, value)


def _words(path: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.split("[/:]", path)[-1].lower().removesuffix(".npy"))


def _split_in_name(path: str) -> str | None:
    return next(filter(None, map(split_named, _words(path))), None)


def _scope(file: Column | Source) -> tuple[object, ...]:
    """`y_train` goes with `x_train` in the same folder of the same archive."""
    return file.archive, file.path.rpartition("/")[0], _split_in_name(file.path)


def _field(column: Column, columns: Sequence[Column]) -> str | None:
    """By its name; the only column beside a stack holds labels whatever it is called."""
    words = _words(column.path)
    if "names" in words or column.values.ndim == 0:
        return None
    named = next((_FIELD_OF_WORD[word] for word in words if word in _FIELD_OF_WORD), None)
    alone = sum(_scope(other) == _scope(column) for other in columns) == 1
    return named or ("label" if alone else None)


def _texts(column: Column, field: str) -> list[str | None]:
    values = column.values.reshape(len(column.values), -1)
    if values.dtype.kind == "U":
        points = np.frombuffer(values.tobytes(), values.dtype.str[0] + "u4")
        if points.max() > sys.maxunicode:
            raise InvalidInputError(f"{column.path} is damaged: its text is not Unicode.")
    if values.shape[1] == 1:
        values = values[:, 0]
    elif (
        values.dtype.kind in "buif" and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all()
    ):
        values = values.argmax(axis=1)
    else:
        raise InvalidInputError(f"{column.path} has shape {values.shape}: give one value an image.")
    distinct, indices = np.unique(values, return_inverse=True)
    texts = [_text(value) for value in distinct.tolist()]
    if field == "split":
        texts = [split_named(text or "") for text in texts]
    if None in texts:
        value = distinct[texts.index(None)].item()
        raise InvalidInputError(f"{column.path} holds {value!r}, which is not a {field}.")
    return [texts[index] for index in indices.tolist()]


def _text(value: object) -> str | None:
    if isinstance(value, float):
        return f"{value:.15g}" if math.isfinite(value) else None
    return clean_label(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
