"""The engine beside scikit-image, OpenCV and scikit-learn, with the answers checked.

python -m benchmarks.engine [SECTION ...]
"""

import json
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from skimage import data, feature
from sklearn.tree import DecisionTreeClassifier

import fernery
from benchmarks.harness import Race, duration, race_table, seconds, table
from fernery.engine import threads
from fernery.engine.arrays import Array
from fernery.engine.simd.permutes import Vbmi, best_permutes
from tests import naive

GREY = np.block([[data.gravel(), data.brick()], [data.grass(), data.camera()]])
COLOUR = np.tile(data.astronaut(), (2, 2, 1))
SIZES = {"64x64": 64, "200x200": 200, "1 Mpx": 1024, "12 Mpx": 3464, "100 Mpx": 10_000}

KINDS: dict[str, dict[str, Any]] = {
    "tree, center tests": {"tests": "center"},
    "tree, thresholds": {"thresholds": True},
    "tree, colour": {"color": True, "thresholds": True},
    "tree, 15x15": {"support": 15},
    "tree, depth 16": {"depth": 16},
    "tree, trios": {"tests": "trio"},
    "tree, filters": {"tests": "filter"},
    "forest, 16 trees at 4 scales": {"trees": 16, "scales": [1, 1.5, 2.2, 3.4], "support": 5},
    "fern": {"structure": "fern"},
    "fern, depth 16, filters": {"structure": "fern", "depth": 16, "tests": "filter"},
    "LBP(8,2) u2": {"kind": "lbp", "mapping": "u2"},
    "LBP(8,2) ri": {"kind": "lbp", "mapping": "ri"},
    "LBP(24,3) riu2": {"kind": "lbp", "points": 24, "radius": 3, "mapping": "riu2"},
    "BRIEF": {"kind": "brief"},
    "LPQ": {"kind": "lpq"},
    "BSIF": {"kind": "bsif"},
    "LQP": {"kind": "lqp"},
}


def use_threads(count: int) -> Any:
    return patch.object(threads, "thread_count", lambda: count)


