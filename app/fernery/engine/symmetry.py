"""Histograms that change little when the image is mirrored, turned or seen from further away.

Mirroring a tree's tests does what mirroring the image would, and needs no second image. So a tree
runs in several poses, and at several scales. What is kept of a code is its mean over them, and its
deviation, which says that a texture has a direction, or a size, without saying which.

    pose     0        1           2 ... 7
             as is    mirrored    the other flips and quarter turns
"""

from dataclasses import replace
from typing import Literal

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.jit import kernel
from fernery.engine.patch_member import PatchMember

Poses = Literal[1, 2, 8]

_DEVIATION_WEIGHT = np.float32(0.7)  # deviations are noisier than means


def in_pose(member: PatchMember, pose: int) -> PatchMember:
    """Bits 0, 1 and 2 of `pose` flip the columns, flip the rows and swap the two."""
    row, column, channel = np.moveaxis(member.tests.taps, -1, 0)
    height, width = member.source.support
    column = width - 1 - column if pose & 1 else column
    row = height - 1 - row if pose & 2 else row
    taps = np.stack([column, row, channel] if pose & 4 else [row, column, channel], axis=-1)
    return replace(member, tests=replace(member.tests, taps=taps))


def at_scale(member: PatchMember, scale: float) -> PatchMember:
    return replace(member, source=member.source._replace(scale=scale))


def pool_scales(by_scale: Array) -> Array:
    """From `pool_poses` at each scale to its mean over them, then the deviation of its means."""
    mean = by_scale.sum(axis=0) / np.float32(len(by_scale))
    squares = ((by_scale[:, :, :1] - mean[:, :1]) ** 2).sum(axis=0) / np.float32(len(by_scale))
    return np.concatenate([mean, np.sqrt(squares) * _DEVIATION_WEIGHT], axis=1)


def pool_poses(counts: Array, overlap: float) -> Array:
    """From counts (trees, poses, rows, columns, bins) to square-rooted shares.

    They are (trees, 1, rows, columns, bins) means or, for eight poses, (trees, 2, ...) means and
    deviations. Each cell also counts `overlap` of the cells beside it.
    """
    trees, poses, *cells = counts.shape
    pooled = np.zeros((trees, 2 if poses == 8 else 1, *cells), np.float32)
    _pool_poses(counts, np.float32(overlap), pooled)
    return pooled


@kernel
def _pool_poses(counts: Array, overlap: np.float32, pooled: Array) -> None:
    trees, poses, rows, columns, bins = counts.shape
    roots, share = np.empty((poses, bins), np.float32), np.float32(1 / poses)
    for tree, row, column in np.ndindex(trees, rows, columns):
        for pose in range(poses):
            seen_at = columns - 1 - column if pose & 1 else column
            _root_shares(counts[tree, pose], row, seen_at, overlap, roots[pose])
        mean = pooled[tree, 0, row, column]
        for pose in range(poses):
            for code in range(bins):
                mean[code] += roots[pose, code] * share
        if pooled.shape[1] == 2:
            deviation = pooled[tree, 1, row, column]
            for pose in range(poses):
                for code in range(bins):
                    deviation[code] += (roots[pose, code] - mean[code]) ** 2 * share
            for code in range(bins):
                deviation[code] = np.sqrt(deviation[code]) * _DEVIATION_WEIGHT


@kernel
def _root_shares(counts: Array, row: int, column: int, overlap: np.float32, out: Array) -> None:
    out[:] = 0
    total, one = np.float32(0), np.float32(1)
    for r in range(max(row - 1, 0), min(row + 2, counts.shape[0])):
        for c in range(max(column - 1, 0), min(column + 2, counts.shape[1])):
            weight = (one if r == row else overlap) * (one if c == column else overlap)
            cell = counts[r, c]
            for code in range(out.size):
                out[code] += weight * np.float32(cell[code])
            total += weight * np.float32(cell.sum())
    scale = one / max(total, one)
    for code in range(out.size):
        out[code] = np.sqrt(out[code] * scale)
