"""The pairwise ranker, by cutting planes (Joachims 2005), and average precision.

    minimise  |w|^2 / 2  +  C * mean over (positive p, negative n) of max(0, 1 - w.(x_p - x_n))

Any set of pairs gives a plane below the loss: its share of all pairs, less w.(columns @ pull),
where `pull` counts how often each image is in the set, negatives with a minus. Each round adds the
plane of the pairs now inside the margin, and solves the dual over the few planes so far. Planes
are kept by image, so they stay true when the columns change: that is the warm start.

Images are in one order throughout: the positives, then the negatives.
"""

from typing import NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.jit import kernel
from fernery.engine.vectors.sums import combine, dot

_MOST_ROUNDS = 300
_MOST_EXCHANGES = 2000


class Planes(NamedTuple):
    """Cutting planes with their dual variables, which sum to C. Plane 0 is the empty set."""

    pulls: Array
    shares: Array
    duals: Array


class Ranker(NamedTuple):
    weights: Array
    planes: Planes


def cold_start(images: int, penalty: float) -> Planes:
    return Planes(np.zeros((1, images), np.float32), np.zeros(1), np.array([float(penalty)]))


def fit_ranker(columns: Array, positives: int, start: Planes, tolerance: float) -> Ranker:
    """Rank by `columns` (features, images), to within C * `tolerance` of the least objective."""
    weights, pulls, shares, duals = _cut(columns, positives, *start, tolerance)
    return Ranker(weights, Planes(pulls, shares, duals))


@kernel
def average_precision(scores: Array, positives: int) -> float:
    """The mean, over positives, of the precision among images that score as high or higher."""
    total, negative_scores = 0.0, scores[positives:]
    for p in range(positives):
        right = wrong = np.int32(0)
        for other in range(positives):
            right = np.int32(right + (scores[other] >= scores[p]))
        for other in range(negative_scores.size):
            wrong = np.int32(wrong + (negative_scores[other] >= scores[p]))
        total += right / (right + wrong)
    return total / positives


@kernel
def _pairs_inside_margin(scores: Array, positives: int, pull: Array) -> float:
    """Write the most violated plane's pull, and return its share."""
    negative_scores = scores[positives:]
    times = np.zeros(negative_scores.size, np.int32)
    pairs, inside = positives * times.size, 0
    for p in range(positives):
        bar, count = scores[p] - np.float32(1), np.int32(0)
        for n in range(times.size):
            hit = np.int32(negative_scores[n] > bar)
            times[n] += hit
            count = np.int32(count + hit)
        pull[p] = count / pairs
        inside += int(count)
    negative_pull, each = pull[positives:], np.float32(-1 / pairs)
    for n in range(times.size):
        negative_pull[n] = np.float32(times[n]) * each
    return inside / pairs


@kernel
def _solve_dual(gram: Array, shares: Array, duals: Array, tolerance: float) -> float:
    """Move weight between two planes at a time. Returns the loss that the planes foresee."""
    count = duals.size
    losses = np.empty(count)
    for k in range(count):
        losses[k] = shares[k]
        for other in range(count):
            losses[k] -= gram[k, other] * duals[other]
    for _ in range(_MOST_EXCHANGES):
        gaining = 0
        for k in range(count):
            gaining = k if losses[k] > losses[gaining] else gaining
        losing, best, amount = -1, 0.0, 0.0
        for k in range(count):
            gap = losses[gaining] - losses[k]
            if duals[k] > 0 and gap > tolerance:
                curvature = max(gram[gaining, gaining] + gram[k, k] - 2 * gram[gaining, k], 1e-12)
                if gap * gap > best * curvature:
                    losing, best, amount = k, gap * gap / curvature, min(duals[k], gap / curvature)
        if losing < 0:
            break
        duals[gaining] += amount
        duals[losing] -= amount
        for k in range(count):
            losses[k] -= amount * (gram[gaining, k] - gram[losing, k])
    foreseen = penalty = 0.0
    for k in range(count):
        foreseen += duals[k] * losses[k]
        penalty += duals[k]
    return foreseen / penalty


@kernel
def _cut(
    columns: Array,
    positives: int,
    old_pulls: Array,
    old_shares: Array,
    old_duals: Array,
    tolerance: float,
) -> tuple[Array, Array, Array, Array]:
    features, images = columns.shape
    room = old_duals.size + _MOST_ROUNDS
    pulls, normals = np.empty((room, images), np.float32), np.empty((room, features), np.float32)
    gram, shares, duals = np.empty((room, room)), np.empty(room), np.zeros(room)
    count = known = 0
    for k in range(old_duals.size):
        if k == 0 or old_duals[k] > 0:
            for image in range(images):
                pulls[count, image] = old_pulls[k, image]
            shares[count], duals[count] = old_shares[k], old_duals[k]
            count += 1
    while True:
        for k in range(known, count):
            for feature in range(features):
                normals[k, feature] = dot(columns[feature], pulls[k])
            for other in range(k + 1):
                gram[k, other] = gram[other, k] = dot(normals[k], normals[other])
        known = count
        foreseen = _solve_dual(gram, shares, duals[:count], tolerance / 2)
        weights = combine(duals[:count], normals)
        if count == room:
            break
        scores = combine(weights, columns)
        shares[count] = _pairs_inside_margin(scores, positives, pulls[count])
        if shares[count] - dot(scores, pulls[count]) <= foreseen + tolerance:
            break
        count += 1
    return weights, pulls[:count], shares[:count], duals[:count]
