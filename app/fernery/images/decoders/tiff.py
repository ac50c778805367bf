"""TIFF and BigTIFF, through tifffile."""

import io
import math
import struct
from functools import partial

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffPage

from fernery.engine.arrays import Array
from fernery.errors import UnsupportedFormatError
from fernery.images.decoders.frame import Frame, Picture, inks_to_rgb

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_COLOUR = (PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED)
_MOST_SAMPLES = 5  # CMYK and alpha
_LARGEST_TILE = 4096 * 4096


def tiff_frames(data: bytes) -> list[Frame]:
    """The real pages: not the thumbnails, pyramid levels and masks stored among them."""
    file = TiffFile(io.BytesIO(data))
    pages = [page.aspage() for page in file.pages]
    # tifffile only logs a chain of pages that breaks off.
    last_link = file.pages.next_page_offset
    if not pages or struct.unpack_from(file.tiff.offsetformat, data, last_link or 0)[0] >= len(
        data
    ):
        raise ValueError("it ends early")
    real = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
    return [
        Frame(
            page.imagewidth,
            page.imagelength,
            partial(_read, page, len(data)),
            page.tags.valueof("Orientation", 1),
        )
        for page in real
    ]


def _read(page: TiffPage, file_size: int, _color: bool) -> Picture:
    _check_supported(page)
    _check_whole(page, file_size)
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
    elif math.prod(page.tile or ()) > max(4 * page.imagewidth * page.imagelength, _LARGEST_TILE):
        problem = "tiles far larger than the image"  # they would be decoded whole
    elif page.imagedepth > 1:
        problem = f"a volume of {page.imagedepth} slices in one page"
    else:
        return
    raise UnsupportedFormatError(f"This TIFF has {problem}. Save it as a plain grey or RGB image.")


def _check_whole(page: TiffPage, file_size: int) -> None:
    """tifffile would fill missing strips and tiles with zeros."""
    ends = [start + size for start, size in zip(page.dataoffsets, page.databytecounts, strict=True)]
    if len(ends) < math.prod(page.chunked) or max(ends) > file_size:
        raise ValueError("it ends early")
