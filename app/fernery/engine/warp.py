"""Affine warps with cubic interpolation, which blurs fine texture far less than bilinear does."""

import numpy as np

from fernery.engine.arrays import Array, read_only
from fernery.engine.cells import Size
from fernery.engine.jit import inline, kernel


def warp(image: Array, matrix: Array, origin: Array, shape: Size) -> Array:
    """Pixel p of the result is the image at `matrix @ p + origin`, in (row, column).

    The image is mirrored beyond its edges, and the result has its type.
    """
    planes = image.reshape(*image.shape[:2], -1).transpose(2, 0, 1).astype(np.float32, order="C")
    out = np.empty((len(planes), *shape), np.float32)
    _warp(read_only(planes), np.column_stack([matrix, origin]).astype(np.float64), out)
    if image.dtype.kind != "f":
        limits = np.iinfo(image.dtype)
        np.rint(out.clip(limits.min, limits.max, out), out)
    return out.transpose(1, 2, 0).reshape(shape + image.shape[2:]).astype(image.dtype, order="C")


@inline
def _mirrored(index: int, size: int) -> np.uint64:
    if not 0 <= index < size:
        index %= 2 * size
        index = min(index, 2 * size - 1 - index)
    return np.uint64(index)


@inline
def _cubic(a: float, b: float, c: float, d: float, t: np.float32) -> float:
    """Keys' spline with slope -3/4, the fraction `t` of the way from b to c."""
    rest = np.float32(1) - t
    bend = np.float32(0.75) * (rest * (c - a) - t * (d - b)) + (t - rest) * (c - b)
    return b + t * (c - b + rest * bend)  # type: ignore[return-value]


@kernel
def _warp(planes: Array, affine: Array, out: Array) -> None:
    _, height, width = planes.shape
    along = np.empty(4, np.float32)
    for channel in range(len(planes)):
        plane = planes[channel]
        for y in range(out.shape[1]):
            for x in range(out.shape[2]):
                row = affine[0, 0] * y + affine[0, 1] * x + affine[0, 2]
                column = affine[1, 0] * y + affine[1, 1] * x + affine[1, 2]
                top, left = int(np.floor(row)), int(np.floor(column))
                a, b = _mirrored(left - 1, width), _mirrored(left, width)
                c, d = _mirrored(left + 1, width), _mirrored(left + 2, width)
                across, down = np.float32(column - left), np.float32(row - top)
                for tap in range(4):
                    r = _mirrored(top - 1 + tap, height)
                    along[tap] = _cubic(plane[r, a], plane[r, b], plane[r, c], plane[r, d], across)
                out[channel, y, x] = _cubic(along[0], along[1], along[2], along[3], down)
