"""TIFF and BigTIFF, through tifffile."""

import io
import math
import operator
import struct
from collections.abc import Callable
from functools import partial
from itertools import islice

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffPage

from fernery.engine.arrays import Array
from fernery.errors import UnsupportedFormatError
from fernery.images.decoders.frame import Frame, Picture, inks_to_rgb
from fernery.images.decoders.isolation import IsolatedFile

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_COLOUR = (PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED)
_MOST_SAMPLES = 5  # CMYK and alpha
_LARGEST_TILE, _MOST_PADDING = 4096 * 4096, 1 << 30
_VALUES_A_TAG, _VALUES_A_BYTE, _SPARE_VALUES = 16, 8, 1 << 22
_PLAIN_COMPRESSIONS = (
    COMPRESSION.NONE,
    COMPRESSION.LZW,
    COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.DEFLATE,
    COMPRESSION.PACKBITS,
    COMPRESSION.ZSTD,
)
"""These fill a buffer of the size that the page states. The others are read in a child."""


def tiff_frames(data: bytes) -> list[Frame]:
    file = IsolatedFile(_unchecked_frames, data)

    def read(index: int, page: TiffPage, color: bool) -> Picture:
        _check_supported(page)
        _check_segments(page, len(data))
        if page.compression in _PLAIN_COMPRESSIONS:
            return _read(page, color)
        return file.read(index, _decoded_pixels(page), color)

    return [_frame(page, partial(read, index, page)) for index, page in enumerate(_pages(data))]


def _unchecked_frames(data: bytes) -> list[Frame]:
    return [_frame(page, partial(_read, page)) for page in _pages(data)]


def _frame(page: TiffPage, read: Callable[[bool], Picture]) -> Frame:
    # A damaged tag can hold text or several numbers, which the limits could not compare.
    width, height = operator.index(page.imagewidth), operator.index(page.imagelength)
    orientation = page.tags.valueof("Orientation", 1)
    return Frame(width, height, read, orientation if isinstance(orientation, int) else 1)


def _pages(data: bytes) -> list[TiffPage]:
    """The real pages: not the thumbnails, pyramid levels and masks stored among them."""
    count = _page_count(data)
    pages = [page.aspage() for page in islice(TiffFile(io.BytesIO(data)).pages, count)]
    if not pages or len(pages) < count:
        raise ValueError("it ends early")
    return [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]


def _page_count(data: bytes) -> int:
    """tifffile only logs a chain of pages that breaks off, and follows a loop for ever."""
    order, is_big = "<" if data.startswith(b"II") else ">", b"+" in data[2:4]
    forms = ("Q", "Q", "4xQ8x") if is_big else ("I", "H", "4xI4x")
    link, length, entry = (struct.Struct(order + form) for form in forms)
    seen: set[int] = set()
    at, values = link.size, 0
    while start := link.unpack_from(data, at)[0]:
        if start in seen:
            raise ValueError("its pages form a loop")
        seen.add(start)
        entries = start + length.size
        if entries > len(data):
            raise ValueError("it ends early")
        at = entries + length.unpack_from(data, start)[0] * entry.size
        if at + link.size > len(data):
            raise ValueError("it ends early")
        # Pages may share values, but tifffile holds a copy for each.
        counts = (count for (count,) in entry.iter_unpack(data[entries:at]) if count < len(data))
        values += sum(counts) + _VALUES_A_TAG * ((at - entries) // entry.size)
        if values > _VALUES_A_BYTE * len(data) + _SPARE_VALUES:
            raise ValueError("its tags hold far more values than the file has room for")
    return len(seen)


def _read(page: TiffPage, _color: bool) -> Picture:
    samples = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # planes, rows, columns, samples
    samples = samples[0] if len(samples) == 1 else np.moveaxis(samples[..., 0], 0, -1)
    if samples.dtype == np.bool_:
        samples = samples.astype(np.uint8)
    depth = page.bitspersample  # a tuple for RGB565, which tifffile scales itself
    white = (1 << depth) - 1 if samples.dtype.kind == "u" and isinstance(depth, int) else None

    if page.photometric == PHOTOMETRIC.MINISWHITE:
        samples = white - samples if white else ~samples if samples.dtype.kind == "i" else -samples
    elif page.photometric == PHOTOMETRIC.PALETTE:
        samples, white = _palette(page)[samples[..., 0]], None
    elif page.photometric == PHOTOMETRIC.SEPARATED:
        samples = inks_to_rgb(samples, white or 1)
    return Picture(samples[..., :3], white)


def _palette(page: TiffPage) -> Array:
    """Entries have 16 bits, though most stand for 8 and some writers store just those."""
    colours = np.asarray(page.colormap).T
    if page.bitspersample > 8:
        return colours
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)


def _check_supported(page: TiffPage) -> None:
    becomes_rgb = page.photometric == PHOTOMETRIC.YCBCR and page.compression in (
        COMPRESSION.JPEG,
        COMPRESSION.OJPEG,
    )
    has_bands = page.samplesperpixel > 2 or EXTRASAMPLE.UNSPECIFIED in page.extrasamples
    if page.compression not in TIFF.DECOMPRESSORS:
        problem = f"{getattr(page.compression, 'name', page.compression)} compression"
    elif page.photometric not in _GREY + _COLOUR and not becomes_rgb:
        problem = f"{getattr(page.photometric, 'name', page.photometric)} colour"
    elif page.samplesperpixel > _MOST_SAMPLES or (page.photometric in _GREY and has_bands):
        problem = f"{page.samplesperpixel} bands that are not marked as RGB"
    elif _has_oversized_tiles(page):
        problem = "tiles far larger than the image"
    elif page.imagedepth > 1:
        problem = f"a volume of {page.imagedepth} slices in one page"
    else:
        return
    raise UnsupportedFormatError(f"This TIFF has {problem}. Save it as a plain grey or RGB image.")


def _has_oversized_tiles(page: TiffPage) -> bool:
    ample = 4 * page.imagewidth * page.imagelength
    one, every = math.prod(page.tile or ()), _decoded_pixels(page)
    return one > max(ample, _LARGEST_TILE) or every > max(ample, _MOST_PADDING)


def _decoded_pixels(page: TiffPage) -> int:
    """Tiles are decoded whole, even where they reach past the image."""
    sides = page.imagelength, page.imagewidth
    tile = page.tile[-2:] if page.tile else (1, 1)
    return math.prod(-(-side // step) * step for side, step in zip(sides, tile, strict=True))


def _check_segments(page: TiffPage, file_size: int) -> None:
    """tifffile would fill missing strips and tiles with zeros."""
    ends = [start + size for start, size in zip(page.dataoffsets, page.databytecounts, strict=True)]
    if len(ends) < math.prod(page.chunked) or max(ends) > file_size:
        raise ValueError("it ends early")
    # Blank tiles may share their bytes, but none needs many more than it has pixels.
    if sum(page.databytecounts) > file_size + 64 * _decoded_pixels(page):
        raise ValueError("its strips overlap")
