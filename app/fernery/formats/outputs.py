"""Every way to write a result. A new output format is one row of `FORMATS`.

Writers yield pieces, so that a large array is not copied and no one call holds the GIL for long.
"""

import colorsys
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
import orjson

from fernery.engine.arrays import Array
from fernery.engine.members import Border
from fernery.errors import InvalidInputError
from fernery.formats.stored_png import stored_png
from fernery.learning.descriptor import Descriptor

Piece = bytes | memoryview

_VALUES_A_PIECE = 1 << 18
_FORMULA = re.compile(r"[\t\r\n]|\s*[=@]|\s*[+-](?![\d.]*\Z)")  # a signed number is no formula


@dataclass(frozen=True)
class Codes:
    """Code maps by name, and how many codes the first can hold."""

    maps: Mapping[str, Array]
    bins: int

    @classmethod
    def of(cls, descriptor: Descriptor, image: Any, member: int | None, border: Border) -> Self:
        """One member's map or, with None, every member's."""
        maps: dict[int, Array] = {}
        if member is None:
            for index, code_map in descriptor.code_maps(image, border):
                maps.setdefault(index, code_map.codes)
        else:
            maps[member] = descriptor.codes(image, member, border)
        named = {f"member_{index}": maps[index] for index in sorted(maps)}
        return cls(named, descriptor.members[member or 0].bins)

    @property
    def first(self) -> Array:
        return next(iter(self.maps.values()))


@dataclass(frozen=True)
class Histograms:
    """One row an image."""

    files: Sequence[str]
    rows: Array
    layout: Mapping[str, Any]


@dataclass(frozen=True)
class Format:
    media_types: tuple[str, ...]
    suffix: str
    codes: Callable[[Codes], Iterable[Piece]] | None = None
    histograms: Callable[[Histograms], Iterable[Piece]] | None = None
    every_member: bool = False
    swell: int = 1
    """About how many times larger it is than the array that it holds."""

    def write(self, result: Codes | Histograms) -> Iterable[Piece]:
        if isinstance(result, Codes) and self.codes:
            return self.codes(result)
        if isinstance(result, Histograms) and self.histograms:
            return self.histograms(result)
        raise InvalidInputError(f"{self.suffix} cannot hold {type(result).__name__.lower()}.")


def npy(array: Array) -> Iterator[Piece]:
    array = np.ascontiguousarray(array)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
    yield header.getvalue()
    yield array.reshape(-1).view(np.uint8).data


def npz(arrays: Mapping[str, Any]) -> Iterator[Piece]:
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **arrays)
    yield archive.getbuffer()


def png(pixels: Array) -> bytes:
    if pixels.itemsize > 2:
        raise InvalidInputError(
            "A PNG holds 16 bits, and these codes have more: ask for format=npy.",
            code="format_too_narrow",
        )
    return stored_png(pixels)


def as_text(cell: str | None) -> str:
    """A cell that a spreadsheet will not run.

    >>> as_text("=1+1"), as_text("-1")
    ("'=1+1", '-1')
    """
    return f"'{cell}" if cell and _FORMULA.match(cell) else cell or ""


def csv_header(text_columns: Iterable[str], length: int) -> bytes:
    """The names of the text columns, then `h0`, `h1`, ... for the histogram's values."""
    values = _json_items(np.arange(length)).replace(b",", b",h")
    return b"%s,h%s\r\n" % (",".join(text_columns).encode(), values)


def csv_row(texts: Iterable[str | None], histogram: Array) -> bytes:
    cells = io.StringIO()
    csv.writer(cells).writerow([*map(as_text, texts), ""])
    return cells.getvalue().removesuffix("\r\n").encode() + _json_items(histogram) + b"\r\n"


def _json_items(array: Array) -> bytes:
    """The items with commas between, each float in the fewest digits that read back the same."""
    return orjson.dumps(np.ascontiguousarray(array), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]


def _json_array(array: Array) -> Iterator[bytes]:
    step = max(1, _VALUES_A_PIECE * len(array) // array.size)
    for start in range(0, len(array), step):
        yield b"," if start else b"["
        if array[start].size > _VALUES_A_PIECE:
            yield from _json_array(array[start])
        else:
            yield _json_items(array[start : start + step])
    yield b"]"


def _json(fields: Mapping[str, Any], name: str, array: Array) -> Iterator[Piece]:
    yield orjson.dumps(fields)[:-1] + f',"{name}":'.encode()
    yield from _json_array(array)
    yield b"}"


def _codes_json(codes: Codes) -> Iterator[Piece]:
    fields = {"shape": codes.first.shape, "dtype": codes.first.dtype.name, "bins": codes.bins}
    return _json(fields, "codes", codes.first)


def _histograms_json(result: Histograms) -> Iterator[Piece]:
    return _json({"files": result.files, "layout": result.layout}, "histograms", result.rows)


def _histograms_csv(result: Histograms) -> Iterator[Piece]:
    yield csv_header(["file"], result.rows.shape[1])
    for file, row in zip(result.files, result.rows, strict=True):
        yield csv_row([file], row)


@cache
def _palette() -> bytes:
    """The first answers of a code pick its hue and the last its shade, so kin look alike."""
    colors = (
        colorsys.hls_to_rgb((code >> 3) / 38, 0.25 + 0.075 * (code & 7), 0.7) for code in range(256)
    )
    return bytes(round(255 * channel) for color in colors for channel in color)


def _preview(codes: Codes) -> Iterator[Piece]:
    spare_bits = (codes.bins - 1).bit_length() - 8
    shades = codes.first >> spare_bits if spare_bits >= 0 else codes.first << -spare_bits
    yield stored_png(shades.astype(np.uint8, copy=False), _palette())


FORMATS = {
    "npy": Format(
        ("application/octet-stream", "application/x-npy"),
        ".npy",
        codes=lambda codes: npy(codes.first),
        histograms=lambda result: npy(result.rows),
    ),
    "json": Format(("application/json",), ".json", _codes_json, _histograms_json, swell=4),
    "csv": Format(("text/csv",), ".csv", histograms=_histograms_csv, swell=4),
    "png": Format(("image/png",), ".png", codes=lambda codes: [png(codes.first)]),
    "preview": Format(("image/png",), ".png", codes=_preview),
    "npz": Format(
        ("application/zip", "application/x-npz"),
        ".npz",
        codes=lambda codes: npz(codes.maps),
        histograms=lambda result: npz({"files": result.files, "histograms": result.rows}),
        every_member=True,
    ),
}
