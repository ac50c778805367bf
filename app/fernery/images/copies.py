"""Finding the images that are copies of one picture: mirrored, turned, saved again or cropped.

Each image has a short signature. Signatures propose pairs and how they line up, and the pixels
decide: two parts off one line may have the same keypoints, but not the same fine detail.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fernery.engine import keypoints
from fernery.engine.arrays import Array, read_only
from fernery.engine.keypoints import KEYPOINTS
from fernery.engine.planes import to_grey
from fernery.engine.threads import thread_map
from fernery.images.alignment import same_detail, shrunk

_SIDES = (54, 44)
"""Thumbnails have the area of these squares. A crop's second is like the first of the whole."""
_POINTS = len(_SIDES), KEYPOINTS

SIGNATURE = np.dtype(
    [
        ("hash", "<u8"),
        ("aspect", "<f8"),
        ("codes", "<u8", _POINTS),
        ("places", "<f2", (*_POINTS, 3)),
    ]
)
SMALLEST_SIDE = 12
"""Smaller images are patches, which often look alike by chance. Their signature is all zero."""

_POSSIBLE, _LIKELY, _NEARLY_CERTAIN = 30, 60, 150  # of `keypoints.agreement`
_OF_SMALLER, _OF_LARGER = 0.8, 0.5  # the shares of their areas that two copies have in common
_MOST_PARTNERS = 3
_ROUNDS, _MOST_FAILURES, _MOST_UNLIKELY = 8, 2, 50


class Copies(NamedTuple):
    """For each image, the first image of its set."""

    lossless: Array
    """Sets of the same pixels, in any of the eight poses."""
    near: Array


class _Proposal(NamedTuple):
    one: int
    other: int
    agreeing: int
    matrix: Array
    """2x3, from a (row, column) of one's thumbnail to the other's."""
    sides: tuple[int, int]
    """Which thumbnails those are."""
    distinct: bool
    """They line up very well, and hardly any other image does so, as look-alike parts would."""


def signature(image: Array) -> bytes:
    record = np.zeros(1, SIGNATURE)
    if min(image.shape[:2]) >= SMALLEST_SIDE:
        grey = to_grey(image)
        record["hash"] = keypoints.pose_free_hash(read_only(grey, np.dtype(f"u{grey.itemsize}")))
        record["aspect"] = len(grey) / grey.shape[1]
        codes, places = np.zeros(_POINTS, np.uint64), np.zeros((*_POINTS, 3), np.float32)
        for index, side in enumerate(_SIDES):
            grey = shrunk(grey, math.sqrt(grey.size) / side)
            if min(grey.shape) >= SMALLEST_SIDE:
                keypoints.find_keypoints(grey.astype(np.float32), codes[index], places[index])
        record["codes"], record["places"] = codes, places
    return record.tobytes()


def find_copies(
    keys: Sequence[str], signatures: Array | None, read: Callable[[int], Array], first_new: int = 0
) -> Copies:
    """`keys` are equal for equal pixels, and `read` gives an image. Those before `first_new` are
    not compared with each other."""
    by_key: dict[str, int] = {}
    by_hash: dict[int, int] = {}
    firsts = np.array([by_key.setdefault(key, index) for index, key in enumerate(keys)])
    if signatures is None:
        return Copies(firsts, firsts)
    hashed = np.flatnonzero(signatures["hash"])
    posed = map(by_hash.setdefault, signatures["hash"][hashed].tolist(), hashed.tolist())
    lossless = joined(firsts, hashed, np.fromiter(posed, np.int64))

    # One image stands for each lossless set. They go by content, so their order changes nothing.
    distinct = hashed[lossless[hashed] == hashed]
    distinct = distinct[np.argsort(signatures["hash"][distinct])]

    def confirmed(proposal: _Proposal) -> bool:
        one, other = (to_grey(read(int(distinct[index]))) for index in proposal[:2])
        return same_detail(one, other, *proposal[3:])

    sets = _near_sets(signatures[distinct], distinct >= first_new, confirmed)
    return Copies(lossless, joined(lossless, distinct, distinct[sets]))


def _near_sets(signatures: Array, new: Array, confirmed: Callable[[_Proposal], bool]) -> Array:
    """In each round every set tries its best partner, so a large set takes few comparisons."""
    sets, failures = np.arange(len(signatures)), np.zeros(len(signatures), int)
    refuted, active = np.empty((0, 2), int), sets.copy()
    for _ in range(_ROUNDS):
        chosen: dict[int, _Proposal] = {}
        tried, unlikely = set(map(frozenset, sets[refuted].tolist())), 0
        proposed: set[int] = set()
        wanted = (new & (failures < _MOST_FAILURES))[active]
        for found in _proposals(signatures[active], sets[active], wanted):
            proposal = found._replace(one=int(active[found.one]), other=int(active[found.other]))
            proposed.update(proposal[:2])
            one, other = int(sets[proposal.one]), int(sets[proposal.other])
            if one not in chosen and (pair := frozenset((one, other))) not in tried:
                if (unlikely := unlikely + (proposal.agreeing < _LIKELY)) > _MOST_UNLIKELY:
                    break
                chosen[one] = proposal
                tried.add(pair)
        same = np.array(thread_map(confirmed, chosen.values()), bool)
        if not same.any():
            break
        pairs = np.array([proposal[:2] for proposal in chosen.values()])
        sets, refuted = joined(sets, *pairs[same].T), np.vstack([refuted, pairs[~same]])
        # A set that proposed no partner, and that none proposed, has none in another round.
        active = np.flatnonzero(np.isin(sets, sets[[*proposed]]))
        # Parts that all look alike would otherwise be compared again in every round.
        failures[pairs[~same, 0]] += 1 if same.mean() > 0.5 else _MOST_FAILURES
    return sets


