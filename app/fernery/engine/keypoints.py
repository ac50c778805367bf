"""A few keypoints of a thumbnail, each with a binary code, and matching them between images.

A keypoint is an extreme of the band-passed thumbnail. Its code is a fern of 64 sign tests on four
rings around it, which start at its own direction. So turning the image changes no code, and
mirroring it reverses the bits of each ring.

A place is a keypoint's (row, column, direction), in thumbnail pixels and radians.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from fernery.engine.arrays import Array
from fernery.engine.jit import inline, kernel
from fernery.engine.threads import thread_map

KEYPOINTS = 16

_RADII, _SPOKES = (2.2, 3.8, 5.4, 7.0), 16
_MARGIN = 5
_ANGLES = (np.arange(_SPOKES) + 0.5) * 2 * np.pi / _SPOKES
_SINES, _COSINES = np.sin(_ANGLES), np.cos(_ANGLES)
_NEAR_BITS, _ALIKE_BITS = 12, 18
_TABLES, _WINDOW = 8, 8


def _type_popcount(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, _, args: builder.ctpop(args[0])


_popcount = intrinsic(_type_popcount)


@kernel
def pose_free_hash(plane: Array) -> np.uint64:
    """A weighted sum of an unsigned plane, with weights that flips and quarter turns keep."""
    height, width = plane.shape
    weights = np.empty(max(height, width), np.uint32)
    across, state = np.empty(width, np.uint32), np.uint64(height * width)
    for i in range((len(weights) + 1) // 2):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        weights[i] = state >> np.uint64(32) | np.uint64(1)
    for x in range(width):
        across[x] = weights[min(x, width - 1 - x)]
    total = state
    for y in range(height):
        row, row_sum = plane[y], np.uint64(0)
        for x in range(width):
            row_sum += np.uint64(row[x]) * np.uint64(across[x])
        total += row_sum * np.uint64(weights[min(y, height - 1 - y)])
    return total


@kernel
def blurred(plane: Array, passes: int) -> Array:
    """Each pass of (1, 4, 6, 4, 1) adds 1 to the variance. The edges are mirrored."""
    height, width = plane.shape
    out, source, line = plane.copy(), np.empty_like(plane), np.empty(width + 4, np.float32)
    four, six, share = np.float32(4), np.float32(6), np.float32(1 / 256)
    for _ in range(passes):
        source, out = out, source
        for y in range(height):
            a, b = source[max(y - 2, 1 - y)], source[max(y - 1, 0)]
            d, e = source[min(y + 1, height - 1)], source[min(y + 2, 2 * height - 3 - y)]
            c, middle, row = source[y], line[2:], out[y]
            for x in range(width):
                middle[x] = a[x] + e[x] + four * (b[x] + d[x]) + six * c[x]
            line[0], line[1], line[-2], line[-1] = line[3], line[2], line[-3], line[-4]
            a, b, c, d, e = line, line[1:], line[2:], line[3:], line[4:]
            for x in range(width):
                row[x] = (a[x] + e[x] + four * (b[x] + d[x]) + six * c[x]) * share
    return out


@inline
def _between(plane: Array, y: float, x: float) -> float:
    y, x = min(max(y, 0.0), plane.shape[0] - 1.001), min(max(x, 0.0), plane.shape[1] - 1.001)
    top, left, one = np.uint64(y), np.uint64(x), np.uint64(1)
    down, across = y - top, x - left
    upper = plane[top, left] + across * (plane[top, left + one] - plane[top, left])
    lower = plane[top + one, left] + across * (
        plane[top + one, left + one] - plane[top + one, left]
    )
    return float(upper + down * (lower - upper))


@kernel
def find_keypoints(thumbnail: Array, codes: Array, places: Array) -> None:
    """Fill `codes` and `places` for the strongest keypoints. If there are too few, codes stay 0."""
    band = blurred(thumbnail, 1)
    coarse = blurred(band, 4)
    height, width = band.shape
    for y in range(height):
        for x in range(width):
            band[y, x] -= coarse[y, x]
    strengths, peaks = np.zeros(KEYPOINTS + 1, np.float32), np.zeros(KEYPOINTS + 1, np.int64)
    for y in range(_MARGIN, height - _MARGIN):
        for x in range(_MARGIN, width - _MARGIN):
            value = band[y, x]
            if abs(value) <= strengths[KEYPOINTS - 1]:
                continue
            beaten = False
            for dy in range(-1, 2):
                for dx in range(-1, 2):
                    beaten |= (band[y + dy, x + dx] - value) * value > 0
            if not beaten:
                rank = KEYPOINTS
                while rank and strengths[rank - 1] < abs(value):
                    strengths[rank], peaks[rank] = strengths[rank - 1], peaks[rank - 1]
                    rank -= 1
                strengths[rank], peaks[rank] = abs(value), y * width + x

    ring = np.empty(_SPOKES)
    for point in range(KEYPOINTS):
        if strengths[point] <= strengths[0] / 64:
            break
        y, x = peaks[point] // width, peaks[point] % width
        row = y + _vertex(band[y - 1, x], band[y, x], band[y + 1, x])
        column = x + _vertex(band[y, x - 1], band[y, x], band[y, x + 1])
        down = across = 0.0
        for spoke in range(_SPOKES):
            at = row + _RADII[1] * _SINES[spoke], column + _RADII[1] * _COSINES[spoke]
            level = _between(band, *at) + _between(coarse, *at)
            down, across = down + level * _SINES[spoke], across + level * _COSINES[spoke]
        direction = math.atan2(down, across)
        sine, cosine, code = math.sin(direction), math.cos(direction), np.uint64(0)
        for radius in _RADII:
            for spoke in range(_SPOKES):
                down = _SINES[spoke] * cosine + _COSINES[spoke] * sine
                across = _COSINES[spoke] * cosine - _SINES[spoke] * sine
                ring[spoke] = _between(band, row + radius * down, column + radius * across)
            # Every ring is brighter towards the direction, so that says little about this one.
            mean = slope = 0.0
            for spoke in range(_SPOKES):
                mean += ring[spoke] / _SPOKES
                slope += ring[spoke] * _COSINES[spoke] * (2 / _SPOKES if radius < 5 else 0)
            for spoke in range(_SPOKES):
                code = code << np.uint64(1) | np.uint64(
                    ring[spoke] > mean + slope * _COSINES[spoke]
                )
        codes[point] = code
        places[point, 0], places[point, 1], places[point, 2] = row, column, direction


@inline
def _vertex(before: float, at: float, after: float) -> float:
    """Where the parabola through three neighbours peaks."""
    bend = before - 2 * at + after
    return (before - after) / (2 * bend) if bend else 0.0


def mirrored(codes: Array) -> Array:
    reversed_bits = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8)), bitorder="little")
    return reversed_bits[codes.view(np.uint16).byteswap().view(np.uint8)].view(np.uint64)


def nearest_codes(codes: Array, sets: Array) -> Array:
    """For each code of (images, codes), the flat index of a near one in another set, or -1.

    Codes are sorted by their bits in several orders and compared with their neighbours there, so
    the time follows their number and not its square.
    """
    flat = codes.reshape(-1)

    def search(tables: range) -> tuple[Array, Array]:
        distances = np.full(len(flat), _NEAR_BITS + 1, np.uint8)
        nearest, keys = np.full(len(flat), -1, np.int32), np.empty_like(flat)
        for table in tables:
            _sort_keys(flat, np.random.default_rng(table).permutation(64), keys)
            keys.sort()
            _compare_neighbours(flat, sets, keys, distances, nearest)
        return distances, nearest

    halves = thread_map(search, (range(0, _TABLES, 2), range(1, _TABLES, 2)))
    return np.where(halves[0][0] <= halves[1][0], halves[0][1], halves[1][1])


@kernel
def _sort_keys(codes: Array, bits: Array, keys: Array) -> None:
    """Some of each code's bits in the upper half of a word, and its index in the lower."""
    for start in range(0, len(codes), 1024):  # a run that stays in the cache
        some, out = codes[start : start + 1024], keys[start : start + 1024]
        for i in range(len(some)):
            out[i] = start + i
        for place in range(24):
            bit, to = np.uint64(bits[place]), np.uint64(63 - place)
            for i in range(len(some)):
                out[i] |= (some[i] >> bit & np.uint64(1)) << to


