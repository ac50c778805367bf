"""Whether two images that roughly line up show the same fine detail."""

import math
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fernery.engine.arrays import Array
from fernery.engine.keypoints import blurred
from fernery.engine.resample import resample
from fernery.engine.warp import warp

_SIDE, _BLOCK = 128, 16
_STEPS, _POINTS = 4, 1200
_COMPRESSION_LEVELS = 5
_FAINT = 1 / 200  # of an image's range: compression replaces detail that is fainter
_COHERENT, _COHERENT_FINE = 0.57, 0.35


def shrunk(grey: Array, scale: float) -> Array:
    """In 8 or 16 bits, whatever it had."""
    if grey.dtype not in (np.uint8, np.uint16):
        low, high = float(grey.min()) / 2, float(grey.max()) / 2
        grey = ((grey / 2 - low) / (high - low or 1) * 65535).astype(np.uint16)
    while scale > 64:  # the filter's weights are too coarse for one step
        grey, scale = resample(grey[None], 16)[0], scale / 16
    small: Array = resample(grey[None], scale)[0] if scale != 1 else grey
    return small


def same_detail(
    one: Array, other: Array, matrix: Array, sides: tuple[int, int], distinct: bool
) -> bool:
    """`matrix` is 2x3, between thumbnails of the two that have the areas of squares of `sides`.

    Compression replaces the faint detail of a smooth image. So a `distinct` pair, which is not of
    many look-alikes, need only differ by as little as compression leaves.
    """
    working = min(_SIDE, math.sqrt(one.size), math.sqrt(other.size))
    planes, zooms = [], []
    for grey, side in zip((one, other), sides, strict=True):
        scale = math.sqrt(grey.size) / working
        scale = scale if scale > 1.3 else 1  # resampling by less would only blur
        planes.append(shrunk(grey, scale).astype(np.float32))
        thumbnail = np.floor(np.multiply(grey.shape, side / math.sqrt(grey.size)) + 0.5)
        down, across = planes[-1].shape / thumbnail
        zooms.append(
            np.array([[down, 0, down / 2 - 0.5], [0, across, across / 2 - 0.5], [0, 0, 1]])
        )
    first, second = planes
    if min(*first.shape, *second.shape) < 8:
        return False
    matrix = zooms[1][:2] @ np.vstack([matrix, [0, 0, 1]]) @ np.linalg.inv(zooms[0])
    refined = _refined(first, second, matrix, 0.7 * working / sides[0])
    return refined is not None and _agree(
        first, second, refined, distinct and one.itemsize == other.itemsize == 1
    )


def _within(places: Array, plane: Array, margin: float) -> Array:
    ends = np.array(plane.shape)[:, None] - 0.5 - margin
    inside: Array = ((places > margin - 0.5) & (places < ends)).all(axis=0)
    return inside


def _refined(first: Array, second: Array, matrix: Array, blur: float) -> Array | None:
    """Lucas and Kanade's steps, for an affine map and a change of brightness and contrast.

    Return None if the images have too little in common to steer by.
    """
    step, passes = max(round(math.sqrt(first.size / _POINTS)), 1), max(round(blur**2), 1)
    first, second = blurred(first, passes), blurred(second, passes)
    levels = first[::step, ::step]
    points = np.vstack([step * np.indices(levels.shape).reshape(2, -1), np.ones(levels.size)])
    margin = max(2 * blur, 1)
    clear = _within(points[:2], first, margin) & _within(matrix @ points, second, margin)
    points = points[:, clear]
    rows, columns = points[:2].astype(int)
    down = first[rows + 1, columns] - first[rows - 1, columns]
    across = first[rows, columns + 1] - first[rows, columns - 1]
    causes = np.vstack([down / 2 * points, across / 2 * points, first[rows, columns], points[2]])
    solver = np.linalg.pinv(causes @ causes.T, hermitian=True) @ causes
    for _ in range(_STEPS):
        moved = warp(second, matrix[:, :2] * step, matrix[:, 2], (len(levels), levels.shape[1]))
        found = solver @ moved.ravel()[clear]
        change = matrix[:, :2] @ found[:6].reshape(2, 3) / max(found[6], 1e-9)
        if abs(change[:, :2]).max() > 0.3:
            return None
        matrix = matrix - change
        if abs(change @ [*first.shape, 1]).max() + abs(change[:, 2]).max() < 0.05:  # in pixels
            break
    return matrix


