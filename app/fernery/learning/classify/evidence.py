"""Which pixels argued for a class.

A linear score is a sum over features, and each feature counts some positions. Its term is shared
evenly among those positions, and each position's share among the pixels around it. So the map adds
up to the score, whatever the norm.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from fernery.engine.arrays import Array
from fernery.engine.cells import Axis, Lattice, Size
from fernery.engine.planes import as_image, to_grey
from fernery.learning.classify.features import VIEWS, Block

_FOR, _AGAINST, _OPACITY = (255, 48, 32), (32, 96, 255), 180


def evidence_map(
    blocks: Sequence[Block], image: Array, terms: Array, bias: float, shape: Size
) -> Array:
    """Spread a score's `terms`, one for each feature of `image`, and its `bias` over `shape`."""
    evidence = np.full(shape, bias / math.prod(shape), np.float32)
    for block in blocks:
        own, terms = np.split(terms, [block.length((len(image), image.shape[1]))])
        evidence += _block_evidence(block, image, own, shape)
    return evidence


def _block_evidence(block: Block, image: Array, terms: Array, shape: Size) -> Array:
    view = VIEWS[block.view](image)
    size = view.shape[0], view.shape[1]
    counts = block.posed.pool(view, block.counting).astype(np.float64)
    worth = _per_position(block, terms, counts)
    cells = block.pooling.cells(size)
    cell_count = sum(rows * columns for rows, columns in cells.grids)
    starts = np.cumsum([0, *(member.bins * cell_count for member in block.posed.members)])

    maps: dict[Lattice, Array] = {}
    for member, (codes, lattice) in block.posed.code_maps(view, block.pooling.border):
        table = worth[starts[member] : starts[member + 1]].reshape(cell_count, -1)
        total = maps.setdefault(lattice, np.zeros(codes.shape))
        for edges in cells.edges(lattice):
            rows, columns = (np.arange(len(e) - 1).repeat(np.diff(e)) for e in edges)
            grid_rows, grid_columns = (len(e) - 1 for e in edges)
            total += table[rows[:, None] * grid_columns + columns, codes]
            table = table[grid_rows * grid_columns :]

    evidence = np.zeros(shape, np.float32)
    for lattice, values in maps.items():
        down, across = map(_footprints, lattice, size, shape)
        evidence += down @ (across @ values.astype(np.float32).T).T
    return evidence


def _per_position(block: Block, terms: Array, counts: Array) -> Array:
    """What one position is worth, for each member, cell and code."""
    if block.is_plain:
        worth: Array = terms / np.maximum(counts, 1)
        return worth
    trees, (rows, columns) = len(block.descriptor.members), block.pooling.grid
    counts = counts.reshape(len(block.scales) or 1, trees, block.poses, rows, columns, -1)
    terms = terms.reshape(trees, -1, *counts.shape[3:]).sum(axis=1, keepdims=True)
    area = 1 / counts.sum(axis=(2, 3, 4, 5), keepdims=True)  # a coarse position stands for more

    def mirrored(values: Array) -> Array:
        odd = np.arange(block.poses).reshape(-1, 1, 1, 1) % 2 == 1
        return np.where(odd, values[..., ::-1, :], values)

    def overlapped(values: Array) -> Array:
        down, across = (
            np.eye(n) + block.overlap * (np.eye(n, k=1) + np.eye(n, k=-1)) for n in (rows, columns)
        )
        mixed: Array = np.einsum("ir,jc,...rcb->...ijb", down, across, values, optimize=True)
        return mixed

    covered = overlapped(mirrored(counts * area).sum(axis=(0, 2)))[:, None]
    return np.ravel(area * mirrored(overlapped(terms / np.where(covered > 0, covered, 1))))


def _footprints(axis: Axis, canvas_pixels: int, pixels: int) -> Any:
    """A sparse (pixels, positions) matrix, whose columns are tents that sum to 1."""
    from scipy.sparse import csr_array

    zoom = pixels / canvas_pixels
    centres = (axis.first + np.arange(axis.length) * axis.step + 0.5) * zoom - 0.5
    reach = max(axis.span / 2 * zoom, axis.step * zoom, 1)
    taps = np.floor(centres)[:, None] + np.arange(1 - math.ceil(reach), math.ceil(reach) + 1)
    weights = np.maximum(reach - abs(taps - centres[:, None]), 0)
    weights /= weights.sum(axis=1, keepdims=True)
    places = taps.clip(0, pixels - 1).astype(int).ravel(), np.indices(taps.shape)[0].ravel()
    return csr_array((weights.ravel().astype(np.float32), places), (pixels, axis.length))


def overlay(image: Any, evidence: Array) -> Array:
    """The image in grey, tinted red where it argues for the class and blue where against."""
    from scipy.ndimage import gaussian_filter

    grey = to_grey(as_image(image))
    if grey.dtype != np.uint8:
        low, high = float(grey.min()), float(grey.max())
        grey = ((grey.astype(np.float32) - low) * (255 / (high - low or 1))).astype(np.uint8)
    picture = Image.fromarray(grey).convert("RGB")
    coarse = np.asarray(Image.fromarray(evidence).reduce(max(min(grey.shape) // 256, 1)))
    smooth = gaussian_filter(coarse, min(coarse.shape) / 48)  # regions can be read; pixels cannot
    strength = (smooth / (np.quantile(abs(smooth), 0.995) or 1)).clip(-1, 1)
    for tint, cover in ((_FOR, strength), (_AGAINST, -strength)):
        mask = Image.fromarray((_OPACITY * cover.clip(0)).astype(np.uint8))
        picture.paste(tint, mask=mask.resize(picture.size, Image.Resampling.BILINEAR))
    return np.asarray(picture)
