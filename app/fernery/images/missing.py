"""Images with pixels that are declared missing. What is stored in those is never read."""

from typing import Any

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.cells import Size
from fernery.engine.members import Border
from fernery.images.raster import Raster

Box = tuple[slice, slice]

_MODES = {"valid": "constant", "reflect": "mirror", "edge": "nearest", "wrap": "wrap"}


def without_nan_outside(image: Any, mask: Array) -> Any:
    """NaN is declared missing by lying outside a mask."""
    if not isinstance(image, np.ndarray) or image.dtype.kind != "f":
        return image
    if image.shape[:2] != mask.shape or not (unknown := np.isnan(image)).any():
        return image
    return np.ma.masked_where((unknown.T & ~mask.T).T, image)


def present_box(missing: Array) -> Box:
    """The rows and columns inside any margin that is wholly missing."""
    rows, columns = (np.flatnonzero(~missing.all(axis=axis)) for axis in (1, 0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def without_margin(raster: Raster) -> Raster:
    if raster.missing is None:
        return raster
    box = present_box(raster.missing)
    missing = raster.missing[box]
    return Raster(raster.pixels[box], raster.levels, missing if missing.any() else None)


def touched(missing: Array, footprint: Size, border: Border) -> Array:
    """Where a window of this size, centred on the pixel, holds a missing one."""
    from scipy.ndimage import maximum_filter

    found: Array = maximum_filter(missing, footprint, mode=_MODES[border])
    return found


def filled(raster: Raster) -> Raster:
    """Without its margin, and with each hole showing its surroundings as in a mirror.

    For work that needs a whole picture. A mirror keeps the texture, where a flat fill would add
    edges and a region of its own.
    """
    raster = without_margin(raster)
    if (missing := raster.missing) is None:
        return raster
    from scipy.ndimage import distance_transform_edt

    holes = np.array(np.nonzero(missing))
    nearest = distance_transform_edt(missing, return_distances=False, return_indices=True)
    nearest = nearest[:, *holes]
    mirrored = (2 * nearest - holes).clip(0, np.array(missing.shape)[:, None] - 1)
    pixels = raster.pixels.copy()
    pixels[*holes] = pixels[*np.where(missing[*mirrored], nearest, mirrored)]
    return Raster(pixels, raster.levels)
