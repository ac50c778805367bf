"""Whatever a Python user passes as an image, read as the same file would be over HTTP."""

import io
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from fernery.engine.arrays import Array
from fernery.engine.planes import as_image, to_grey
from fernery.engine.vectors import sift
from fernery.engine.vectors.features import Features
from fernery.errors import InvalidInputError
from fernery.images import compression
from fernery.images.bands import choose_bands, is_stack, require_grey_or_rgb
from fernery.images.decoders.frame import inks_to_rgb
from fernery.images.levels import full_range
from fernery.images.missing import filled
from fernery.images.npy import read_features
from fernery.images.raster import AS_STORED, Raster, ReadOptions
from fernery.limits import Limits

_BYTES = bytes, bytearray, memoryview
_STORED_MODES = ("L", "RGB", "I", "F", "I;16", "I;16L", "I;16B", "I;16N")
_PILLOW_FORMATS = ("PNG", "JPEG", "MPO", "TIFF", "AVIF", "JPEG2000", "PPM")
"""Those in which Pillow may give other samples than the service does."""


def read_image(
    image: Any,
    *,
    color: bool = True,
    frame: int | None = None,
    levels: Any = None,
    bands: Any = None,
) -> Array:
    """A file as the service reads it: upright, at its full depth, and in colour if it has colour.

    `color=False` gives the very plane that the service encodes for a grey descriptor. With
    `levels`, the result fills the range of its type.
    """
    raster = as_raster(image, color, ReadOptions.of(levels, bands), frame)
    pixels = full_range(raster)
    if raster.missing is None:
        return pixels
    return np.ma.array(pixels, mask=np.broadcast_to(raster.missing.T, pixels.T.shape).T)


def dense_sift(
    image: Any, patch: int | Sequence[int] = sift.PATCHES, step: int = sift.STEP
) -> Features:
    """The N x 128 bytes that a quantizer sees: patch size by patch size, each in reading order."""
    return sift.dense_sift(filled(as_raster(image, color=False)).pixels, patch, step)


def as_raster(
    source: Any, color: bool, options: ReadOptions = AS_STORED, frame: int | None = None
) -> Raster:
    """From an array, a masked array, a path, bytes, an open file or a PIL image."""
    if isinstance(source, Image.Image) and (data := _unread_file(source)):
        source, frame = data, source.tell()
    if _is_file(source):
        from fernery.images.files import decode_raster  # the codecs take a while to import

        return decode_raster(_unpacked(source), color=color, frame=frame, options=options)
    if isinstance(source, Image.Image):
        source = _pillow_samples(source)
    raster = source if isinstance(source, Raster) else _from_array(source, options.bands)
    if not color and raster.pixels.ndim == 3:
        raster = Raster(to_grey(raster.pixels), raster.levels, raster.missing)
    return raster.with_levels(options.levels)


def as_features(source: Any) -> Features:
    if isinstance(source, Raster):
        source = source.pixels
    return Features(read_features(_unpacked(source)) if _is_file(source) else source)


def holds_features(source: Any) -> bool:
    return isinstance(source.pixels if isinstance(source, Raster) else source, Features)


def as_mask(source: Any) -> Array:
    """True where any colour of a picture is not zero."""
    if _is_file(source) or isinstance(source, Image.Image):
        source = as_raster(source, color=True).pixels
    mask = np.ma.filled(np.asanyarray(source) != 0, False)
    return np.asarray(mask[..., :3].any(axis=2) if mask.ndim == 3 else mask)


def many(images: Iterable[Any], count: int | None = None, features: bool = False) -> Any:
    """Images as a sequence that can be read again, and from any thread.

    Where the caller knows their `count`, as from labels, that settles what an array's axes mean.
    """
    if _is_file(images) or isinstance(images, Image.Image | Raster):
        raise InvalidInputError("Expected many images, but got one: pass a list.")
    if isinstance(images, list | tuple) or not hasattr(images, "__array__"):
        return [_detached(image) for image in images]
    stack = np.asanyarray(images)
    if stack.dtype.kind in "OU":  # such as a table's column of paths
        return [_detached(image) for image in stack]
    settled = stack.ndim == 3 and (features or len(stack) == count)
    if not (settled or is_stack(stack.shape) or stack.shape[:1] == (0,)):
        raise InvalidInputError(
            f"Expected many images, but an array of shape {stack.shape} may be one: pass a list, "
            "as [image] for one or list(array) for many.",
            code="ambiguous_shape",
        )
    return stack


def _is_file(source: Any) -> bool:
    return isinstance(source, (str, PathLike, *_BYTES)) or hasattr(source, "read")


def _unpacked(file: Any) -> bytes:
    stream = io.BytesIO(data := _content(file))
    if (reader := compression.decompressing(stream, data)) is stream:
        return data
    try:
        data = bytes(reader.read(Limits.max_file_bytes + 1))
    except compression.DAMAGE as error:
        message = f"The compressed file is damaged or cut off: {error}."
        raise InvalidInputError(message, code="invalid_image") from None
    Limits().check("max_file_bytes", len(data), "The file", "bytes or more, unpacked")
    return data


def _content(file: Any) -> bytes:
    if isinstance(file, _BYTES):
        return bytes(file)
    if isinstance(file, str | PathLike):
        return Path(file).read_bytes()
    if hasattr(file, "encoding"):
        raise InvalidInputError("The file is open as text. Open it with mode 'rb'.")
    if hasattr(file, "seekable") and file.seekable():
        file.seek(0)
    return bytes(file.read())


def _detached(image: Any) -> Any:
    """Open files are read at once: a generator may close each, or move on to its next page."""
    if isinstance(image, Image.Image):
        if getattr(image, "n_frames", 1) > 1:
            return as_raster(image, color=True)
        return _unread_file(image) or _pillow_samples(image)
    return _content(image) if hasattr(image, "read") else image


def _unread_file(image: Any) -> bytes | None:
    """The file behind an image that Pillow has opened and not loaded, so that nothing changed."""
    unread = getattr(image, "tile", None) and image.fp and not image.decoderconfig
    return _content(image.fp) if unread and image.format in _PILLOW_FORMATS else None


def _pillow_samples(image: Image.Image) -> Array:
    image = ImageOps.exif_transpose(image)
    if image.mode == "CMYK":
        return inks_to_rgb(np.asarray(image), 255)
    if image.mode in ("1", "LA", "La"):
        return np.asarray(image.convert("LA"))[..., 0]
    if image.mode in _STORED_MODES:
        return np.asarray(image)
    # By way of RGBA, since Pillow warns when it drops a palette's transparency.
    return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))[..., :3]


def _from_array(source: Any, bands: tuple[int, ...] | None) -> Raster:
    try:
        array = np.asanyarray(source)
    except ValueError as error:  # rows of different lengths
        raise InvalidInputError(f"This is not an image: {error}", code="invalid_image") from None
    if bands and array.ndim in (2, 3):
        array = choose_bands(array if array.ndim == 3 else array[..., None], bands)
    missing = None
    if np.ma.is_masked(array):
        masked = np.ma.getmaskarray(array)
        missing = np.asarray(masked.any(axis=2)) if array.ndim == 3 else masked
        if missing.all():
            raise InvalidInputError("Every pixel of the image is masked.", code="invalid_image")
        array = np.ma.getdata(array).copy()
        array[missing] = 0
    if array.ndim == 3:
        require_grey_or_rgb(array if missing is None else array[~missing])
    return Raster(as_image(array), (0, 1) if array.dtype == bool else None, missing)
