"""Random members and images."""

import json

import numpy as np

import fernery


def descriptor_of(*members):
    return fernery.Descriptor.from_json(json.dumps({"format": 1, "members": members}))


def random_image(rng, shape, dtype):
    """A few distinct values, so that ties are common, with the type's extremes among them."""
    if np.dtype(dtype).kind == "f":
        values = np.append(rng.integers(-4000, 4000, 20) / 16, [0.0, -0.0, 2.0**20, -(2.0**20)])
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        spread = rng.integers(low, high - 1, 12, dtype)
        values = np.concatenate([spread, spread + 1, np.array([low, high], dtype)])
    return rng.choice(values.astype(dtype), shape)


def random_member(rng, structure, depth, support, family="sign", color=False, reach=300):
    count = 2**depth - 1 if structure == "tree" else depth
    positions = rng.integers(0, [*support, 3][: 2 + color], (count, 5, 2 + color)).tolist()
    thresholds = (rng.integers(-2 * reach, 2 * reach, count) / 2 * (family != "sign")).tolist()
    if family == "linear":
        sizes, weights = rng.integers(1, 6, count), rng.integers(-9, 10, (count, 5)).tolist()
        tests = [
            {"taps": taps[:size], "weights": weight[:size], "threshold": threshold}
            for taps, weight, size, threshold in zip(
                positions, weights, sizes, thresholds, strict=True
            )
        ]
    else:
        tests = [
            {"a": taps[0], "b": taps[1], "threshold": threshold}
            for taps, threshold in zip(positions, thresholds, strict=True)
        ]
    shape = {"structure": structure, "support": list(support), "depth": depth}
    return shape | {"color": color, "tests": tests}
