"""Cutting patches out of planes at random."""

import numpy as np

from fernery.engine.arrays import Array, read_only
from fernery.engine.bits import random_below
from fernery.engine.cells import Size
from fernery.engine.jit import kernel

_TRIES = 24


def cut_patches(planes: Array, support: Size, count: int, seed: int) -> Array:
    """(count, channels, height, width) patches, none if the planes are smaller than the support.

    Every test ties on a flat patch, which so teaches nothing. Another is drawn in its place, up
    to some number of times, and a slide that is mostly background still gives a useful sample.
    """
    fits = planes.shape[1] >= support[0] and planes.shape[2] >= support[1]
    patches = np.empty((count * fits, len(planes), *support), planes.dtype)
    _cut(read_only(planes), seed, patches)
    return patches


@kernel
def _cut(planes: Array, seed: int, patches: Array) -> None:
    count, channels, height, width = patches.shape
    _, rows, columns = planes.shape
    pixels, out = planes.reshape(-1), patches.reshape(-1)
    offsets = np.empty((channels, height * width), np.uint64)
    for channel, y, x in np.ndindex(channels, height, width):
        offsets[channel, y * width + x] = (channel * rows + y) * columns + x
    for index in range(count):
        for draw in range(index * _TRIES, (index + 1) * _TRIES):
            top = random_below(rows - height + 1, seed, 2 * draw)
            left = random_below(columns - width + 1, seed, 2 * draw + 1)
            corner, to = np.uint64(top * columns + left), np.uint64(index * offsets.size)
            varies = False
            for channel in range(channels):
                first = pixels[corner + offsets[channel, 0]]
                for i in range(height * width):
                    out[to] = pixel = pixels[corner + offsets[channel, i]]
                    to += np.uint64(1)
                    varies |= pixel != first
            if varies:
                break


def content_hashes(patches: Array, seed: int) -> Array:
    """A random number for each patch, which depends on its pixels and not on its place."""
    return _hash_rows(read_only(patches).reshape(len(patches), -1).view(np.uint8), seed)


@kernel
def _hash_rows(rows: Array, seed: int) -> Array:
    hashes = np.empty(len(rows), np.int64)
    for index in range(len(rows)):
        state = seed
        for byte in rows[index]:
            state = (state ^ byte) * 0x100000001B3  # FNV-1a, which the draws below mix well
        hashes[index] = random_below(2**31, state, 0) << 31 | random_below(2**31, state, 1)
    return hashes
