"""Choosing tests: Algorithm 2 and equations 1 to 5 of Ylioinas et al. (2014).

With T(n) = n log2 n, a test that cuts a node of n patches into n0 and n1 has

    n * split entropy    = T(n) - balance             balance = T(n0) + T(n1)         (1)
    n * information gain = prior - (balance - within)                                 (2)

where `within` is the same sum over each class's two parts, and prior = T(n) - sum of T(class size)
is n times the class entropy (3). A fern's level asks one test of all its nodes, and equations 4
and 5 are these sums taken over the nodes. T is a table of integers, so ties are exact.

Each node owns a run of `order`, sorted by class. A test's answers for 64 patches are one word, and
counting a class is a mask and a population count.
"""

from typing import NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.bits import popcount, random_below
from fernery.engine.blocks import address
from fernery.engine.jit import inline, kernel
from fernery.engine.simd.batches import BATCH
from fernery.engine.simd.routines import run

_UNIT = 2**28
_NO_GAIN = _UNIT >> 10  # a thousandth of a bit over a whole node: rounding, not information


class Sample(NamedTuple):
    """Training patches as kernels take them."""

    pixels: Array
    """The bytes of (patches, `width`) pixels."""
    width: int
    order: Array
    """Patch indices, node by node, and two batches of spare ones."""
    classes: Array
    """The class of each entry of `order`."""
    n_log_n: Array
    gather: int
    answer: int
    calibrate: int
    """The addresses of routines; the last is 0 where thresholds are not learned."""
    batch: Array
    """Scratch memory between them."""


def n_log_n_table(largest: int) -> Array:
    n = np.arange(largest + 1)
    table: Array = np.rint(n * np.log2(n.clip(min=1)) * _UNIT).astype(np.int64)
    return table


@inline
def _on_batch(routine: int, sample: Sample, start: int, records: Array, out: Array) -> None:
    """Run a routine on the records and the batch of patches from `start` in the order."""
    indices, batch = address(sample.order) + 4 * start, address(sample.batch)
    run(sample.gather, address(sample.pixels), BATCH, sample.width, indices, batch)
    run(routine, batch, len(records), records.shape[1], address(records), address(out))


@inline
def _add_parts(table: Array, size: int, ones: Array, sums: Array) -> None:
    for test in range(ones.size):
        sums[test] += table[np.uint64(ones[test])] + table[np.uint64(size - ones[test])]


@kernel
def best_test(sample: Sample, bounds: Array, records: Array) -> int:
    """The best of `records` for the nodes between `bounds`, or -1 if none splits anything.

    That is the one with the most gain or, where none gains, with the most split entropy.
    Of equals, it is the first.
    """
    table, classes, count = sample.n_log_n, sample.classes, len(records)
    sums = np.zeros((5, count), np.int64)
    answers, class_ones, node_ones, balance, within = sums[0], sums[1], sums[2], sums[3], sums[4]
    batch_start, unsplit, prior = -BATCH, 0, 0
    for node in range(bounds.size - 1):
        start, stop = bounds[node], bounds[node + 1]
        if stop - start < 2:
            continue
        unsplit += table[stop - start]
        pure = classes[start] == classes[stop - 1]
        prior += 0 if pure else table[stop - start]
        at = start
        while at < stop:
            class_start, class_stop = at, stop if pure else at
            while class_stop < stop and classes[class_stop] == classes[at]:
                class_stop += 1
            while at < class_stop:
                if at >= batch_start + BATCH:
                    batch_start = at
                    _on_batch(sample.answer, sample, at, records, answers)
                taken = min(class_stop, batch_start + BATCH) - at
                mask = (-1 if taken == BATCH else (1 << taken) - 1) << (at - batch_start)
                for test in range(count):
                    class_ones[test] += popcount(answers[test] & mask)
                at += taken
            if not pure or bounds.size > 2:
                _add_parts(table, class_stop - class_start, class_ones, within)
            prior -= 0 if pure else table[class_stop - class_start]
            for test in range(count):
                node_ones[test] += class_ones[test]
                class_ones[test] = 0
        _add_parts(table, stop - start, node_ones, balance)
        for test in range(count):
            node_ones[test] = 0

    most_gain = most_entropy = 0
    for test in range(count):
        if balance[test] - within[test] < balance[most_gain] - within[most_gain]:
            most_gain = test
        if balance[test] < balance[most_entropy]:
            most_entropy = test
    if prior - (balance[most_gain] - within[most_gain]) > _NO_GAIN:
        return most_gain
    return most_entropy if balance[most_entropy] < unsplit else -1


