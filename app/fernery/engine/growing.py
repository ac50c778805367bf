"""Growing a tree or a fern level by level: Algorithm 1 of Ylioinas et al. (2014)."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fernery.engine.arrays import Array, read_only
from fernery.engine.binary_tests import BinaryTests
from fernery.engine.patch_member import Structure
from fernery.engine.simd.batches import BATCH, SQUARE, Answer, Calibrate, Gather
from fernery.engine.simd.questions import question_for, threshold_question_for
from fernery.engine.simd.routines import address_of
from fernery.engine.splitting import Sample, grow_level, n_log_n_table


class Grown(NamedTuple):
    tests: BinaryTests
    leaf_sizes: Array
    """How many of the training patches got each code."""


class Growth(NamedTuple):
    structure: Structure
    depth: int
    candidates: int | None = None
    """Each node, or each level of a fern, takes the best of this many tests; None tries all."""
    thresholds: bool = False
    """Candidates get thresholds from the node's patches. Needs a number of `candidates`."""


def grow(
    patches: Array,
    classes: Array | None,
    pool: BinaryTests,
    growth: Growth,
    rng: np.random.Generator,
) -> Grown:
    """Learn from (patches, channels, height, width), by gain with classes and by entropy without.

    A node whose patches cannot be split takes a random test, which may still split unseen ones.
    """
    _, _, height, width = patches.shape
    calibrated = threshold_question_for(pool, patches.dtype) if growth.thresholds else None
    question = calibrated or question_for(pool, patches.dtype)
    offsets = pool.taps @ [width, 1, height * width] * BATCH * patches.itemsize
    records = question.records(pool, offsets)
    calibrate = address_of(Calibrate(calibrated)) if calibrated else 0
    sample = _sample(patches, classes, address_of(Answer(question)), calibrate)

    bounds = np.array([0, len(patches)], np.int64)
    levels, level_records = [], []
    for chosen in _random_levels(len(pool), growth.structure, growth.depth, rng):
        seed, winners = int(rng.integers(2**63)), records[chosen]
        bounds = grow_level(sample, bounds, records, growth.candidates or 0, seed, chosen, winners)
        levels.append(chosen)
        level_records.append(winners)

    tests = pool[np.concatenate(levels)]
    if calibrated:
        tests = replace(tests, thresholds=calibrated.thresholds(np.concatenate(level_records)))
    return Grown(tests, np.diff(bounds))


def random_tests(
    pool: BinaryTests, structure: Structure, depth: int, rng: np.random.Generator
) -> BinaryTests:
    """The paper's baseline, which looks at no data."""
    return pool[np.concatenate(list(_random_levels(len(pool), structure, depth, rng)))]


def _random_levels(
    pool_size: int, structure: Structure, depth: int, rng: np.random.Generator
) -> Iterator[Array]:
    """Random tests for each level, none asked twice on a path while the pool has others.

    The caller may change a level before it takes the next.
    """
    paths = np.empty((1, 0), np.int64)
    for level in range(depth):
        chosen = rng.integers(pool_size, size=len(paths))
        while level < pool_size and (repeats := (paths == chosen[:, None]).any(axis=1)).any():
            chosen[repeats] = rng.integers(pool_size, size=repeats.sum())
        yield chosen
        paths = np.column_stack([paths, chosen]).repeat(2 if structure == "tree" else 1, axis=0)


def _sample(patches: Array, classes: Array | None, answer: int, calibrate: int) -> Sample:
    count, width = len(patches), patches[0].size
    pixels = np.empty(patches.size + SQUARE, patches.dtype)
    pixels[:-SQUARE].reshape(patches.shape)[:] = patches
    pixels[-SQUARE:] = 0
    if classes is None:
        classes = np.zeros(count, np.int32)
    order = np.zeros(count + 2 * BATCH, np.int32)
    order[:count] = classes.astype(np.min_scalar_type(classes.max())).argsort(kind="stable")
    scratch = np.empty((width + SQUARE + 1) * BATCH * patches.itemsize, np.uint8)
    return Sample(
        read_only(pixels).view(np.uint8),
        width,
        order,
        classes[order[:count]].astype(np.int32),
        n_log_n_table(count),
        address_of(Gather(patches.itemsize)),
        answer,
        calibrate,
        scratch[-scratch.ctypes.data % BATCH :],
    )