def may_hold_copies(these: Array, those: Array) -> bool:
    """From signatures alone, for images that are no longer at hand. It errs towards yes."""
    both = np.concatenate([these, those])
    is_those = np.arange(len(both)) >= len(these)
    hashes = these["hash"][these["hash"] != 0]
    proposals = _proposals(both, is_those.astype(np.int64), ~is_those)
    return bool(np.isin(hashes, those["hash"]).any()) or any(
        proposal.agreeing >= _NEARLY_CERTAIN for proposal in proposals
    )


def joined(sets: Array, ones: Array, others: Array) -> Array:
    """`sets` gives each item the first of its set. So does the result, with these pairs joined."""
    parents = sets.tolist()

    def root(item: int) -> int:
        while parents[item] != item:
            parents[item] = parents[parents[item]]
            item = parents[item]
        return item

    apart = sets[ones] != sets[others]
    if not apart.any():
        return sets
    for one, other in zip(ones[apart].tolist(), others[apart].tolist(), strict=True):
        first, second = sorted((root(one), root(other)))
        parents[second] = first
    return np.array([root(item) for item in range(len(parents))])


def warm_copies() -> None:
    """Compile or load the kernels, so that no upload waits for them."""
    noise = np.random.default_rng(0).integers(0, 256, (24, 24), np.uint8)
    signatures = np.frombuffer(signature(noise) + signature(noise.astype(np.uint16)), SIGNATURE)
    for proposal in _proposals(signatures, np.arange(2), np.ones(2, bool)):
        same_detail(noise, noise, *proposal[3:])


def _proposals(signatures: Array, sets: Array, wanted: Array) -> Iterator[_Proposal]:
    """Pairs from different sets whose keypoints line up, the best first."""
    if not wanted.any() or len(signatures) < 2:
        return
    codes = np.stack([signatures["codes"], keypoints.mirrored(signatures["codes"].copy())], axis=1)
    nearest = keypoints.nearest_codes(codes.reshape(len(codes), -1), sets)
    asking = np.zeros(codes.shape, bool)
    asking[wanted, 0] = True
    ones = np.flatnonzero(asking.reshape(-1) & (nearest >= 0))
    agree = partial(keypoints.agreement, codes, signatures["places"].astype(np.float32))
    halves = thread_map(lambda some: agree(some, nearest[some]), np.array_split(ones, 2))
    bits, maps = map(np.concatenate, zip(*halves, strict=True))
    likely = np.flatnonzero((bits >= _POSSIBLE) & (abs(abs(maps[:, 0]) - 1) < 0.3))
    likely = likely[np.argsort(-bits[likely], kind="stable")]
    one, _, size, _ = np.unravel_index(ones[likely], codes.shape)
    other, is_mirrored, other_size, _ = np.unravel_index(nearest[ones[likely]], codes.shape)
    turns, shifts = maps[likely].T
    sides, other_sides = np.take(_SIDES, size), np.take(_SIDES, other_size)
    flips = np.where(is_mirrored, -1, 1)
    matrices = np.array(
        [
            [turns.real * flips, turns.imag * flips, shifts.imag * flips],
            [-turns.imag, turns.real, shifts.real],
        ]
    ).transpose(2, 0, 1)
    shapes = np.sqrt(signatures["aspect"].clip(1e-9))[:, None] ** [1, -1]
    both = matrices, shapes[one] * sides[:, None], shapes[other] * other_sides[:, None]
    runs = np.array_split(np.arange(len(likely)), len(likely) // 1000 + 1)  # to bound the memory
    kept = np.concatenate([run[_overlap(*(values[run] for values in both))] for run in runs])
    firsts = np.unique((one * len(codes) + other)[kept], return_index=True)[1]
    kept, agreeing, strongest = kept[np.sort(firsts)], bits[likely], np.zeros(len(codes))
    np.maximum.at(strongest, one[kept], agreeing[kept])
    partners = np.bincount(one[kept], agreeing[kept] > 0.6 * strongest[one[kept]], len(codes))
    for best in kept.tolist():
        pair, both_sides = (int(one[best]), int(other[best])), (sides[best], other_sides[best])
        distinct = (
            agreeing[best] >= _NEARLY_CERTAIN and partners[list(pair)].max() <= _MOST_PARTNERS
        )
        yield _Proposal(*pair, int(agreeing[best]), matrices[best], both_sides, distinct)


def _overlap(matrices: Array, shapes: Array, other_shapes: Array) -> Array:
    """Whether each pair of thumbnails has enough in common for one to be a crop of the other."""
    grid = (np.outer((1, 89), np.arange(144)) % 144 + 0.5) / 144  # an even lattice of points
    places = matrices[..., :2] @ (shapes[..., None] * grid - 0.5) + matrices[..., 2:] + 0.5
    areas = shapes.prod(axis=1)
    shared = ((places > 0) & (places < other_shapes[..., None])).all(axis=1).mean(axis=1) * areas
    both = np.sort(
        [areas, other_shapes.prod(axis=1) / abs(np.linalg.det(matrices[..., :2]))], axis=0
    )
    enough: Array = (shared >= _OF_SMALLER * both[0]) & (shared >= _OF_LARGER * both[1])
    return enough