@kernel
def split_node(sample: Sample, start: int, stop: int, record: Array, set_aside: Array) -> int:
    """Move the patches that answer 1 to the end of a run, and give the place where they begin.

    The partition is stable, so each child's patches are still sorted by class.
    """
    order, classes, answer = sample.order, sample.classes, np.empty(1, np.int64)
    kept, moved = np.uint64(start), np.uint64(0)
    for batch_start in range(start, stop, BATCH):
        _on_batch(sample.answer, sample, batch_start, record, answer)
        bits = np.uint64(answer[0])
        for at in range(np.uint64(batch_start), np.uint64(min(batch_start + BATCH, stop))):
            # Writing to both sides and advancing one of them needs no branch.
            order[kept] = set_aside[0, moved] = order[at]
            classes[kept] = set_aside[1, moved] = classes[at]
            bit, bits = bits & np.uint64(1), bits >> np.uint64(1)
            kept, moved = kept + np.uint64(1) - bit, moved + bit
    for i in range(moved):
        order[kept + i], classes[kept + i] = set_aside[0, i], set_aside[1, i]
    return stop - int(np.int64(moved))


@kernel
def grow_level(
    sample: Sample,
    bounds: Array,
    pool: Array,
    candidates: int,
    seed: int,
    chosen: Array,
    chosen_records: Array,
) -> Array:
    """Choose tests for the nodes between `bounds`, split them, and give the children's bounds.

    `chosen` has room for one test a node, or for a single one. Each is the best of a fresh draw
    of `candidates` from the pool; with 0, of all of it. Where no test splits anything, `chosen`
    and `chosen_records` keep what they held.
    """
    nodes_a_choice = (bounds.size - 1) // chosen.size
    children, set_aside = bounds.repeat(2)[:-1], np.empty((2, bounds[-1]), np.int32)
    drawn = np.arange(candidates or len(pool))
    records = np.empty((candidates, pool.shape[1]), pool.dtype) if candidates else pool
    for choice in range(chosen.size):
        first, last = choice * nodes_a_choice, (choice + 1) * nodes_a_choice
        start, size = bounds[first], bounds[last] - bounds[first]
        if size == 0:
            continue
        for i in range(candidates):
            drawn[i] = random_below(len(pool), seed, 2 * (choice * candidates + i))
            for word in range(pool.shape[1]):
                records[i, word] = pool[drawn[i], word]
        if sample.calibrate:  # each candidate takes its threshold from a random patch of the node
            lenders = sample.order.size - 2 * BATCH
            for i in range(min(candidates, BATCH)):
                at = random_below(size, seed, 2 * (choice * candidates + i) + 1)
                sample.order[lenders + i] = sample.order[start + at]
            _on_batch(sample.calibrate, sample, lenders, records, records)
        best = best_test(sample, bounds[first : last + 1], records)
        if best >= 0:
            chosen[choice] = drawn[best]
            for word in range(pool.shape[1]):
                chosen_records[choice, word] = records[best, word]
        record = chosen_records[choice : choice + 1]
        for node in range(first, last):
            middle = split_node(sample, bounds[node], bounds[node + 1], record, set_aside)
            children[2 * node + 1] = middle
    return children
