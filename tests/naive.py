"""Slow and obvious second implementations. They read the model file and import no Fernery code."""

from fractions import Fraction

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def exact(values):
    """Python numbers, which neither overflow nor round."""
    numbers = values.astype(object)
    return np.frompyfunc(Fraction, 1, 1)(numbers) if values.dtype.kind == "f" else numbers


def grey(image):
    if image.ndim == 2:
        return image
    return ((image.astype(np.int64) @ [299, 587, 114] + 500) // 1000).astype(image.dtype)


def answers(test, patches):
    """One test's bit for (..., channels, height, width) patches of exact numbers."""
    taps = test.get("taps") or [test["a"], test["b"]]
    response = sum(
        weight * patches[..., tap[2] if len(tap) == 3 else 0, tap[0], tap[1]]
        for tap, weight in zip(taps, test.get("weights", [1, -1]), strict=True)
    )
    return np.asarray(response >= test.get("threshold", 0)).astype(np.int64)


def patch_codes(member, patches):
    codes = np.zeros(len(patches), np.int64)
    for level in range(member["depth"]):
        nodes = 2**level - 1 + codes if member["structure"] == "tree" else codes * 0 + level
        for node in np.unique(nodes):
            here = nodes == node
            codes[here] = 2 * codes[here] + answers(member["tests"][node], patches[here])
    if "table" in member:
        return np.array(member["table"])[codes]
    if "codebook" in member:
        bits = 255 * (codes[:, None] >> np.arange(member["depth"])[::-1] & 1)
        return ((bits[:, None] - np.array(member["codebook"])) ** 2).sum(axis=2).argmin(axis=1)
    return codes


def codes(member, image, border="valid"):
    height, width = member["support"]
    if member.get("color"):
        planes = np.moveaxis(image, 2, 0) if image.ndim == 3 else np.stack([image] * 3)
    else:
        planes = grey(image)[None]
    if border != "valid":
        margins = [(side // 2, (side - 1) // 2) for side in (height, width)]
        planes = np.pad(planes, [(0, 0), *margins], mode=border)
    small = planes.dtype.kind != "f" and planes.itemsize <= 4
    numbers = planes.astype(np.int64) if small else exact(planes)
    patches = np.moveaxis(sliding_window_view(numbers, (height, width), axis=(1, 2)), 0, 2)
    flat = patches.reshape(-1, *patches.shape[2:])
    return patch_codes(member, flat).reshape(patches.shape[:2])


def counts(code_map, bins, grid, mask=None):
    """(cells, bins)."""
    mask = np.ones(code_map.shape, bool) if mask is None else mask
    rows, columns = (
        [slice(i * size // cells, (i + 1) * size // cells) for i in range(cells)]
        for size, cells in zip(code_map.shape, grid, strict=True)
    )
    cells = [code_map[row, column][mask[row, column]] for row in rows for column in columns]
    return np.array([np.bincount(cell, minlength=bins) for cell in cells])


def entropy(values):
    shares = np.unique(values, return_counts=True)[1] / values.size
    return -(shares * np.log2(shares)).sum()


def information_gain(labels, parts):
    return entropy(labels) - sum(
        (parts == part).mean() * entropy(labels[parts == part]) for part in np.unique(parts)
    )


def resample(plane, scale):
    """A triangle filter in floating point, unrounded."""

    def matrix(old):
        new = max(1, int(old / scale + 0.5))
        centres = (np.arange(new) + 0.5) * old / new - 0.5
        weights = (max(old / new, 1) - abs(np.arange(old) - centres[:, None])).clip(min=0)
        return weights / weights.sum(axis=1, keepdims=True)

    return matrix(plane.shape[0]) @ plane @ matrix(plane.shape[1]).T