def sized(image: Array, side: int) -> Array:
    repeats = -(-side // len(image))
    return np.tile(image, (repeats, repeats, 1)[: image.ndim])[:side, :side].copy()


def peer_seconds(side: int) -> float:
    return seconds(partial(feature.local_binary_pattern, sized(GREY, side), 8, 2), 1)


def checked_codes(descriptor: fernery.Descriptor, image: Array) -> Callable[[], object]:
    """A call to time, once the corner of its result has matched the reference."""
    member = json.loads(descriptor.select([0]).to_json())["members"][0]
    expected = naive.codes(member, image[:40, :40])
    found = descriptor.codes(image)[: len(expected), : len(expected)]
    named_labels = "mapping" in member  # the tests hold those to scikit-image's
    assert named_labels or np.array_equal(found, expected)
    if len(descriptor.members) > 1:
        return lambda: list(descriptor.code_maps(image))
    return partial(descriptor.codes, image)


def code_races() -> Iterator[Race]:
    def race(work: str, name: str, image: Array, floor: float, goal: float) -> Race:
        ours = seconds(checked_codes(fernery.load(name), image), 1)
        return Race(work, ours, peer_seconds(len(image)), floor, goal)

    tree, fast = "natural-7x7-d8", best_permutes() == Vbmi()
    floor, goal = (120, 200) if fast else (30, 50)
    yield race("Code map, 7x7 depth 8, 1 Mpx uint8", tree, GREY, floor, goal)
    yield race("the same, depth 10", "natural-7x7-d10", GREY, 25, 100)
    yield race("the same, uint16", tree, GREY.astype(np.uint16) * 257, 15, 40)
    yield race("the same, float32", tree, GREY.astype(np.float32), 15, 40)
    yield race("the same, 200x200", tree, sized(GREY, 200), floor / 2, goal)
    yield race("the same, 64x64", tree, sized(GREY, 64), floor / 2, goal)
    yield race("LBP(8,2) code map, 1 Mpx", "lbp-8-2", GREY, 25, 80)


def histogram_race() -> Race:
    descriptor, lbph = fernery.load("natural-7x7-d8"), cv2.face.LBPHFaceRecognizer_create(2, 8)
    cv2.setNumThreads(1)
    expected = naive.counts(descriptor.codes(GREY), 256, (8, 8)).ravel()
    assert np.array_equal(descriptor.histogram(GREY, (8, 8), "none"), expected)
    peer = seconds(lambda: lbph.train([GREY], np.array([0])), 1)
    assert lbph.getHistograms()[0].size == expected.size
    ours = seconds(lambda: descriptor.histogram(GREY, (8, 8)))
    targets = (45, 80) if best_permutes() == Vbmi() else ()
    return Race("8x8 grid histograms, 1 Mpx (OpenCV LBPH)", ours, peer, *targets)


def labelled_patches(count: int) -> tuple[Array, Array]:
    """Patches whose class is the tenth of the mosaic that they come from."""
    rows, columns = np.random.default_rng(0).integers(0, 1018, (2, count))
    return sliding_window_view(GREY, (7, 7))[rows, columns], rows // 509 * 5 + columns // 204


def training_race() -> Race:
    patches, labels = labelled_patches(200_000)
    train = partial(fernery.train, patches, labels, objective="gain", depth=10)
    a, b = np.triu_indices(49, 1)
    pixels = patches.reshape(-1, 49).T
    bits = (pixels[a] >= pixels[b]).T.astype(np.float32)
    start = time.perf_counter()
    peer = DecisionTreeClassifier(criterion="entropy", max_depth=10).fit(bits, labels)
    peer_time = time.perf_counter() - start
    codes = train().codes(patches.reshape(-1, 7))[::7, 0]
    gains = [naive.information_gain(labels, leaves) for leaves in (codes, peer.apply(bits))]
    assert abs(gains[0] - gains[1]) < 0.005, gains  # they break ties differently
    work = "Supervised tree, 200,000 patches, depth 10 (scikit-learn)"
    return Race(work, seconds(train, 1), peer_time, 120, 300)


def races() -> list[Race]:
    with use_threads(1):
        return [*code_races(), histogram_race(), training_race()]


def kinds() -> str:
    """Every kind of member, so that none falls to a slow path unnoticed."""
    rows, peer = [], peer_seconds(1024)
    for name, spec in KINDS.items():
        learn = partial(fernery.train, [COLOUR[:512, :512], GREY], **spec)
        descriptor = learn()
        image = COLOUR if descriptor.color else GREY
        took = seconds(checked_codes(descriptor, image), 0.1)
        deep = seconds(partial(descriptor.histogram, image.astype(np.uint16) * 257), 0.1)
        counted = seconds(partial(descriptor.histogram, image), 0.1)
        times = map(duration, (counted, deep, seconds(learn, 0)))
        rows.append([name, duration(took), f"{peer / took:.3g}x", *times])
    header = ["Kind, 1 Mpx", "Codes", "Ratio", "Histogram", "the same, 16-bit", "Learning"]
    return table(header, rows)


def sizes() -> str:
    """Nanoseconds a pixel for codes / a histogram, beside a plain copy of the image."""
    descriptor, rows = fernery.load("natural-7x7-d8"), []
    for name, side in SIZES.items():
        grey, cells = sized(GREY, side), []
        for image in (grey, grey.astype("u2") * 257, grey.astype("f4"), sized(COLOUR, side)):
            calls = (partial(call, image) for call in (descriptor.codes, descriptor.histogram))
            cells.append(" / ".join(f"{seconds(c, 0.1) / grey.size * 1e9:.2f}" for c in calls))
        rows.append([name, *cells, f"{seconds(grey.copy, 0.1) / grey.size * 1e9:.2f}"])
    return table(["ns a pixel", "uint8", "uint16", "float32", "RGB", "Copying uint8"], rows)


def peak_bytes(call: Callable[[], object]) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth() -> str:
    """Threads, ten times the input, and memory."""
    descriptor, large = fernery.load("natural-7x7-d8"), sized(GREY, 10_000)
    crops = [sized(np.roll(GREY, 7 * shift, (0, 1)), 200) for shift in range(1000)]

    def speed_up(call: Callable[[], object]) -> str:
        one = seconds(call, 4)
        with use_threads(2):
            return f"{one / seconds(call, 4):.2f}x"

    def tenfold(call: Callable[[int], Callable[[], object]], usual: int) -> str:
        return f"{seconds(call(10 * usual), 1) / seconds(call(usual), 1):.1f}x"

    def on_patches(count: int) -> Callable[[], object]:
        patches, labels = labelled_patches(count)
        return partial(fernery.train, patches, labels, objective="gain", patches=count)

    def training_megabytes(count: int) -> str:
        return f"{peak_bytes(partial(fernery.train, crops[:count])) / 1e6:.0f} MB"

    on_pixels = tenfold(lambda rows: partial(descriptor.histogram, large[:rows]), 100)
    on_images = tenfold(lambda count: partial(descriptor.histograms, crops[:count]), 100)
    extra = peak_bytes(partial(descriptor.histogram, large, 8)) / large.nbytes
    rows = [
        ["Two threads, 100 Mpx histogram", speed_up(partial(descriptor.histogram, large)), "1.7x"],
        ["Two threads, 16 trees", speed_up(partial(fernery.train, crops[:100], trees=16)), "1.7x"],
        ["Time for ten times the pixels", on_pixels, "12x"],
        ["Time for ten times the images", on_images, "12x"],
        ["Time for ten times the patches", tenfold(on_patches, 200_000), "12x"],
        [
            "Training memory, 100 / 1,000 images",
            " / ".join(map(training_megabytes, (100, 1000))),
            "",
        ],
        ["Memory of a 100 Mpx histogram, in planes", f"{1 + extra:.3f}", "3"],
    ]
    return table(["Measure", "Result", "Limit"], rows)


SECTIONS = {"races": lambda: race_table(races()), "kinds": kinds, "sizes": sizes, "growth": growth}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        with use_threads(1):
            print(SECTIONS[section](), end="\n\n", flush=True)
