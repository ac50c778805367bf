"""Whether two images that roughly line up show the same fine detail."""

import math
from typing import Any

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.resample import resample

_SIDE, _BLOCK = 128, 16
_STEPS = 5
_OF_SMALLER, _OF_LARGER = 0.8, 0.5  # the shares of their areas that two copies have in common
_FAINT = 1 / 200  # of an image's range: compression replaces detail that is fainter
_COHERENT, _COHERENT_FINE = 0.52, 0.35


def shrunk(grey: Array, scale: float) -> Array:
    """In 8 or 16 bits, whatever it had."""
    if grey.dtype not in (np.uint8, np.uint16):
        low, high = float(grey.min()) / 2, float(grey.max()) / 2
        grey = ((grey / 2 - low) / (high - low or 1) * 65535).astype(np.uint16)
    while scale > 64:  # the filter's weights are too coarse for one step
        grey, scale = resample(grey[None], 16)[0], scale / 16
    small: Array = resample(grey[None], scale)[0]
    return small


def same_detail(one: Array, other: Array, matrix: Array, sides: tuple[int, int]) -> bool:
    """`matrix` is 2x3, between thumbnails of the two that have the areas of squares of `sides`."""
    from scipy.ndimage import map_coordinates

    working = min(_SIDE, math.sqrt(one.size), math.sqrt(other.size))
    planes, zooms = [], []
    for grey, side in zip((one, other), sides, strict=True):
        scale = math.sqrt(grey.size) / working
        scale = scale if scale > 1.3 else 1  # resampling by less would only blur
        planes.append(shrunk(grey, scale).astype(np.float32))
        thumbnail = np.floor(np.multiply(grey.shape, side / math.sqrt(grey.size)) + 0.5)
        zoom = planes[-1].shape / thumbnail
        zooms.append(np.vstack([np.column_stack([np.diag(zoom), zoom / 2 - 0.5]), [0, 0, 1]]))
    first, second = planes
    matrix = zooms[1][:2] @ np.vstack([matrix, [0, 0, 1]]) @ np.linalg.inv(zooms[0])
    grid = np.vstack([np.indices(first.shape).reshape(2, -1), np.ones(first.size)])

    inside = _within(matrix @ grid, second, 0)
    smaller, larger = sorted((first.size, second.size / abs(np.linalg.det(matrix[:, :2]))))
    if inside.sum() < max(_OF_SMALLER * smaller, _OF_LARGER * larger):
        return False
    blur = 0.7 * working / sides[0]
    clear = _within(grid[:2], first, 2 * blur) & _within(matrix @ grid, second, 2 * blur)
    if not clear.any():
        return False
    places = _refined(first, second, matrix, grid[:, clear], blur) @ grid
    inside = _within(places, second, 0)
    moved = map_coordinates(second, places, order=3, mode="nearest").reshape(first.shape)
    return _agree(first, moved, inside.reshape(first.shape))


def _within(places: Array, plane: Array, margin: float) -> Array:
    ends = np.array(plane.shape)[:, None] - 0.5 - margin
    inside: Array = ((places > margin - 0.5) & (places < ends)).all(axis=0)
    return inside


def _refined(first: Array, second: Array, matrix: Array, points: Array, blur: float) -> Array:
    """Lucas and Kanade's steps, for an affine map and a change of brightness and contrast."""
    from scipy.ndimage import gaussian_filter, map_coordinates

    points = points[:, :: len(points.T) // 1500 | 1]
    rows, columns = points[:2].astype(int)
    first, second = gaussian_filter(first, blur), gaussian_filter(second, blur)
    levels, slopes = first[rows, columns], np.array(np.gradient(first))[:, rows, columns]
    causes = np.vstack([(slopes[:, None] * points).reshape(6, -1), levels, points[2]])
    solver = np.linalg.pinv(causes @ causes.T, hermitian=True) @ causes
    for _ in range(_STEPS):
        found = solver @ map_coordinates(second, matrix @ points, order=1, mode="nearest")
        if not found[6] > 0:
            break
        matrix = matrix - matrix[:, :2] @ found[:6].reshape(2, 3) / found[6]
    return matrix


def _agree(first: Array, second: Array, inside: Array) -> bool:
    """Whether the phases of the middle frequencies are alike, in three blocks of four at least.

    Every frequency counts equally, so shared stripes cannot pass for shared detail. Sharp outlines
    have every frequency, so what is left without them must agree too.
    """
    side = min(_BLOCK, min(first.shape) // 2)
    step = side if min(first.shape) >= 4 * side else max(side // 4, 1)

    def blocks(plane: Array) -> Array:
        windows = np.lib.stride_tricks.sliding_window_view(plane, (side, side))
        return windows[::step, ::step].reshape(-1, side, side)

    whole = blocks(inside).all(axis=(1, 2))
    if not whole.any():
        return False
    taper = np.hanning(side + 2)[1:-1]
    window = np.outer(taper, taper)
    frequencies = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    band = (frequencies > 0.06) & (frequencies < 0.34)

    def spectrum(plane: Array) -> Array:
        cut = blocks(plane)[whole]
        return np.fft.rfft2((cut - cut.mean(axis=(1, 2), keepdims=True)) * window)[:, band]

    def strength(plane: Array, spectrum: Array) -> Any:
        return np.median(abs(spectrum), axis=1) / (np.linalg.norm(window) * (np.ptp(plane) or 1))

    def coherence(ours: Array, theirs: Array) -> float:
        agreement = np.cos(np.angle(ours * theirs.conj())[counted]).mean(axis=1)
        return float(np.quantile(agreement, 0.25))

    spectra = spectrum(first), spectrum(second)
    weaker = np.minimum(*map(strength, (first, second), spectra))
    counted = weaker >= min(_FAINT, np.quantile(weaker, 0.75))
    if coherence(*spectra) <= _COHERENT:
        return False
    return coherence(spectrum(_fine(first)), spectrum(_fine(second))) > _COHERENT_FINE


def _fine(plane: Array) -> Array:
    """What a median, which follows outlines, leaves out. The few large values are cut off."""
    smooth = np.pad(plane, 2, "edge")
    for axis in (0, 1):
        smooth = np.sort(np.lib.stride_tricks.sliding_window_view(smooth, 5, axis))[..., 2]
    limit = 3 * abs(fine := plane - smooth).mean()
    limited: Array = fine.clip(-limit, limit)
    return limited