@kernel
def _compare_neighbours(
    codes: Array, sets: Array, keys: Array, distances: Array, nearest: Array
) -> None:
    each = np.uint64(len(codes) // len(sets))
    recent, indices = np.zeros(_WINDOW, np.uint64), np.zeros(_WINDOW, np.uint64)
    for i in range(len(keys)):
        one = keys[i] & np.uint64(0xFFFFFFFF)
        code = codes[one]
        for j in range(_WINDOW):
            distance, other = _popcount(code ^ recent[j]), indices[j]
            if (
                distance <= _NEAR_BITS
                and code
                and recent[j]
                and sets[one // each] != sets[other // each]
            ):
                for this, that in ((one, other), (other, one)):
                    if distance < distances[this]:
                        distances[this], nearest[this] = distance, that
        recent[i % _WINDOW], indices[i % _WINDOW] = code, one


@kernel
def agreement(codes: Array, places: Array, ones: Array, others: Array) -> tuple[Array, Array]:
    """For each matched pair of keypoints, how well the rest of their thumbnails agree with it.

    `codes` is (images, 2, thumbnails, keypoints), as they are and mirrored, and the pairs index it
    flat. `places` lacks the second axis. With z = column + i row, this gives (a, b) of the map
    a z + b that fits the keypoints, after the bits that those on it have to spare: a perfect match
    has `_ALIKE_BITS`.
    """
    spare, maps = np.zeros(len(ones), np.int64), np.zeros((len(ones), 2), np.complex128)
    rows, sizes = codes.reshape(-1, KEYPOINTS), codes.shape[2]
    points, directions = np.empty((2, KEYPOINTS), np.complex128), np.empty((2, KEYPOINTS))
    for pair in range(len(ones)):
        (row, one), (other_row, other) = (
            divmod(ones[pair], KEYPOINTS),
            divmod(others[pair], KEYPOINTS),
        )
        ours, theirs, alike = rows[row], rows[other_row], 0
        for i in range(KEYPOINTS):
            for j in range(KEYPOINTS):
                alike += _popcount(ours[i] ^ theirs[j]) <= _ALIKE_BITS - 4
        if alike < 3:  # as for most pairs, which match by chance
            continue
        for side, at in enumerate((row, other_row)):
            own, flip = places[at // (2 * sizes), at % sizes], 1 - 2 * (at // sizes % 2)
            for i in range(KEYPOINTS):
                points[side, i] = complex(own[i, 1], flip * own[i, 0])
                directions[side, i] = flip * own[i, 2]

        angle = directions[1, other] - directions[0, one]
        turn = complex(math.cos(angle), math.sin(angle))
        count, squares, sum_z, sum_w, products = 0, 0.0, 0j, 0j, 0j
        for i in range(KEYPOINTS):
            for j in range(KEYPOINTS):
                if _popcount(ours[i] ^ theirs[j]) > _ALIKE_BITS or not (ours[i] and theirs[j]):
                    continue
                z, w = points[0, i] - points[0, one], points[1, j] - points[1, other]
                turned = math.cos(directions[1, j] - directions[0, i] - angle) > 0.82
                if turned and abs(w - turn * z) < 1 + 0.35 * abs(z):
                    count, squares = count + 1, squares + abs(z) ** 2
                    sum_z, sum_w, products = sum_z + z, sum_w + w, products + w * z.conjugate()
                    break
        spread = squares - abs(sum_z) ** 2 / max(count, 1)
        if count < 2 or spread <= 0:
            continue
        a = (products - sum_w * sum_z.conjugate() / count) / spread
        b = points[1, other] + (sum_w - a * sum_z) / count - a * points[0, one]
        maps[pair, 0], maps[pair, 1] = a, b
        for i in range(KEYPOINTS):
            for j in range(KEYPOINTS):
                bits = _ALIKE_BITS - _popcount(ours[i] ^ theirs[j])
                if (
                    bits > 0
                    and ours[i]
                    and theirs[j]
                    and abs(points[1, j] - a * points[0, i] - b) < 1.2
                ):
                    spare[pair] += bits
                    break
    return spare, maps
