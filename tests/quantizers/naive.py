"""Slow, obvious forms of the quantizers' kernels. Nothing here imports the code under test."""

import numpy as np


def sift(image, patch, step):
    """(rows, columns, 128) floats from 0 to 255, for an image whose edge continues."""
    size, margin = patch // 4, patch
    dy, dx = np.gradient(np.pad(image.astype(float), margin, "edge"))
    turns = np.arctan2(dy, dx)[..., None] / (2 * np.pi) - np.arange(8) / 8
    shares = np.hypot(dx, dy)[..., None] * np.maximum(0, 1 - 8 * abs(turns - np.round(turns)))

    def bin_weights(length):
        starts = margin + np.arange(0, length - patch + 1, step)
        centres = starts[:, None] + size // 2 + size * np.arange(4)
        apart = abs(np.arange(length + 2 * margin) - centres[..., None])
        return np.maximum(0, size - apart) * np.array([0.79, 1, 1, 0.79])[:, None]

    def unit(vectors):
        return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)

    down, across = map(bin_weights, image.shape)
    pooled = np.einsum("riy,cjx,yxd->rcijd", down, across, shares, optimize=True)
    return np.minimum(255, 512 * unit(np.minimum(unit(pooled.reshape(*pooled.shape[:2], -1)), 0.2)))


def leaf_of(vector, leaves, dimensions, thresholds):
    """Walk down from the root: a leaf's next test is the next split that names it."""
    leaves, leaf, split = list(leaves), 0, -1
    while leaf in leaves[split + 1 :]:
        split = leaves.index(leaf, split + 1)
        if vector[dimensions[split]] >= thresholds[split]:
            leaf = split + 1
    return leaf


def pair_differences(rows, positives):
    return (rows[:positives, None] - rows[None, positives:]).reshape(-1, rows.shape[1])


def ranking_objective(weights, rows, positives, penalty):
    margins = pair_differences(rows, positives) @ weights
    return weights @ weights / 2 + penalty * np.maximum(0, 1 - margins).mean()
