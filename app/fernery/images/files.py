"""From a file's bytes to upright pixels at full depth. The content decides the format."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import imagecodecs
import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.planes import as_image, to_grey
from fernery.errors import FerneryError, InvalidInputError, UnsupportedFormatError
from fernery.images.bands import choose_bands
from fernery.images.decoders.deep import avif_frames, heic_frames, jpeg2000_frames
from fernery.images.decoders.frame import Frame
from fernery.images.decoders.jpeg import jpeg_frames
from fernery.images.decoders.netpbm import netpbm_frames
from fernery.images.decoders.pillow import pillow_frames
from fernery.images.decoders.png import png_frames
from fernery.images.decoders.tiff import tiff_frames
from fernery.images.npy import NPY_SIGNATURE, npy_frames
from fernery.images.raster import AS_STORED, Raster, ReadOptions
from fernery.limits import Limits, too_large

Result = TypeVar("Result")

_PASSED_SHARE = 16  # the frames before the one asked for take time, but are not kept


class _Frames(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Frame: ...


class _Format(NamedTuple):
    name: str
    suffixes: str
    signature: bytes
    """A regular expression for the start of the file, with no groups."""
    frames: Callable[[bytes], _Frames]


_FORMATS = (
    _Format("PNG", "png apng", rb"\x89PNG\r\n\x1a\n", png_frames),
    _Format("JPEG", "jpg jpeg jpe jfif mpo", rb"\xff\xd8\xff", jpeg_frames),
    _Format("TIFF", "tif tiff", rb"II[*+]\0|MM\0[*+]", tiff_frames),
    _Format("BMP", "bmp", rb"BM.{13}\0\0\0", partial(pillow_frames, "BMP")),
    _Format("GIF", "gif", rb"GIF8[79]a", partial(pillow_frames, "GIF")),
    _Format("WebP", "webp", rb"RIFF....WEBP", partial(pillow_frames, "WEBP")),
    _Format("AVIF", "avif", rb"....ftyp(?:....){0,6}avi[fs]", avif_frames),
    _Format("HEIC", "heic heif hif", rb"....ftyp(?:he[iv][cxms]|m[is]f1)", heic_frames),
    _Format("PNM", "pbm pgm ppm pnm pfm", rb"P[1-6fF]\s+[#\d]", netpbm_frames),
    _Format("JPEG 2000", "jp2 j2k jpx", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", jpeg2000_frames),
    _Format("Sun raster", "ras", rb"\x59\xa6\x6a\x95", partial(pillow_frames, "SUN")),
    _Format(".npy", "npy", NPY_SIGNATURE, npy_frames),
)
_SIGNATURES = re.compile(b"|".join(b"(%s)" % format.signature for format in _FORMATS), re.DOTALL)
_SUFFIXES = tuple(f".{suffix}" for format in _FORMATS for suffix in format.suffixes.split())

_UPRIGHT: dict[int, Callable[[Array], Array]] = {
    2: np.fliplr,
    3: partial(np.rot90, k=2),
    4: np.flipud,
    5: lambda image: image.swapaxes(0, 1),
    6: partial(np.rot90, k=-1),
    7: lambda image: image[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90,
}


def decode(
    data: bytes,
    *,
    color: bool = False,
    frame: int | None = None,
    max_pixels: int = Limits.max_pixels,
) -> Array:
    """HxW, or HxWx3 if `color` is true and the file has colour. It may be read-only."""
    return decode_raster(data, color=color, frame=frame, max_pixels=max_pixels).pixels


def decode_raster(
    data: bytes,
    *,
    color: bool = False,
    frame: int | None = None,
    max_pixels: int = Limits.max_pixels,
    options: ReadOptions = AS_STORED,
) -> Raster:
    format, frames = _open(data, options)
    chosen = frames[_chosen(frame, len(frames))]
    if (
        passed := chosen.frames_before * chosen.width * chosen.height // _PASSED_SHARE
    ) > max_pixels:
        finding = f"Drawing the animation up to frame {frame} counts as {passed:,} pixels"
        raise too_large(finding, "max_pixels", max_pixels)
    return _guarded(format, _raster, chosen, color, max_pixels, options)


def decode_frames(
    data: bytes, max_pixels: int, options: ReadOptions = AS_STORED
) -> tuple[int, Iterator[Raster]]:
    """How many frames the file has, and each in turn, in colour where it has colour."""
    format, frames = _open(data, options)
    return len(frames), (
        _guarded(format, _raster, frames[index], True, max_pixels, options)
        for index in range(len(frames))
    )


def image_size(
    data: bytes, frame: int | None = None, options: ReadOptions = AS_STORED
) -> tuple[int, int]:
    """The height and width that `decode` would give, from the headers alone."""
    _, frames = _open(data, options)
    width, height, _, orientation, *_ = frames[_chosen(frame, len(frames))]
    return (width, height) if orientation in (5, 6, 7, 8) else (height, width)


def looks_like_image(name: str, start: bytes = b"") -> bool:
    """By its first bytes or its name: a damaged image may have only the name left."""
    return _SIGNATURES.match(start) is not None or name.lower().endswith(_SUFFIXES)


def warm_decoding() -> None:
    """Compile or load the kernels that decoding uses, so that no request waits for them."""
    for dtype in (np.uint8, np.uint16):
        decode(bytes(imagecodecs.png_encode(np.zeros((1, 1, 3), dtype))))


def _open(data: bytes, options: ReadOptions) -> tuple[_Format, _Frames]:
    format = _format_of(data)
    if format.frames is npy_frames:  # only an array leaves it to the user what its axes are
        return format, _guarded(format, npy_frames, data, options.bands)
    return format, _guarded(format, format.frames, data)


def _format_of(data: bytes) -> _Format:
    if (match := _SIGNATURES.match(data)) and match.lastindex:
        return _FORMATS[match.lastindex - 1]
    if not data:
        raise InvalidInputError("The file is empty.", code="invalid_image")
    names = ", ".join(format.name for format in _FORMATS)
    raise UnsupportedFormatError(f"The file is not an image in a known format ({names}).")


def _guarded(format: _Format, work: Callable[..., Result], *arguments: object) -> Result:
    try:
        return work(*arguments)
    except (FerneryError, MemoryError):
        raise
    except Exception as failure:  # each library has failures of its own
        if isinstance(failure, NotImplementedError) or "unsupported" in str(failure).lower():
            message = f"This kind of {format.name} file cannot be read: {failure}."
            raise UnsupportedFormatError(message) from failure
        raise InvalidInputError(
            f"The {format.name} file is damaged or cut off: {str(failure).rstrip('.')}.",
            code="invalid_image",
        ) from failure


def _chosen(frame: int | None, count: int) -> int:
    if frame is None and count > 1:
        raise InvalidInputError(
            f"The file has {count} pages or frames. Choose one with frame=0 to {count - 1}.",
            code="frame_required",
        )
    if not 0 <= (frame or 0) < count:
        raise InvalidInputError(f"There is no frame {frame}: the last is {count - 1}.")
    return frame or 0


def _raster(frame: Frame, color: bool, max_pixels: int, options: ReadOptions) -> Raster:
    if frame.held_pixels > max_pixels:
        frames = f"{frame.frames_held} frames of " if frame.frames_held > 1 else ""
        size = f"{frame.held_pixels:,} pixels ({frames}{frame.width} x {frame.height})"
        raise too_large(f"The image has {size}", "max_pixels", max_pixels)
    samples, white = frame.read(color or options.bands is not None)
    if options.bands:
        samples = choose_bands(np.atleast_3d(samples), options.bands)
    image = as_image(samples)
    if not color:
        image = to_grey(image)
    if frame.orientation in _UPRIGHT:
        image = np.ascontiguousarray(_UPRIGHT[frame.orientation](image))
    if white and white not in (255, 65535):
        image = _full_range(image, white)
        return Raster(image, (0, np.iinfo(image.dtype).max))
    return Raster(image, (0, 1) if samples.dtype == bool else None).with_levels(options.levels)


def _full_range(image: Array, white: int) -> Array:
    """Thresholds take a type's whole range for black to white, so 4- or 12-bit samples are
    scaled to it: by a whole factor, which changes the sign of no linear test."""
    if image.dtype == np.uint8 and 255 % white:
        image = image.astype(np.uint16)
    return image * (np.iinfo(image.dtype).max // white)
