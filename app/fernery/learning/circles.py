"""Samples on a circle, each as a test against the centre.

Sample p of P lies at (-R sin(2 pi p / P), R cos(2 pi p / P)) in (row, column), is bilinear, and
has weight 2**p:

    3 2 1
    4 . 0
    5 6 7
"""

import math
from collections.abc import Iterable

from fernery.engine.binary_tests import BinaryTests

# 470832 * sqrt(2) is within 1e-6 of an integer. Rounded at this scale, weights of the form
# a + b * sqrt(2) keep their exact relations, so a sample that equals the centre on paper ties here.
_UNIT = 8 * 470_832


def circle_side(radius: float) -> int:
    return 2 * math.ceil(radius) + 1


def circle_tests(
    circles: Iterable[tuple[int, float]], side: int, threshold: float = 0
) -> BinaryTests:
    """`sample - centre >= threshold` on each (points, radius), the last point first."""
    taps, weights, thresholds = [], [], []
    centre = side // 2
    for points, radius in circles:
        for point in reversed(range(points)):
            corners = _bilinear(2 * math.pi * point / points, radius)
            corners.pop((0, 0), None)  # its difference from the centre is zero
            if list(corners.values()) == [_UNIT]:
                corners, unit = dict.fromkeys(corners, 1), 1
            else:
                unit = _UNIT
            corners[0, 0] = -sum(corners.values())
            taps.append([(centre + row, centre + column, 0) for row, column in corners])
            weights.append(list(corners.values()))
            thresholds.append(threshold * unit)
    return BinaryTests.padded(taps, weights, thresholds)


def _bilinear(angle: float, radius: float) -> dict[tuple[int, int], int]:
    """The weight of each pixel around a sample, by its offset from the centre."""

    def neighbours(offset: float) -> list[tuple[int, float]]:
        # Rounding makes mirrored samples equal to the last bit, whatever the maths library.
        whole, part = divmod(round(abs(offset), 12), 1)
        sign = -1 if offset < 0 else 1
        return [(sign * int(whole), 1 - part), (sign * int(whole + 1), part)]

    return {
        (row, column): weight
        for row, down in neighbours(-radius * math.sin(angle))
        for column, along in neighbours(radius * math.cos(angle))
        if (weight := round(_UNIT * (down * along)))
    }