def _agree(first: Array, second: Array, matrix: Array, or_close: bool) -> bool:
    """Whether the phases of the middle frequencies are alike, in three blocks of four at least.

    Every frequency counts equally, so shared stripes cannot pass for shared detail. Sharp outlines
    have every frequency, so what is left without them must agree too.
    """
    side = min(_BLOCK, min(first.shape) // 2)
    step = side if min(first.shape) >= 4 * side else max(side // 4, 1)
    corners = np.mgrid[: len(first) - side + 1 : step, : first.shape[1] - side + 1 : step]
    corners = corners.reshape(2, -1)
    for corner in np.ndindex(2, 2):
        places = matrix[:, :2] @ (corners.T + np.multiply(corner, side - 1)).T + matrix[:, 2:]
        corners = corners[:, _within(places, second, 0)]
    if not corners.size:
        return False
    planes = first, warp(second, matrix[:, :2], matrix[:, 2], (len(first), first.shape[1]))
    if or_close and _close(*(sliding_window_view(p, (side, side))[*corners] for p in planes)):
        return True

    spectra = [_spectra(plane, corners, side) for plane in planes]
    strengths = [np.sort(abs(each))[:, each.shape[1] // 2] for each in spectra]
    weaker = np.minimum(*(s / (np.ptp(p) or 1) for s, p in zip(strengths, planes, strict=True)))
    counted = weaker >= min(_FAINT, np.sort(weaker)[len(weaker) * 3 // 4])
    if _coherence(*(each[counted] for each in spectra)) <= _COHERENT:
        return False
    fine = (_spectra(_fine(plane), corners[:, counted], side) for plane in planes)
    return _coherence(*fine) > _COHERENT_FINE


def _close(ours: Array, theirs: Array) -> bool:
    """In 8-bit levels, block by block, so that one changed spot is not averaged away."""
    errors = np.sqrt(np.square(ours - theirs).mean(axis=(1, 2)))
    allowed = min(_COMPRESSION_LEVELS, ours.std() / 4)
    return bool(errors.mean() < allowed and errors.max() < 2.5 * allowed)


def _spectra(plane: Array, corners: Array, side: int) -> Array:
    """A row for the block at each corner."""
    blocks = sliding_window_view(plane, (side, side))[*corners].reshape(-1, side * side)
    spectra: Array = np.vecdot(_waves(side), blocks[:, None]).view(np.complex64)
    return spectra


@cache
def _waves(side: int) -> Array:
    """The real and imaginary part of each middle frequency, tapered and blind to brightness."""
    frequencies = np.stack(np.meshgrid(np.fft.fftfreq(side), np.fft.rfftfreq(side))).reshape(2, -1)
    middle = frequencies[:, (np.hypot(*frequencies) > 0.06) & (np.hypot(*frequencies) < 0.34)]
    taper = np.hanning(side + 2)[1:-1]
    window = np.outer(taper, taper).ravel()
    angles = 2 * np.pi * middle.T @ np.indices((side, side)).reshape(2, -1)
    waves = np.stack([np.cos(angles), np.sin(angles)], axis=1).reshape(-1, side * side) * window
    return np.asarray((waves - waves.mean(axis=1)[:, None]) / np.linalg.norm(window), np.float32)


def _coherence(ours: Array, theirs: Array) -> float:
    products = ours * theirs.conj()
    by_block = np.sort((products.real / (abs(products) + 1e-20)).mean(axis=1))
    return float(by_block[len(by_block) // 4])


def _fine(plane: Array) -> Array:
    """What a median, which follows outlines, leaves out. The few large values are cut off."""
    smooth = np.pad(plane, 2, "edge")
    for _ in range(2):  # the median of five, down the columns and then along the rows
        a, b, c, d, e = (smooth[start : len(smooth) - 4 + start] for start in range(5))
        low = np.maximum(np.minimum(a, b), np.minimum(c, d))
        high = np.minimum(np.maximum(a, b), np.maximum(c, d))
        smooth = np.maximum(np.minimum(low, high), np.minimum(np.maximum(low, high), e)).T
    limit = 3 * abs(fine := plane - smooth).mean()
    limited: Array = fine.clip(-limit, limit)
    return limited
