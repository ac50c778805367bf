"""VLFeat's dense SIFT (Debian's libvlfeat-dev), as a peer for tests and benchmarks."""

import ctypes
import ctypes.util

import numpy as np

from fernery.engine.arrays import Array

LIBRARY = ctypes.util.find_library("vl")
"""None where VLFeat is not installed."""


class _Filter(ctypes.Structure):
    """The start of VlDsiftFilter. Its accessors are inline, so the library does not export them."""

    _fields_ = (
        ("size_step_bounds_and_geometry", ctypes.c_int * 13),
        ("use_flat_window", ctypes.c_int),
        ("window_size", ctypes.c_double),
        ("count", ctypes.c_int),
        ("width", ctypes.c_int),
        ("frames", ctypes.c_void_p),
        ("descriptors", ctypes.POINTER(ctypes.c_float)),
    )


class DenseSift:
    """A filter with the flat window for images of one shape. It keeps its buffers between calls."""

    def __init__(self, shape: tuple[int, int], bin_size: int, step: int) -> None:
        self._vl = ctypes.CDLL(LIBRARY)
        self._vl.vl_dsift_new_basic.restype = ctypes.POINTER(_Filter)
        self._filter = self._vl.vl_dsift_new_basic(shape[1], shape[0], step, bin_size)
        self._filter.contents.use_flat_window = 1
        self._rows = (shape[0] - 1 - 3 * bin_size) // step + 1

    def __call__(self, pixels: Array) -> Array:
        """(rows, columns, 128) unit vectors, in memory that lasts until the next call."""
        pixels = np.ascontiguousarray(pixels, np.float32)
        self._vl.vl_dsift_process(self._filter, pixels.ctypes.data_as(ctypes.c_void_p))
        found = self._filter.contents
        vectors = np.ctypeslib.as_array(found.descriptors, (found.count, found.width))
        return vectors.reshape(self._rows, -1, found.width)

    def __del__(self) -> None:
        self._vl.vl_dsift_delete(self._filter)
