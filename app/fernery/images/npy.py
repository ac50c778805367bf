"""NumPy's .npy files, as images, stacks of patches and local features. Never unpickled."""

import io
import math
from functools import lru_cache
from tokenize import TokenError
from typing import NamedTuple

import numpy as np
from numpy.lib import format as npy

from fernery.engine.arrays import Array
from fernery.engine.planes import as_image, as_samples
from fernery.errors import InvalidInputError
from fernery.images.bands import is_stack, require_grey_or_rgb
from fernery.images.decoders.frame import Frame, Picture

NPY_SIGNATURE = b"\x93NUMPY"
_LONGEST_HEADER = 512


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[np.generic]
    offset: int

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def view(self, data: bytes) -> Array:
        if len(data) - self.offset < self.nbytes:
            raise _invalid("The .npy file is damaged or cut off: it ends early.")
        flat = np.frombuffer(data, self.dtype, math.prod(self.shape), self.offset)
        flat = flat if flat.flags.aligned else flat.copy()
        return flat.reshape(self.shape, order="F" if self.fortran_order else "C")


def read_header(start: bytes) -> Header:
    """From the first bytes of a file."""
    if not start.startswith(NPY_SIGNATURE):
        raise _invalid("This is not a .npy file. Write one with numpy.save.")
    return _parse_header(start[: start.find(b"\n", 12, _LONGEST_HEADER) + 1])


@lru_cache(maxsize=256)  # parsing takes longer than encoding a small image
def _parse_header(header: bytes) -> Header:
    file = io.BytesIO(header)
    try:
        first_version = npy.read_magic(file) == (1, 0)
        parse = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        parsed = Header(*parse(file), offset=file.tell())
    except (ValueError, TypeError, SyntaxError, TokenError, RecursionError):
        raise _invalid("The .npy file is damaged or cut off: its header is unreadable.") from None
    if parsed.dtype.hasobject:
        raise _invalid(
            "The array holds pickled Python objects, which are never loaded. "
            "Save numbers, or labels as numpy.array(labels, dtype=str)."
        )
    if parsed.dtype.kind not in "buifUS":
        raise _invalid(f"Arrays hold real numbers or text, not {parsed.dtype}.")
    if parsed.nbytes == 0 or min(parsed.shape, default=1) < 0:
        raise _invalid(f"The array is empty: {parsed.shape}.")
    return parsed


def read_array(data: bytes) -> Array:
    return read_header(data).view(data)


def write_array(array: Array) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def write_stack(images: Array) -> bytes:
    """With four axes, so that narrow patches cannot be taken for one colour image, and in C
    order, so that each image is one run of bytes."""
    return write_array(np.ascontiguousarray(images).reshape(*images.shape[:3], -1))


def read_stack(data: bytes) -> Array:
    """The (N, h, w) or (N, h, w, 3) array that `write_stack` was given."""
    stack = read_array(data)
    return stack[..., 0] if stack.shape[3] == 1 else stack


def read_features(data: bytes) -> Array:
    """One image's local features."""
    features = read_array(data)
    if features.ndim != 2:
        raise _invalid(f"Local features are an N x D array, not one of shape {features.shape}.")
    if features.dtype.kind not in "buif" or not np.isfinite(features).all():
        raise _invalid("Local features are finite numbers: this array has text, NaN or infinity.")
    return as_samples(features)


class _Frames:
    """An array's images, without an object for each of a million patches."""

    def __init__(self, images: Array, bands_chosen: bool) -> None:
        self._images, self._bands_chosen = images, bands_chosen

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, index: int) -> Frame:
        image = self._images[index]

        def read(_color: bool) -> Picture:
            if image.ndim == 3 and not self._bands_chosen:
                require_grey_or_rgb(image)
            return Picture(image)

        height, width = (*image.shape, 1, 1)[:2]
        return Frame(width, height, read)


def npy_frames(data: bytes, bands: tuple[int, ...] | None = None) -> _Frames:
    array = read_array(data)
    if array.ndim < 2:
        as_image(array)  # which says what is wrong
    return _Frames(array if is_stack(array.shape, bands) else array[None], bands is not None)


def _invalid(message: str) -> InvalidInputError:
    return InvalidInputError(message, code="invalid_array")
